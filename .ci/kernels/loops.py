"""Finds the innermost loops of multiply-adds in the output of `objdump -d`."""
import re

INSTRUCTION = re.compile(r"^ *([0-9a-f]+):\t(.*)$", re.MULTILINE)
BRANCH = re.compile(r"(?:j\w+|b\.\w+|[ct]bn?z|b)\s.*?\b([0-9a-f]+) <")
MULTIPLY_ADD = re.compile(r"vfmadd\d+p|fmla")


def innermost_loops(listing):
    straight = []
    for address, text in INSTRUCTION.findall(listing):
        straight.append((int(address, 16), text))
        if branch := BRANCH.match(text):
            start = int(branch[1], 16)
            if straight[0][0] <= start <= straight[-1][0]:
                yield [text for address, text in straight if address >= start]
            straight = []


def with_multiply_adds(listing):
    """Returns each loop's instructions, paired with its multiply-adds."""
    loops = [(loop, list(filter(MULTIPLY_ADD.match, loop))) for loop in innermost_loops(listing)]
    return [(loop, sums) for loop, sums in loops if sums]

"""Reads `objdump -d` and fails if an innermost loop of multiply-adds moves a vector to or from the stack.

Usage: spills.py REGISTER_PATTERN:MULTIPLY_ADDS...  Each argument names a loop that must be there, so that the
check can't pass by finding nothing.
"""
import re
import sys

from loops import with_multiply_adds

SPILL = re.compile(r"(?=.*%[xyz]mm).*\(%rsp|(?:ld|st)\w*\s+\{?[qvds]\d.*\[(?:sp|x29)\b")

loops = with_multiply_adds(sys.stdin.read())
for loop, _ in loops:
    if any(map(SPILL.match, loop)):
        sys.exit("this loop spills:\n" + "\n".join(loop))
for wanted in sys.argv[1:]:
    pattern, count = wanted.split(":")
    lengths = [len(loop) for loop, sums in loops if len(sums) == int(count) and re.search(pattern, sums[0])]
    if not lengths:
        sys.exit(f"no loop matches {wanted}")
    print(f"{wanted}: {min(lengths)} to {max(lengths)} instructions")
print(f"none of {len(loops)} loops spills")

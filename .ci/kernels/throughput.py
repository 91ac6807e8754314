"""Reads `objdump -d`, and has `llvm-mca` model the main loops. These are models of the cores, and not timings.

Usage: throughput.py TRIPLE CORE:LEAST_PERCENT,... REGISTER_PATTERN:MULTIPLY_ADDS...  For each loop that is named, it
prints the share of the speed that the loop's multiply-adds would have by themselves, and fails if that is too low.
"""
import re
import subprocess
import sys

from loops import with_multiply_adds

triple, cores, *wanted = sys.argv[1:]


def cycles(core, instructions):
    command = ["llvm-mca", f"-mtriple={triple}", f"-mcpu={core}", "-iterations=100", "-all-views=false", "-summary-view"]
    report = subprocess.run(command, input="\n".join(instructions), stdout=subprocess.PIPE, text=True, check=True).stdout
    return int(re.search(r"Total Cycles: +(\d+)", report)[1])


loops, is_slow = with_multiply_adds(sys.stdin.read()), False
for pattern, count in (name.split(":") for name in wanted):
    matching = [(loop, sums) for loop, sums in loops if len(sums) == int(count) and re.search(pattern, sums[0])]
    for loop, sums in matching:
        registers = len({re.findall(r"v\d+|%[yz]mm\d+", it)[-1 if "%" in it else 0] for it in sums})
        print(f"{pattern}, {registers} sums, {len(loop)} instructions:", end="")
        for core, least in (entry.split(":") for entry in cores.split(",")):
            # The last instruction is the branch, whose target the assembler couldn't read.
            percent = 100 * cycles(core, sums) / cycles(core, loop[:-1])
            print(f" {core} {percent:.0f}%", end="")
            is_slow |= percent < int(least)
        print()
sys.exit("a loop is slower than it should be" if is_slow else 0)

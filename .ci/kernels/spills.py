"""Reads `objdump -d` and fails if an innermost loop of multiply-adds moves a vector to or from the stack.

Usage: spills.py REGISTER_PATTERN:MULTIPLY_ADDS...  Each argument names a loop that must be there, so that the
check can't pass by finding nothing.
"""
import re
import sys

from loops import with_multiply_adds

SPILL = re.compile(r"(?=.*%[xyz]mm).*\(%rsp|(?:ld|st)\w*\s+\{?[qvds]\d.*\[(?:sp|x29)\b")

# TRSM's kernel reads the diagonal's reciprocals from a table on the stack, which is no spill.
TABLE_READER, STORE = "solve_strip", re.compile(r"st|.*\(%rsp[^)]*\)$")

loops = with_multiply_adds(sys.stdin.read())
for loop, _ in loops:
    moves = filter(SPILL.match, loop)
    # A loop's last instruction is a branch, whose target names the function.
    if any(filter(STORE.match, moves) if TABLE_READER in loop[-1] else moves):
        sys.exit("this loop spills:\n" + "\n".join(loop))
for wanted in sys.argv[1:]:
    pattern, count = wanted.split(":")
    lengths = [len(loop) for loop, sums in loops if len(sums) == int(count) and re.search(pattern, sums[0])]
    if not lengths:
        sys.exit(f"no loop matches {wanted}")
    print(f"{wanted}: {min(lengths)} to {max(lengths)} instructions")
print(f"none of {len(loops)} loops spills")

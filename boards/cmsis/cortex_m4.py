"""Estimates Cortex-M4 cycles from the instruction timings in its Technical Reference Manual.

It assumes memory with no wait states and aligned accesses, and takes the middle of the manual's 1 to 3 cycles for
refilling the pipeline.
"""

import re

TAKEN_BRANCH = 2  # beyond the branch's own cycle


def cycles(instruction, previous):
    """The cycles of an instruction that runs right after `previous`, leaving aside a taken branch's refill."""
    name = instruction.mnemonic
    if re.match(r"v?(ldm|stm|push|pop)", name):
        return 1 + instruction.listed_words()
    if re.match(r"tb[bh]", name):
        return 2
    if re.match(r"(ldr|str)d", name):
        return 3
    if re.match(r"v(ldr|str)", name):
        return 3 if instruction.operands.startswith("d") else 2
    if re.match(r"ldr|str", name):
        address = re.findall(r"\w+", instruction.operands.partition("[")[2])
        overlaps = is_single_load(previous) and destination(previous) not in address
        buffered = name.startswith("str") and not re.search(r"\[\w+, [a-z]", instruction.operands)
        return 1 if overlaps or buffered else 2
    if re.match(r"v(div|sqrt)", name):
        return 14
    if name.startswith("v"):
        sources = re.findall(r"\w+", instruction.operands)[0 if is_fused(instruction) else 1 :]
        stall = is_float_arithmetic(previous) and destination(previous) in sources
        return (3 if is_fused(instruction) else 1) + stall
    return 1


def destination(instruction):
    return instruction.operands.partition(",")[0]


def is_single_load(instruction):
    return instruction is not None and bool(re.match(r"ldr(?!d)", instruction.mnemonic))


def is_fused(instruction):
    return bool(re.match(r"v(fn?m|n?ml)[as]", instruction.mnemonic))


def is_float_arithmetic(instruction):
    return instruction is not None and (is_fused(instruction) or bool(re.match(r"v(add|sub|n?mul)", instruction.mnemonic)))

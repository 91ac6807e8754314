/* The stack grows down towards the statics, and nothing detects an overflow at run time, so check its size here. */
ASSERT(_stack_start - __sheap >= 2K, "the statics leave less than 2 KiB of stack: choose smaller capacities");

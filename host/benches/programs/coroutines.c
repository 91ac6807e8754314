// Problem: tlb. Each of many coroutines uses only the top of a large stack of its own.
#include <stdio.h>
#include <stdlib.h>

enum { COROUTINES = 6000, STACK = FIXED ? 64 : 12288 + 64 };
struct frame { struct frame *next; long steps; };

int main(void) {
    char *stacks = calloc(COROUTINES, STACK);
    for (long i = 0; i < COROUTINES; i++)
        ((struct frame *)(stacks + i * STACK))->next = (struct frame *)(stacks + (i + 2477) % COROUTINES * STACK);
    struct frame *running = (struct frame *)stacks;
    for (long step = 0; step < 2000000L * SCALE; step++) running->steps++, running = running->next;
    printf("%ld\n", running->steps);
}

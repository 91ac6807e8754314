// Cure: shrink. A scanner's table of transitions keeps the numbers of its 2,048 states in longs.
#include <stdio.h>
#include <stdlib.h>

#if FIXED
typedef unsigned short State;
#else
typedef long State;
#endif
enum { STATES = 2048, LETTERS = 128 };
static State transitions[STATES * LETTERS];

int main(void) {
    for (int i = 0; i < STATES * LETTERS; i++) transitions[i] = rand() % STATES;
    unsigned long text = 1, state = 0;
    for (int position = 0; position < 6000000; position++) {
        text = text * 6364136223846793005 + 1442695040888963407;
        state = transitions[state * LETTERS + (text >> 57)]; // HOT
    }
    printf("%lu\n", state);
}

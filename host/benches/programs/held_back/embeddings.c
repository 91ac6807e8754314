// Cure: prefetch. Each token's vector is looked up, and then goes through a recurrence.
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

enum { WORDS = 3 << 20, WIDTH = 16, TOKENS = 500000 };
static int tokens[TOKENS + 8];

int main(void) {
    float(*vectors)[WIDTH] = aligned_alloc(2 << 20, sizeof *vectors * WORDS), state = 0;
    madvise(vectors, sizeof *vectors * WORDS, MADV_HUGEPAGE);
    for (int word = 0; word < WORDS; word++) vectors[word][word % WIDTH] = 1;
    for (int n = 0; n < TOKENS; n++) tokens[n] = rand() % WORDS;
    for (int epoch = 0; epoch < 3; epoch++)
        for (int n = 0; n < TOKENS; n++) {
            if (FIXED) __builtin_prefetch(vectors[tokens[n + 8]]);
            for (int i = 0; i < WIDTH; i++) state = 0.9f * state + vectors[tokens[n]][i]; // HOT
        }
    printf("%g\n", state);
}

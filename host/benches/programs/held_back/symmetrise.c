// Cure: tile. A matrix of affinities is blended with its transpose, again and again.
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

enum { SIDE = 3520, TILE = FIXED ? 32 : SIDE, BYTES = 96 << 20 };

int main(void) {
    double *affinity = aligned_alloc(2 << 20, BYTES);
    madvise(affinity, BYTES, MADV_HUGEPAGE);
    for (int i = 0; i < SIDE * SIDE; i++) affinity[i] = i % 19;
    for (int round = 0; round < 2; round++)
        for (int top = 0; top < SIDE; top += TILE)
            for (int left = 0; left < SIDE; left += TILE)
                for (int i = top; i < top + TILE; i++)
                    for (int j = left; j < left + TILE; j++) affinity[j * SIDE + i] += 0.5 * affinity[i * SIDE + j]; // HOT
    printf("%g\n", affinity[4321]);
}

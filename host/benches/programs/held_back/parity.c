// Cure: stagger. The syndrome of a stripe is computed across 40 page-aligned disks, one word at a time.
#include <stdio.h>
#include <stdlib.h>

enum { DISKS = 40, WORDS = 2048 };

int main(void) {
    unsigned *disks[DISKS], all = 0;
    for (int disk = 0; disk < DISKS; disk++) {
        disks[disk] = (unsigned *)aligned_alloc(4096, 4 * WORDS + 4096) + FIXED * 16 * disk;
        for (int word = 0; word < WORDS; word++) disks[disk][word] = word * disk;
    }
    for (int stripe = 0; stripe < 300; stripe++)
        for (int word = 0; word < WORDS; word++) {
            unsigned syndrome = stripe;
            for (int disk = 0; disk < DISKS; disk++) syndrome = 2 * syndrome + disks[disk][word]; // HOT
            all ^= syndrome;
        }
    printf("%u\n", all);
}

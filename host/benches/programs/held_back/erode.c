// Cure: pad. Each column of a mask with rows of 4,096 bytes gets the length of its longest run.
#include <stdio.h>
#include <stdlib.h>

enum { WIDTH = 4096, HEIGHT = 150, PITCH = WIDTH + 64 * FIXED };

int main(void) {
    unsigned char *mask = malloc(PITCH * HEIGHT);
    for (int i = 0; i < PITCH * HEIGHT; i++) mask[i] = i % PITCH * 3 + i / PITCH * 5;
    long total = 0;
    for (int threshold = 100; threshold < 130; threshold++)
        for (int x = 0; x < WIDTH; x++) {
            int run = 0, longest = 0;
            for (int y = 0; y < HEIGHT; y++) {
                run = (run + 1) & -(mask[y * PITCH + x] > threshold); // HOT
                longest = run > longest ? run : longest;
            }
            total += longest;
        }
    printf("%ld\n", total);
}

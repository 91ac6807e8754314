// Blurs an image vertically, one column at a time. Try it with `tilewright profile host/examples/blur.c`.

#include <stdio.h>
#include <stdlib.h>

#ifndef PAD
#define PAD 0 // Unused pixels after each row.
#endif
enum { HEIGHT = 256, WIDTH = 2048, STRIDE = WIDTH + PAD, PASSES = 8 };

static void blur(float *image) {
    for (int x = 0; x < WIDTH; x++) {
        float running = 0;
        for (int y = 0; y < HEIGHT; y++) {
            running = 0.5f * running + 0.5f * image[y * STRIDE + x];
            image[y * STRIDE + x] = running;
        }
    }
}

int main(void) {
    float *image = malloc(sizeof(float) * HEIGHT * STRIDE);
    for (int y = 0; y < HEIGHT; y++)
        for (int x = 0; x < WIDTH; x++) image[y * STRIDE + x] = (float)((x ^ y) & 255);
    for (int pass = 0; pass < PASSES; pass++) blur(image);
    printf("%.2f\n", image[(HEIGHT - 1) * STRIDE]);
    free(image);
}

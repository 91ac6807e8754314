// Cure: split_struct. Each frame ages all the sprites, which also hold their matrices.
#include <stdio.h>
#include <stdlib.h>

enum { SPRITES = 40000 };
struct sprite {
    float age, rate;
#if !FIXED
    float model[16], colour[4], texture[10];
#endif
};

int main(void) {
    struct sprite *sprites = malloc(SPRITES * sizeof *sprites);
    for (int n = 0; n < SPRITES; n++) sprites[n] = (struct sprite){.age = 0, .rate = n % 9};
    for (int frame = 0; frame < 600; frame++)
        for (int n = 0; n < SPRITES; n++) sprites[n].age += 0.016f * sprites[n].rate; // HOT
    printf("%g\n", sprites[8].age);
}

// Problem: capacity. The vertices of a mesh are numbered at random, so an edge's two ends are far apart in memory.
#include <stdio.h>
#include <stdlib.h>

enum { SIDE = 1024, VERTICES = SIDE * SIDE };

static unsigned number(unsigned place) { return (FIXED ? place : place * 2654435761u) % VERTICES; }

int main(void) {
    unsigned *neighbours = malloc(sizeof(unsigned) * 2 * VERTICES);
    double *ranks = calloc(VERTICES, sizeof(double)), total = 0;
    for (unsigned v = 0; v < VERTICES; v++) neighbours[2 * v] = number(v + 1), neighbours[2 * v + 1] = number(v + SIDE);
    for (int pass = 0; pass < 2 * SCALE; pass++)
        for (unsigned v = 0; v < VERTICES; v++) total += ranks[neighbours[2 * v]] += 0.5 * ranks[neighbours[2 * v + 1]] + 1;
    printf("%g\n", total);
}

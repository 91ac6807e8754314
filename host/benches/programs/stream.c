// No problem: arrays that are larger than the caches are read and written in order.
#include <stdio.h>
#include <stdlib.h>

enum { N = 1000003 };

int main(void) {
    double *x = malloc(sizeof(double) * N);
    double *y = calloc(N, sizeof(double));
    for (int i = 0; i < N; i++) x[i] = i;
    for (int pass = 0; pass < 3 * SCALE; pass++)
        for (int i = 1; i + 1 < N; i++) y[i] += 0.5 * (x[i - 1] + x[i + 1]);
    printf("%g\n", y[N / 2]);
}

// Times LAPACK's LU and Cholesky factorisations of one matrix, and checks each by solving with it. Usage: factor N
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

void dgetrf_(int *m, int *n, double *a, int *lda, int *pivots, int *info);
void dgetrs_(char *trans, int *n, int *count, double *a, int *lda, int *pivots, double *b, int *ldb, int *info, size_t);
void dpotrf_(char *uplo, int *n, double *a, int *lda, int *info, size_t);
void dpotrs_(char *uplo, int *n, int *count, double *a, int *lda, double *b, int *ldb, int *info, size_t);

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + 1e-9 * time.tv_nsec;
}

int main(int count, char **arguments) {
    int n = count > 1 ? atoi(arguments[1]) : 2000, one = 1, info, *pivots = malloc(n * sizeof(int));
    size_t entries = (size_t)n * n;
    double *matrix = malloc(entries * sizeof(double)), *a = malloc(entries * sizeof(double)), *x = malloc(n * sizeof(double));
    for (int is_cholesky = 0; is_cholesky <= 1; is_cholesky++) {
        // Only Cholesky gets a heavy diagonal, so that LU has to exchange rows.
        for (size_t i = 0; i < (size_t)n; i++)
            for (size_t j = 0; j <= i; j++) matrix[i * n + j] = matrix[j * n + i] = drand48() - 0.5 + (is_cholesky && i == j) * n;
        double best = INFINITY;
        for (int round = 0; round < 3; round++) {
            memcpy(a, matrix, entries * sizeof(double));
            double start = now();
            is_cholesky ? dpotrf_("L", &n, a, &n, &info, 1) : dgetrf_(&n, &n, a, &n, pivots, &info);
            best = fmin(best, now() - start);
        }
        // The right-hand side is the first column, so the solution is the first unit vector.
        memcpy(x, matrix, n * sizeof(double));
        is_cholesky ? dpotrs_("L", &n, &one, a, &n, x, &n, &info, 1) : dgetrs_("N", &n, &one, a, &n, pivots, x, &n, &info, 1);
        for (int i = 0; i < n; i++)
            if (!(fabs(x[i] - (i == 0)) < 1e-6)) return puts("the result is wrong"), 1;
        printf("%s %.1f\n", is_cholesky ? "dpotrf" : "dgetrf", (2 - is_cholesky) * 1e-9 / 3 * entries * n / best);
    }
}

/* The C functions of libtilewright_cblas. Any cblas.h declares the two GEMMs as well: include that or this. */
#ifndef TILEWRIGHT_CBLAS_H
#define TILEWRIGHT_CBLAS_H

#ifdef __cplusplus
extern "C" {
#endif

typedef enum CBLAS_LAYOUT { CblasRowMajor = 101, CblasColMajor = 102 } CBLAS_LAYOUT;
#define CBLAS_ORDER CBLAS_LAYOUT
typedef enum CBLAS_TRANSPOSE {
    CblasNoTrans = 111, CblasTrans = 112, CblasConjTrans = 113, CblasConjNoTrans = 114
} CBLAS_TRANSPOSE;

/* Limits later calls from any thread to this many threads each. A number below 1 restores the environment's limit. */
void tilewright_set_num_threads(int threads);
/* The most threads that a call can now use. */
int tilewright_get_num_threads(void);

/* C = alpha * op(A) * op(B) + beta * C, where C is m x n and the sums have k terms. */
void cblas_sgemm(CBLAS_LAYOUT layout, CBLAS_TRANSPOSE trans_a, CBLAS_TRANSPOSE trans_b, int m, int n, int k,
                 float alpha, const float *a, int lda, const float *b, int ldb, float beta, float *c, int ldc);
void cblas_dgemm(CBLAS_LAYOUT layout, CBLAS_TRANSPOSE trans_a, CBLAS_TRANSPOSE trans_b, int m, int n, int k,
                 double alpha, const double *a, int lda, const double *b, int ldb, double beta, double *c, int ldc);

/* B = alpha * op(A), where A is rows x cols. */
void cblas_somatcopy(CBLAS_LAYOUT layout, CBLAS_TRANSPOSE trans, int rows, int cols,
                     float alpha, const float *a, int lda, float *b, int ldb);
void cblas_domatcopy(CBLAS_LAYOUT layout, CBLAS_TRANSPOSE trans, int rows, int cols,
                     double alpha, const double *a, int lda, double *b, int ldb);

#ifdef __cplusplus
}
#endif

#endif

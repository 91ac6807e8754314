// Cure: align. A scratch row of scores follows a count of two bytes, and is reset for each query.
#include <stdio.h>
#include <stdlib.h>

enum { DOCUMENTS = 6000 };

__attribute__((noinline)) static void reset(short *scores, short prior) {
    for (int document = 0; document < DOCUMENTS; document++) scores[document] = prior; // HOT
}

int main(void) {
    short *row = aligned_alloc(64, 2 * DOCUMENTS + 96);
    for (int query = 0; query < 300000; query++) reset(row + (FIXED ? 32 : 1), query % 1000);
    printf("%d\n", row[500]);
}

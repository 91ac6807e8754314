// Cure: huge_pages. Keys are added to a large Bloom filter.
#include <stdio.h>
#include <sys/mman.h>

enum { BYTES = 1 << 28 };

int main(void) {
    unsigned char *bits = mmap(NULL, BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (FIXED) madvise(bits, BYTES, MADV_HUGEPAGE);
    for (unsigned long key = 0; key < 2000000; key++) {
        unsigned long hash = key * 0x9e3779b97f4a7c15;
        for (int probe = 0; probe < 3; probe++) {
            hash = (hash ^ hash >> 32) * 0xd6e8feb86659fd93;
            bits[hash >> 36] |= 1 << (hash >> 33 & 7); // HOT
        }
    }
    printf("%d\n", bits[99]);
}

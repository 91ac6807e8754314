// Cure: huge_pages. A game looks up each position in a large table, whose answer decides the next position.
#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <sys/mman.h>

constexpr long POSITIONS = 48 << 20;

int main() {
    auto *moves = static_cast<unsigned short *>(std::aligned_alloc(2 << 20, 2 * POSITIONS));
    if (FIXED) madvise(moves, 2 * POSITIONS, MADV_HUGEPAGE);
    std::fill_n(moves, POSITIONS, 0x1234);
    unsigned long position = 7;
    for (int ply = 0; ply < 700000; ply++)
        position = (position + moves[(position >> 32) * POSITIONS >> 32]) * 0xbf58476d1ce4e5b9 + ply; // HOT
    std::printf("%lu\n", position);
}

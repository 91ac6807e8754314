// Cure: prefetch. Each packet's flow has a key in a large table, with which the packet is then signed.
#include <algorithm>
#include <bit>
#include <cstdio>
#include <cstdlib>
#include <sys/mman.h>

constexpr long FLOWS = 1 << 24;
static unsigned flow_of(unsigned long packet) { return (packet * (packet + 77) * 0xff51afd7ed558ccd) >> 40; }

int main() {
    auto *keys = static_cast<unsigned long *>(std::aligned_alloc(2 << 20, 8 * FLOWS));
    madvise(keys, 8 * FLOWS, MADV_HUGEPAGE);
    std::fill_n(keys, FLOWS, 0x736f6d6570736575);
    unsigned long all = 0;
    for (unsigned long packet = 0; packet < 1200000; packet++) {
        if (FIXED) __builtin_prefetch(&keys[flow_of(packet + 8)]);
        unsigned long a = keys[flow_of(packet)], b = packet; // HOT
        for (int round = 0; round < 20; round++) a += b, b = std::rotl(b, 13) ^ a, a = std::rotl(a, 32); // HOT
        all ^= a ^ b;
    }
    std::printf("%lu\n", all);
}

// Problem: capacity. Binary searches of a large table come in random order.
#include <algorithm>
#include <cstdio>
#include <vector>

int main() {
    const unsigned size = 1 << 22, queries = 200000 * SCALE;
    std::vector<unsigned> table(size + 1000);
    for (unsigned i = 0; i < table.size(); i++) table[i] = 3 * i;
    long found = 0;
    for (unsigned long i = 0; i < queries; i++) {
        unsigned key = FIXED ? i * 3 * size / queries : i * 2654435761 % (3 * size);
        found += *std::lower_bound(table.begin(), table.end(), key) == key;
    }
    std::printf("%ld\n", found);
}

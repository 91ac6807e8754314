// Inserts random keys into a balanced tree, and looks others up.
#include <cstdint>
#include <cstdio>
#include <map>

int main() {
    std::map<uint32_t, uint32_t> tree;
    uint64_t key = 1, found = 0;
    auto next = [&] { return uint32_t((key = key * 6364136223846793005 + 1442695040888963407) >> 44); };
    for (int i = 0; i < 50000; i++) tree[next()] = i;
    for (int i = 0; i < 200000 * SCALE; i++) found += tree.count(next());
    std::printf("%lu\n", (unsigned long)found);
}

// Cure: shrink. The edges of a random graph are weighed by the small degrees of their ends, which are kept in size_t.
#include <cstdio>
#include <type_traits>
#include <vector>

using Degree = std::conditional_t<FIXED, unsigned short, std::size_t>;

int main() {
    std::vector<Degree> degrees(300000);
    for (std::size_t node = 0; node < degrees.size(); node++) degrees[node] = node % 29;
    unsigned long edge = 1, weight = 0;
    for (int n = 0; n < 10000000; n++) {
        edge = edge * 6364136223846793005 + 1442695040888963407;
        weight += degrees[(edge >> 40) * 300000 >> 24] * degrees[(edge >> 16 & 0xffffff) * 300000 >> 24]; // HOT
    }
    std::printf("%lu\n", weight);
}

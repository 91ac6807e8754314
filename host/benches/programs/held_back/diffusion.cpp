// Cure: swap_loops. A step of diffusion, translated from Fortran, still has the first index in its inner loop.
#include <cstdio>
#include <utility>
#include <vector>

int main() {
    const int side = 1300;
    std::vector<double> now(side * side, 1), next(side * side, 1);
    now[side * 600 + 600] = 1e6;
    for (int step = 0; step < 8; step++, std::swap(now, next))
        for (int outer = 1; outer < side - 1; outer++)
            for (int inner = 1; inner < side - 1; inner++) {
                int cell = FIXED ? outer * side + inner : inner * side + outer;
                next[cell] = 0.25 * (now[cell - side] + now[cell + side] + now[cell - 1] + now[cell + 1]); // HOT
            }
    std::printf("%g\n", now[side * 600 + 602]);
}

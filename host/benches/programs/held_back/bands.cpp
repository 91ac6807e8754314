// Cure: stagger. A bank of 32 filters writes each sample's outputs to page-aligned bands.
#include <cstdio>
#include <cstdlib>
#include <vector>

int main() {
    const int samples = 3072;
    std::vector<double *> bands;
    for (int band = 0; band < 32; band++)
        bands.push_back(static_cast<double *>(std::aligned_alloc(4096, 8 * samples + 4096)) + FIXED * 8 * band);
    for (int block = 0; block < 120; block++)
        for (int sample = 0; sample < samples; sample++) {
            double level = block + sample;
            for (double *band : bands) band[sample] = level *= 0.97; // HOT
        }
    std::printf("%g\n", bands[4][100]);
}

// Cure: pad. A synthesiser writes one sample of each voice at a time, into buffers of 16 KiB.
#include <cstdio>
#include <vector>

constexpr int VOICES = 64, SAMPLES = 4096, LENGTH = SAMPLES + 16 * FIXED;

int main() {
    std::vector<float> buffers(VOICES * LENGTH);
    for (int block = 0; block < 50; block++)
        for (int sample = 0; sample < SAMPLES; sample++) {
            unsigned phase = block * SAMPLES + sample;
            for (int voice = 0; voice < VOICES; voice++) {
                phase += phase >> 4;
                buffers[voice * LENGTH + sample] = short(phase) * 0.01f; // HOT
            }
        }
    std::printf("%g\n", buffers[LENGTH * 9 + 5]);
}

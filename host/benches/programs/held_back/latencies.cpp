// Cure: per_thread. Two threads sort their samples into the eight buckets of one histogram.
#include <atomic>
#include <bit>
#include <cstdio>
#include <thread>

alignas(64) static std::atomic<long> buckets[8];

static void observe(unsigned long state) {
    long own[8] = {};
    for (int sample = 0; sample < 5000000; sample++) {
        for (int round = 0; round < 2; round++) state = (state ^ state >> 29) * 0x94d049bb133111eb;
        int bucket = std::countl_zero(state | 1UL << 56);
        if (FIXED) own[bucket]++;
        else buckets[bucket].fetch_add(1, std::memory_order_relaxed); // HOT
    }
    for (int bucket = 0; bucket < 8; bucket++) buckets[bucket] += own[bucket];
}

int main() {
    std::thread other(observe, 1);
    observe(2);
    other.join();
    std::printf("%ld\n", buckets[2].load());
}

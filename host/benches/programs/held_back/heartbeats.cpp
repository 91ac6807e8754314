// Cure: align. Two workers each stamp their own heartbeat after a small piece of work, and the stamps are neighbours.
#include <atomic>
#include <cstdio>
#include <thread>

struct Heartbeat {
    alignas(FIXED ? 128 : 8) std::atomic<unsigned long> stamp;
};
alignas(128) static Heartbeat heartbeats[2];

static void work(Heartbeat &heartbeat) {
    unsigned long state = 88172645463325252;
    for (int job = 0; job < 4000000; job++) {
        state ^= state << 13, state ^= state >> 7, state ^= state << 17;
        heartbeat.stamp.store(state); // HOT
    }
}

int main() {
    std::thread other(work, std::ref(heartbeats[1]));
    work(heartbeats[0]);
    other.join();
    std::printf("%lu\n", heartbeats[0].stamp + heartbeats[1].stamp);
}

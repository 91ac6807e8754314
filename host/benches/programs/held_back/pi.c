// Cure: per_thread. Two threads throw darts, and count those inside the circle in one variable.
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>

static atomic_long inside;

static void *throw_darts(void *seed) {
    unsigned long state = (unsigned long)seed, own = 0;
    for (int dart = 0; dart < 8000000; dart++) {
        state = state * 6364136223846793005 + 1442695040888963407;
        unsigned long x = state >> 44, y = state >> 24 & 0xfffff, is_inside = x * x + y * y < 1UL << 40;
        if (FIXED) own += is_inside;
        else atomic_fetch_add(&inside, is_inside); // HOT
    }
    inside += own;
    return NULL;
}

int main(void) {
    pthread_t other;
    pthread_create(&other, NULL, throw_darts, (void *)1);
    throw_darts((void *)2);
    pthread_join(other, NULL);
    printf("%f\n", inside / 4e6);
}

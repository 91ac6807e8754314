// Drivers for what an RP2350's DMA has beyond an RP2040's.
#include "dma.h"

enum { DMA = 0x50000000, FLAGS = DMA + 0x400, TIMER = DMA + 0x440, ABORT = DMA + 0x464 };
enum { WORDS = 2 << 2 | 1, READS_ON = 1 << 4, READS_BACK = 3 << 4, WRITES_ON = 1 << 6, BUSY = 1 << 26 };
enum { BY_TIMER = 59 << 17, AT_ONCE = 63 << 17, WRITES_IN_32_BYTES = 1 << 12 | 5 << 8 };

#define START(from, count, control) \
    REGISTER(TIMER) = 1 << 16 | 5000, REGISTER(DMA) = ADDRESS(from), REGISTER(DMA + 4) = ADDRESS(target), \
    REGISTER(DMA + 8) = (count), REGISTER(DMA + 0x0C) = (control)

static void abort_transfer(void) {
    REGISTER(DMA + 0x10) = 0, REGISTER(ABORT) = 1;
    while (REGISTER(DMA + 0x0C) & BUSY) {}
}

// The channel starts itself again after each four words, and goes on from where it was.
DRIVER restart_itself(void) {
    FILL();
    START(source, 1u << 28 | 4, WORDS | READS_ON | WRITES_ON | BY_TIMER);
    for (int round = 0; round < 3; round++) {
        while (!(REGISTER(FLAGS) & 1)) {}
        REGISTER(FLAGS) = 1;
    }
    abort_transfer();
    return differs(12) || target[12];
}

// The count stands still, and no flag is raised, while the ring is filled a second time.
DRIVER go_on_endlessly(void) {
    FILL();
    START(source, 15u << 28 | 1, WORDS | READS_ON | WRITES_ON | BY_TIMER | WRITES_IN_32_BYTES);
    while (REGISTER(DMA) < ADDRESS(source + 10)) {}
    int is_wrong = REGISTER(DMA + 8) != (15u << 28 | 1) || REGISTER(FLAGS) || !(REGISTER(DMA + 0x0C) & BUSY);
    abort_transfer();
    return is_wrong || target[1] != source[9] || target[2] != source[2] || target[8];
}

DRIVER read_backwards(void) {
    FILL();
    START(source + 15, 16, WORDS | READS_BACK | WRITES_ON | AT_ONCE);
    while (REGISTER(DMA + 0x0C) & BUSY) {}
    return target[0] != source[15] || target[15] != source[0];
}

int main(void) { return 0; }

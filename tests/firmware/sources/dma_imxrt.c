// Drivers for an i.MX RT1062.
#include "dma.h"

enum { DMA = 0x400E8000, SELECTION = 0x400EC000, LPUART = 0x40184000 };
enum { START = 1, STOPS_REQUESTS = 8, SCATTERS = 16, LINKS_AT_END = 32, DONE = 128, WORDS = 0x202, LINKS_EACH_LOOP = 1 << 15 };

struct descriptor {
    uint32_t from;
    uint16_t from_step, sizes;
    uint32_t minor_bytes, from_at_end, to;
    uint16_t to_step, loops;
    uint32_t next;
    uint16_t control, first_loops;
};
static volatile struct descriptor *const channel = (void *)(DMA + 0x1000);
volatile struct descriptor second WHOLE_LINES;

static void describe(volatile struct descriptor *it, volatile void *from, volatile void *to) {
    it->from = ADDRESS(from), it->from_step = it->to_step = 4, it->sizes = WORDS, it->minor_bytes = 32;
    it->to = ADDRESS(to), it->loops = it->first_loops = 1;
}

DRIVER scatter(int fixed) {
    FILL();  // access scatter
    describe(channel, source, target);
    describe(&second, source + 8, target + 8);
    second.control = START, channel->next = ADDRESS(&second);
    MAINTAIN(CLEAN, &second, 32);
    MAINTAIN(CLEAN, source, fixed ? 64 : 32);
    channel->control = SCATTERS | START;  // start scatter
    while (!(channel->control & DONE)) {}
    MAINTAIN(INVALIDATE, target, 64);
    return differs(16);
}

DRIVER receive(int fixed) {
    REGISTER(LPUART + 0x10) = 1 << 21 | 15 << 24 | 13, REGISTER(SELECTION) = 1 << 31 | 3;
    channel->from = LPUART + 0x1C, channel->minor_bytes = channel->to_step = 1, channel->to = ADDRESS(target);
    channel->loops = channel->first_loops = 40, channel->next = -40, channel->control = STOPS_REQUESTS;
    *(volatile uint8_t *)(DMA + 0x1B) = 0;  // start receive
    while (!(channel->control & DONE)) {}
    if (fixed) MAINTAIN(INVALIDATE, target, 64);
    return target[9] || channel->to != ADDRESS(target) || REGISTER(DMA + 0x0C);  // access receive
}

// Channel 0 copies four words for each of its two requests. After the first it starts channel 1, and at its end channel 2.
DRIVER linked_channels(void) {
    FILL();
    MAINTAIN(CLEAN, source, 64);
    describe(channel, source, target);
    for (int i = 1; i <= 2; i++) describe(channel + i, source + 4 + 4 * i, target + 4 + 4 * i);
    for (int i = 0; i <= 2; i++) channel[i].minor_bytes = 16;
    channel->loops = channel->first_loops = LINKS_EACH_LOOP | 1 << 9 | 2;
    channel->control = 2 << 8 | LINKS_AT_END | START;
    while (!(channel[1].control & DONE)) {}
    if ((channel[0].control | channel[2].control) & DONE) return 1;
    *(volatile uint8_t *)(DMA + 0x1D) = 0;
    while (!(channel[2].control & DONE)) {}
    MAINTAIN(INVALIDATE, target, 64);
    return differs(16);
}

int main(void) { return 0; }

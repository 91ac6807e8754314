// Drivers for an STM32H743.
#include "dma.h"

enum { DMA1 = 0x40020000, SELECTION = 0x40020800, BDMA = 0x58025400, MDMA = 0x52000040, ETH = 0x40029100 };
enum { USART = 0x40004800, TIM2 = 0x40000000, SPI = 0x40013000, ADC_DATA = 0x40022040 };
enum { SENDS = 1 << 6, COPIES = 2 << 6 | 1 << 9, CIRCULAR = 1 << 8, WORDS = 2 << 11 | 2 << 13, DOUBLE = 1 << 18 };
enum { HALF = 1 << 4, COMPLETE = 1 << 5, ERROR = 1 << 3 };

#define START(peripheral, memory, items, mode) \
    REGISTER(DMA1 + 0x14) = items, REGISTER(DMA1 + 0x18) = ADDRESS(peripheral), REGISTER(DMA1 + 0x1C) = ADDRESS(memory), \
    REGISTER(DMA1 + 0x10) = (mode) | 1 << 10 | 1

static void await(uint32_t flags) {
    while (!(REGISTER(DMA1) & flags)) {}
    REGISTER(DMA1 + 8) = flags;
}

// A character takes 100 µs.
static void use_uart(int request) { REGISTER(USART + 0x0C) = 4800, REGISTER(USART + 8) = 0xC0, REGISTER(SELECTION) = request; }

static void make_uncached(volatile void *first, int shift, uint32_t type) {
    REGISTER(0xE000ED9C) = ADDRESS(first) | 1 << 4, REGISTER(0xE000EDA0) = 3 << 24 | type | (shift - 1) << 1 | 1;
    REGISTER(0xE000ED94) = 5;
}

char greeting[20];
DRIVER send(int fixed) {
    use_uart(46);
    for (int i = 0; i < 20; i++) ((volatile char *)greeting)[i] = 'a' + i;  // access send
    if (fixed) MAINTAIN(CLEAN, greeting, 20);
    START(USART + 0x28, greeting, 20, SENDS);  // start send
    await(COMPLETE);
    while (!(REGISTER(USART + 0x1C) & 1 << 6)) {}
    return 0;
}

DRIVER receive(int fixed) {
    use_uart(45);
    START(USART + 0x24, target, 64, 0);  // start receive
    await(COMPLETE);
    if (fixed) MAINTAIN(INVALIDATE, target, 64);
    return target[9];  // access receive
}

DRIVER invalidate_early(int fixed) {
    MAINTAIN(INVALIDATE, target, 64);
    START(source, target, 16, COPIES | WORDS);  // start invalidate_early
    await(COMPLETE);
    if (fixed) MAINTAIN(INVALIDATE, target, 64);
    return target[0];  // access invalidate_early
}

DRIVER wipe(int fixed) {
    target[12] = 7;  // access wipe
    if (fixed) MAINTAIN(INVALIDATE, target, 64);
    START(source, target, 16, COPIES | WORDS);  // start wipe
    await(COMPLETE);
    MAINTAIN(INVALIDATE, target, 64);
    return target[12];
}

DRIVER share_a_line(int fixed) {
    use_uart(45);
    START(USART + 0x24, target, 20, 0);  // start share_a_line
    target[fixed ? 8 : 5] = 1;  // access share_a_line
    await(COMPLETE);
    return 0;
}

DRIVER lose_a_neighbour(int fixed) {
    source[fixed ? 8 : 5] = 1;
    MAINTAIN(INVALIDATE, source, 20);  // access lose_a_neighbour
    START(target, source, 5, COPIES | WORDS);  // start lose_a_neighbour
    await(COMPLETE);
    return source[fixed ? 8 : 5] != 1;
}

DRIVER invalidate_everything(int fixed) {
    START(source, target, 16, COPIES | WORDS);
    await(COMPLETE);
    source[0] = 1;
    REGISTER(fixed ? 0xE000EF74 : 0xE000EF60) = 0;  // access invalidate_everything
    return target[0];
}

__attribute__((noinline)) static void use_the_stack(void) {
    volatile uint32_t words[16];
    for (int i = 0; i < 16; i++) words[i] = i;
}

// Only a frame that is dead is dirty, unless the variable is stored after the clean.
DRIVER invalidate_the_stack(int fixed) {
    volatile int wanted = 0;
    START(source, target, 16, COPIES | WORDS);
    await(COMPLETE);
    REGISTER(0xE000EF6C) = 0;
    use_the_stack();
    if (!fixed) wanted = 0;
    REGISTER(0xE000EF60) = 0;  // access invalidate_the_stack
    return wanted;
}

DRIVER refill_early(int fixed) {
    use_uart(46);
    START(USART + 0x28, source, 64, SENDS);  // start refill_early
    if (fixed) await(COMPLETE);
    source[10] = 1;  // access refill_early
    return 0;
}

DRIVER omit_barrier(int fixed) {
    source[0] = 1;
    REGISTER(CLEAN) = ADDRESS(source);  // access omit_barrier
    if (fixed) BARRIER();
    START(source, target, 1, COPIES | WORDS);  // start omit_barrier
    await(COMPLETE);
    return 0;
}

DRIVER reach(int fixed) {
    START(source, fixed ? 0x30000000 : 0x20000000, 16, COPIES | WORDS);  // start reach, access reach
    await(COMPLETE | ERROR);
    return 0;
}

DRIVER region_too_small(int fixed) {
    static volatile uint32_t reply[16] __attribute__((aligned(64)));
    make_uncached(reply, fixed ? 6 : 5, 1 << 19);
    START(source, reply, 16, COPIES | WORDS);  // start region_too_small
    await(COMPLETE);
    uint32_t first = reply[0];
    return first + reply[15];  // access region_too_small
}

DRIVER halves(int fixed) {
    REGISTER(SELECTION) = 9;
    START(ADC_DATA, target, 16, CIRCULAR | WORDS);  // start halves
    uint32_t sum = 0;
    for (int half = 0; half < 8; half++) {
        await(half % 2 ? COMPLETE : HALF);
        MAINTAIN(INVALIDATE, target + (fixed ? half % 2 * 8 : 0), 32);
        sum += target[half % 2 * 8];  // access halves
    }
    return sum;
}

// The newest samples are read at any time. DMA then often writes just after the invalidate, and that does no harm.
DRIVER latest_samples(void) {
    REGISTER(SELECTION) = 9;
    START(ADC_DATA, target, 4, CIRCULAR | WORDS);
    uint32_t sum = 0;
    for (int i = 0; i < 20000; i++) {
        MAINTAIN(INVALIDATE, target, 16);
        sum += target[0] + target[1] + target[2] + target[3];
    }
    return sum;
}

// A timer asks for a word each 10 µs, from two buffers in turn. This takes 480 µs.
DRIVER double_buffers(void) {
    REGISTER(TIM2 + 0x2C) = 4799, REGISTER(TIM2 + 0x0C) = 1 << 8, REGISTER(SELECTION) = 22, REGISTER(DMA1 + 0x20) = ADDRESS(target);
    START(0x58020018, source, 16, SENDS | WORDS | DOUBLE);
    REGISTER(TIM2) = 1;
    int wrong = 0;
    for (int round = 1; round <= 3; round++) await(COMPLETE), wrong |= (REGISTER(DMA1 + 0x10) >> 19 & 1) != round % 2;
    return wrong;
}

static volatile int interrupts;
static void count_interrupt(void) { REGISTER(DMA1 + 8) = 0x3D, interrupts++; }
DRIVER interrupt_at_half_and_end(void) {
    static void *const table[32] __attribute__((aligned(128))) = {[16 + 11] = count_interrupt};
    REGISTER(0xE000ED08) = ADDRESS(table), REGISTER(0xE000E100) = 1 << 11;
    use_uart(45);
    START(USART + 0x24, target, 8, 3 << 3);
    __asm__ volatile("wfi" ::: "memory");
    if (REGISTER(DMA1 + 0x14) != 4) return 1;
    __asm__ volatile("wfi" ::: "memory");
    return interrupts != 2 || REGISTER(DMA1 + 0x10) & 1;
}

// SPI receives into the buffer that it sends.
DRIVER exchange_in_place(void) {
    REGISTER(SPI + 4) = 64, REGISTER(SPI + 8) = 3 << 14 | 7, REGISTER(SPI + 0x0C) = 1 << 22;
    REGISTER(SELECTION) = 37, REGISTER(SELECTION + 4) = 38;
    START(SPI + 0x30, target, 64, 0);
    REGISTER(DMA1 + 0x2C) = 64, REGISTER(DMA1 + 0x30) = SPI + 0x20, REGISTER(DMA1 + 0x34) = ADDRESS(target);
    REGISTER(DMA1 + 0x28) = 1 << 10 | SENDS | 1, REGISTER(SPI) = 1, REGISTER(SPI) = 1 << 9 | 1;
    await(COMPLETE);
    while (!(REGISTER(SPI + 0x14) & 1 << 3)) {}
    MAINTAIN(INVALIDATE, target, 64);
    return target[0];
}

DRIVER basic_controller(int fixed) {
    volatile uint32_t *words = (volatile uint32_t *)0x38000000;
    words[0] = 0x12345678;
    MAINTAIN(CLEAN, words, 4);
    REGISTER(BDMA + 0x0C) = 2, REGISTER(BDMA + 0x10) = ADDRESS(words), REGISTER(BDMA + 0x14) = fixed ? 0x38000020 : ADDRESS(target);
    REGISTER(BDMA + 8) = 1 << 14 | 2 << 10 | 1 << 8 | 3 << 6 | 1;  // start basic_controller, access basic_controller
    while (!(REGISTER(BDMA) & 0xA)) {}
    MAINTAIN(INVALIDATE, words + 8, 8);
    return fixed && (words[8] != 0x5678 || words[9] != 0x1234);
}

// The first block is repeated once, and a node copies the rest.
volatile uint32_t node[10] WHOLE_LINES;
DRIVER linked_list(int fixed) {
    enum { SETTINGS = 7u << 28 | 15 << 18 | 0xAAA };
    FILL();
    node[0] = SETTINGS, node[1] = 32, node[2] = ADDRESS(source + 8), node[3] = ADDRESS(target + 8);  // access linked_list
    MAINTAIN(CLEAN, source, 64);
    if (fixed) MAINTAIN(CLEAN, node, 40);
    REGISTER(MDMA + 0x10) = SETTINGS, REGISTER(MDMA + 0x14) = 1 << 20 | 16, REGISTER(MDMA + 0x18) = ADDRESS(source);
    REGISTER(MDMA + 0x1C) = ADDRESS(target), REGISTER(MDMA + 0x24) = ADDRESS(node);
    REGISTER(MDMA + 0x0C) = 1 << 16 | 1;  // start linked_list
    while (!(REGISTER(MDMA) & 2)) {}
    MAINTAIN(INVALIDATE, target, 64);
    return differs(16);
}

volatile uint32_t ring[4][4] __attribute__((aligned(64)));
static int transmit(uint32_t type, int has_barrier) {
    make_uncached(ring, 6, type);
    REGISTER(ETH + 0x14) = REGISTER(ETH + 0x20) = ADDRESS(ring), REGISTER(ETH + 0x2C) = 3, REGISTER(ETH + 4) = 1;
    ring[0][0] = ADDRESS(source), ring[0][2] = 60, ring[0][3] = 0xB0000000;  // access doorbell
    if (has_barrier) BARRIER();
    REGISTER(ETH + 0x20) = ADDRESS(ring[1]);  // start doorbell
    while (ring[0][3] >> 31) {}
    return 0;
}
DRIVER doorbell(int fixed) { return transmit(1 << 19, fixed); }
DRIVER doorbell_in_device_memory(void) { return transmit(1 << 16, 0); }

DRIVER frame(int fixed) {
    make_uncached(ring, 6, 1 << 16);
    ring[0][0] = ADDRESS(target), ring[0][3] = 0x81000000;
    REGISTER(ETH + 0x1C) = ADDRESS(ring), REGISTER(ETH + 0x28) = ADDRESS(ring[1]), REGISTER(ETH + 0x30) = 3, REGISTER(0x40028000) = 1;
    REGISTER(ETH + 8) = 64 << 1 | 1;  // start frame
    while (ring[0][3] >> 31) {}
    if (fixed) MAINTAIN(INVALIDATE, target, 64);
    return ~target[0];  // access frame
}

DRIVER without_a_model(void) {
    target[0] = 1;
    MAINTAIN(INVALIDATE, target, 64);
    REGISTER(0x52007050) = 1;
    return !target[0];
}

int main(void) { return receive(0) + 5; }

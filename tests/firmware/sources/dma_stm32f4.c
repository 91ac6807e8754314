// Drivers for the STM32s without a data cache: the streams of an F4, and the channels of a G4.
#include "dma.h"

enum { USART2 = 0x40004400, CCM = 0x10000000 };
static const char greeting[] = "twenty characters...";

// Stream 6 of the F4's DMA1 sends a character each 100 µs, while the core sleeps.
enum { F4_DMA1 = 0x40026000, F4_SENDER = F4_DMA1 + 0xA0, F4_DMA2 = 0x40026400, F4_COPIER = F4_DMA2 + 0x10 };
static volatile int is_sent;
static void note_the_end(void) { REGISTER(F4_DMA1 + 0x0C) = 0x3D << 16, is_sent = 1; }

DRIVER send_by_stream(void) {
    static void *const table[64] __attribute__((aligned(256))) = {[16 + 17] = note_the_end};
    REGISTER(0xE000ED08) = ADDRESS(table), REGISTER(0xE000E100) = 1 << 17;
    REGISTER(USART2 + 8) = 1680, REGISTER(USART2 + 0x14) = 1 << 7, REGISTER(USART2 + 0x0C) = 1 << 13 | 1 << 3;
    REGISTER(F4_SENDER + 4) = 20, REGISTER(F4_SENDER + 8) = USART2 + 4, REGISTER(F4_SENDER + 0x0C) = ADDRESS(greeting);
    REGISTER(F4_SENDER) = 4 << 25 | 1 << 10 | 1 << 6 | 1 << 4 | 1;
    while (!is_sent) __asm__ volatile("wfi" ::: "memory");
    while (!(REGISTER(USART2) & 1 << 6)) {}
    return REGISTER(F4_SENDER + 4) || REGISTER(F4_SENDER) & 1;
}

#define COPY_BY_STREAM(from) \
    REGISTER(F4_COPIER + 4) = 16, REGISTER(F4_COPIER + 8) = ADDRESS(from), REGISTER(F4_COPIER + 0x0C) = ADDRESS(target), \
    REGISTER(F4_COPIER) = 2 << 13 | 2 << 11 | 3 << 9 | 2 << 6 | 1

DRIVER copy_from_ccm(int fixed) {
    FILL();
    COPY_BY_STREAM(fixed ? ADDRESS(source) : CCM);  // start copy_from_ccm, access copy_from_ccm
    while (REGISTER(F4_COPIER) & 1) {}
    return differs(16);
}

DRIVER read_early(int fixed) {
    FILL();
    COPY_BY_STREAM(source);  // start read_early
    while (fixed && !(REGISTER(F4_DMA2) & 1 << 5)) {}
    return target[15] != source[15] && fixed;  // access read_early
}

// The G4's multiplexer gives the transmitter's request to channel 1 of DMA1.
enum { G4_DMA1 = 0x40020000, G4_CHANNEL = G4_DMA1 + 8, G4_SELECTION = 0x40020800, CCM_ALIAS = 0x20018000 };

DRIVER send_by_channel(void) {
    REGISTER(USART2 + 0x0C) = 1700, REGISTER(USART2 + 8) = 1 << 7, REGISTER(USART2) = 1 << 3 | 1, REGISTER(G4_SELECTION) = 27;
    REGISTER(G4_CHANNEL + 4) = 20, REGISTER(G4_CHANNEL + 8) = USART2 + 0x28, REGISTER(G4_CHANNEL + 0x0C) = ADDRESS(greeting);
    REGISTER(G4_CHANNEL) = 1 << 7 | 1 << 4 | 1;
    while (!(REGISTER(G4_DMA1) & 2)) {}
    while (!(REGISTER(USART2 + 0x1C) & 1 << 6)) {}
    return REGISTER(G4_CHANNEL + 4);
}

DRIVER copy_past_the_alias(int fixed) {
    REGISTER(CCM) = 0x01010101;
    REGISTER(G4_CHANNEL + 4) = 1, REGISTER(G4_CHANNEL + 8) = fixed ? CCM_ALIAS : CCM, REGISTER(G4_CHANNEL + 0x0C) = ADDRESS(target);
    REGISTER(G4_CHANNEL) = 1 << 14 | 2 << 10 | 2 << 8 | 1;  // start copy_past_the_alias, access copy_past_the_alias
    while (!(REGISTER(G4_DMA1) & 0xA)) {}
    return differs(1);
}

int main(void) { return 0; }

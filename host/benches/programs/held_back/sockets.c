// Cure: reorder_fields. A packet updates four fields of its socket, each of which lies in another line.
#include <stdio.h>
#include <stdlib.h>

enum { SOCKETS = 1 << 13 };
struct socket {
    _Alignas(64) unsigned sequence;
#if FIXED
    unsigned window, received, last_seen;
    char options[60], addresses[60], timers[60], keys[124];
#else
    char options[60];
    unsigned window;
    char addresses[60];
    unsigned received;
    char timers[60];
    unsigned last_seen;
    char keys[124];
#endif
};
static struct socket sockets[SOCKETS];

int main(void) {
    unsigned long packet = 1;
    for (unsigned now = 0; now < 8000000; now++) {
        packet = packet * 6364136223846793005 + 1442695040888963407;
        struct socket *socket = &sockets[packet >> 51];
        socket->sequence += packet >> 32 & 1023; // HOT
        socket->window ^= socket->received++; // HOT
        socket->last_seen = now; // HOT
    }
    printf("%u\n", sockets[5].sequence + sockets[6].window + sockets[7].last_seen);
}

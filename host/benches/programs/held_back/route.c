// Cure: flatten. The stops of a long route each have the index of the next, and the route is driven several times.
#include <stdio.h>
#include <stdlib.h>

enum { STOPS = 600000 };
struct stop { long next, metres, load, minutes; };

int main(void) {
    struct stop *stops = malloc(STOPS * sizeof *stops);
    unsigned *order = malloc(STOPS * sizeof *order);
    for (int n = 0; n < STOPS; n++) {
        int place = rand() % (n + 1);
        order[n] = order[place], order[place] = n;
    }
    for (int n = 0; FIXED && n < STOPS; n++) order[n] = n;
    for (int n = 0; n < STOPS; n++) stops[order[n]] = (struct stop){order[(n + 1) % STOPS], n % 900, n % 7, n % 5};
    long cost = 0, at = order[0];
    for (int day = 0; day < 6; day++)
        for (int n = 0; n < STOPS; n++) {
            at = FIXED ? n : stops[at].next; // HOT
            cost += stops[at].metres * (day + stops[at].load) + stops[at].minutes; // HOT
        }
    printf("%ld\n", cost);
}

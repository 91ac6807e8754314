// Cure: swap_loops. The wet days of each station are counted in a table with a row for each day.
#include <stdio.h>
#include <stdlib.h>

enum { DAYS = 3650, STATIONS = 900 };
static int wet_days[STATIONS];

int main(void) {
    float *rain = malloc(sizeof *rain * DAYS * STATIONS);
    for (int i = 0; i < DAYS * STATIONS; i++) rain[i] = i % 17;
    for (float limit = 1; limit < 9; limit++) {
#if FIXED
        for (int day = 0; day < DAYS; day++)
            for (int station = 0; station < STATIONS; station++) wet_days[station] += rain[day * STATIONS + station] > limit;
#else
        for (int station = 0; station < STATIONS; station++)
            for (int day = 0; day < DAYS; day++) wet_days[station] += rain[day * STATIONS + station] > limit; // HOT
#endif
    }
    printf("%d\n", wet_days[33]);
}

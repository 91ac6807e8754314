// Cure: split_struct. Cohorts are counted by the year of birth, in records that also hold names and notes.
#include <cstdio>
#include <vector>

struct Details {
    char name[48], notes[200];
};
struct Patient {
    long born;
#if !FIXED
    Details details;
#endif
};

int main() {
    const int count = 250000;
    std::vector<Patient> patients(count);
    std::vector<Details> details(FIXED * count);
    for (int n = 0; n < count; n++) patients[n].born = 1930 + n % 89;
    long older = 0;
    for (int year = 1930; year < 2010; year++)
        for (const Patient &patient : patients) older += patient.born < year; // HOT
    std::printf("%ld %p\n", older, (void *)details.data());
}

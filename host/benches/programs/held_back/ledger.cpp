// Cure: flatten. A std::list of entries is sorted by date, which leaves its nodes where they were, and is then balanced often.
#include <cstdio>
#include <list>
#include <vector>

struct Entry {
    unsigned date;
    int amount;
};

int main() {
    std::list<Entry> entered;
    for (unsigned n = 0; n < 12000; n++) entered.push_back({n * n * 2654435761U >> 8, int(n % 200) - 99});
    entered.sort([](const Entry &a, const Entry &b) { return a.date < b.date; });
#if FIXED
    const std::vector<Entry> entries(entered.begin(), entered.end());
#else
    const std::list<Entry> &entries = entered;
#endif
    long overdrawn = 0;
    for (long opening = 0; opening < 1200; opening++) {
        long balance = opening;
        for (const Entry &entry : entries) overdrawn += (balance += entry.amount) < 0; // HOT
    }
    std::printf("%ld\n", overdrawn);
}

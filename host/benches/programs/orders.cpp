// Problem: unused_bytes. A query tests two small fields of records that also hold a long text.
#include <cstdio>
#include <vector>

struct Order {
    int cents, day;
    char address[FIXED ? 4 : 184];
};

int main() {
    std::vector<Order> orders(400000);
    for (int i = 0; i < 400000; i++) orders[i].cents = i % 9973, orders[i].day = i % 365;
    long revenue = 0;
    for (int day = 0; day < 8 * SCALE; day++)
        for (const Order &order : orders) revenue += order.day == day ? order.cents : 0;
    std::printf("%ld\n", revenue);
}

// Computes for half a second, under more stack than the kernel copies for a sample.
#include <time.h>

__attribute__((noinline)) int descend(int depth) {
    volatile char room[1024];
    room[0] = 1;
    if (depth > 0) return descend(depth - 1) + room[0];
    while (clock() < CLOCKS_PER_SEC / 2)
        for (int round = 0; round < 100000; round++) room[0]++;
    return 0;
}

int main(void) { return descend(100) != 100; }

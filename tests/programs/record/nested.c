// Prints its pid, and computes three calls deep in two threads until its input ends.
#define _GNU_SOURCE
#include <poll.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <unistd.h>

static volatile unsigned long sink;

// Each function does something after its call, which therefore cannot become a jump.
__attribute__((noinline)) void inner(void) {
    for (int round = 0; round < 1000000; round++) sink += round;
}

__attribute__((noinline)) void middle(void) {
    inner();
    sink++;
}

__attribute__((noinline)) void outer(void) {
    struct pollfd input = {.fd = 0, .events = POLLIN};
    while (poll(&input, 1, 0) <= 0) middle();
    sink++;
}

void *assist(void *unused) {
    pthread_setname_np(pthread_self(), "assistant");
    outer();
    sink++;
    return unused;
}

int main(void) {
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
    pthread_t assistant;
    pthread_create(&assistant, NULL, assist, NULL);
    printf("%d\n", getpid());
    fflush(stdout);
    outer();
    return pthread_join(assistant, NULL);
}

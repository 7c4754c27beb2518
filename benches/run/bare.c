// Copies 64 KiB from one process to another through a third, with nothing else to do.
// Prints the speed in MiB/s, as perftest counts it.
#define _GNU_SOURCE
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/uio.h>
#include <time.h>
#include <unistd.h>

enum { SIZE = 1 << 16, ROUNDS = 100000 };
static _Alignas(4096) char theirs[SIZE], ours[SIZE];

static pid_t idle_child(void) {
    pid_t child = fork();
    if (!child)
        for (;;) pause();
    return child;
}

static double seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec + now.tv_nsec / 1e9;
}

int main(void) {
    memset(theirs, 1, SIZE);
    pid_t from = idle_child(), to = idle_child();
    if (from < 0 || to < 0) return perror("fork"), 1;
    struct iovec local = {ours, SIZE}, remote = {theirs, SIZE};
    double start = seconds();
    int round = 0;
    while (round < ROUNDS && process_vm_readv(from, &local, 1, &remote, 1, 0) == SIZE &&
           process_vm_writev(to, &local, 1, &remote, 1, 0) == SIZE)
        round++;
    if (round < ROUNDS)
        perror("a copy");
    else
        printf("%.0f\n", (double)SIZE * ROUNDS / (seconds() - start) / (1 << 20));
    kill(from, SIGKILL);
    kill(to, SIGKILL);
    return round < ROUNDS;
}

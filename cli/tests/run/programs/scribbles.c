// Wild stores hit a child's ring. That must cost only the child its devices.
#include "../rig.h"

static uint64_t* find_ring(void) {
    FILE* maps = fopen("/proc/self/maps", "r");
    char line[512];
    uintptr_t start, end;
    while (fgets(line, sizeof line, maps))
        if (strstr(line, "muslin-ring") && sscanf(line, "%lx-%lx", &start, &end) == 2 &&
            end - start > 256 << 10)
            return (uint64_t*)start;
    CHECK(!"there is a ring");
}

int main(void) {
    for (uint64_t tail = 1; tail; tail <<= 7) {
        pid_t child = fork();
        if (!child) {
            struct end end = make_end(open_device(0), 4, 4);
            uint64_t* ring = find_ring();
            for (int word = 16; word < 1 << 15; word++)
                ring[word] = word * tail * 0x9e3779b97f4a7c15;
            __atomic_store_n(ring, tail, __ATOMIC_SEQ_CST);
            // Another process wakes the supervisor, and then this one finds itself cut off.
            CHECK(!system("ibv_devices >/dev/null"));
            while (ibv_poll_cq(end.cq, 1, &(struct ibv_wc){0}) == 0) {
            }
            exit(0);
        }
        await_success(child);
    }
    struct end a, b;
    make_pair(&a, &b, 4, 4);
    CHECK(run(&a, IBV_WR_RDMA_WRITE, SIZE) == IBV_WC_SUCCESS);
}

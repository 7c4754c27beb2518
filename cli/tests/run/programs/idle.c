// Counts how often the supervisor runs while a connected pair has nothing to do.
#include "../rig.h"

static long switches(void) {
    char path[64], line[128];
    snprintf(path, sizeof path, "/proc/%d/status", getppid());
    FILE* status = fopen(path, "r");
    long count = -1;
    while (fgets(line, sizeof line, status)) {
        sscanf(line, "voluntary_ctxt_switches: %ld", &count);
        if (!strncmp(line, "State:", 6) && !strstr(line, "sleeping")) return fclose(status), -1;
    }
    return fclose(status), count;
}

int main(void) {
    struct end a, b;
    make_pair(&a, &b, 4, 4);
    post_receive(&b, 8);
    CHECK(run(&a, IBV_WR_RDMA_WRITE, SIZE) == IBV_WC_SUCCESS);
    // It falls asleep once the last timer has lapsed, and then never wakes.
    for (int tries = 0; tries < 50; tries++) {
        long before = switches();
        usleep(300000);
        if (before >= 0 && switches() == before) return 0;
    }
    CHECK(!"the supervisor sleeps");
}

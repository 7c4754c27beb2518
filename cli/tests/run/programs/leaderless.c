// The first thread ends, and another carries on.
#include "../rig.h"
#include <pthread.h>

static pthread_t first;

static void* work(void* unused) {
    struct end a, b;
    CHECK(!pthread_join(first, &unused));
    for (int round = 0; round < 20; round++) {
        make_pair(&a, &b, 4, 4);
        a.bytes[0] = 7;
        CHECK(run(&a, IBV_WR_RDMA_WRITE, 8) == IBV_WC_SUCCESS && b.bytes[0] == 7);
    }
    return NULL;
}

int main(void) {
    pthread_t other;
    CHECK(open_device(0));
    first = pthread_self();
    pthread_create(&other, NULL, work, NULL);
    pthread_exit(NULL);
}

// The completion queue is smaller than a burst.
#include "../rig.h"

int main(void) {
    struct end a, b;
    make_pair(&a, &b, 16, BUG ? 4 : 16);
    for (int count = 0; count < 16; count++)
        CHECK(!post(&a, IBV_WR_RDMA_WRITE, 8, IBV_SEND_SIGNALED, 0x2a));
}

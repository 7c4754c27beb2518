// The next message is made in a buffer that the last one still owns.
#include "../rig.h"

int main(void) {
    struct end a, b;
    make_pair(&a, &b, 16, 16);
    for (int round = 1; round <= 8; round++) {
        CHECK(!post(&a, IBV_WR_RDMA_WRITE, 4000, IBV_SEND_SIGNALED, 0x2a));
        if (!BUG) next_completion(&a);
        memset(a.bytes, round, 4000);
        if (BUG) next_completion(&a);
    }
}

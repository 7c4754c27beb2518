// A send forwards what the read ahead of it fetches.
#include "../rig.h"

int main(void) {
    struct end a, b;
    make_pair(&a, &b, 16, 16);
    for (int round = 0; round < 4; round++) {
        post_receive(&b, 4000);
        CHECK(!post(&a, IBV_WR_RDMA_READ, 4000, 0, 1));
        CHECK(!post(&a, IBV_WR_SEND, 4000, IBV_SEND_SIGNALED | (BUG ? 0 : IBV_SEND_FENCE), 0x2a));
        next_completion(&a);
        next_completion(&b);
        b.bytes[0]++;
    }
}

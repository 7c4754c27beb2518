// A buffer is registered for one request, and let go as soon as that is posted.
#include "../rig.h"

int main(void) {
    struct end a, b;
    make_pair(&a, &b, 16, 16);
    for (int round = 0; round < 8; round++) {
        CHECK(a.mr = ibv_reg_mr(a.pd, a.bytes, 4000, 0));
        CHECK(!post(&a, IBV_WR_RDMA_WRITE, 4000, IBV_SEND_SIGNALED, 0x2a));
        if (!BUG) next_completion(&a);
        CHECK(!ibv_dereg_mr(a.mr));
        if (BUG) next_completion(&a);
    }
}

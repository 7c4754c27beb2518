// Each end picks its own MTU. Short messages never show it.
#include "../rig.h"

int main(void) {
    struct end a = make_end(open_device(0), 16, 16), b = make_end(open_device(0), 16, 16);
    to_rts(&a, b.own, IBV_MTU_1024);
    to_rts(&b, a.own, BUG ? IBV_MTU_4096 : IBV_MTU_1024);
    CHECK(run(&a, IBV_WR_RDMA_WRITE, 64) == IBV_WC_SUCCESS);
}

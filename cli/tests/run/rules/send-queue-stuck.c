// One request in 32 is signalled, but the queue holds only 16.
#include "../rig.h"

int main(void) {
    struct end a, b;
    make_pair(&a, &b, 16, 16);
    const int period = BUG ? 32 : 16;
    for (int count = 1; count <= 64; count++) {
        int flags = count % period ? 0 : IBV_SEND_SIGNALED;
        if (post(&a, IBV_WR_RDMA_WRITE, 8, flags, 0x2a) == ENOMEM) break;
        if (flags) next_completion(&a);
    }
}

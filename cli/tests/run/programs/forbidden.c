// Puts its memory out of the supervisor's reach.
#include "../rig.h"
#include <sys/prctl.h>

int main(void) {
    static char bytes[8];
    struct ibv_pd* pd = ibv_alloc_pd(open_device(0));
    CHECK(!prctl(PR_SET_DUMPABLE, 0));
    CHECK(!ibv_reg_mr(pd, bytes, sizeof bytes, 0) && errno == EPERM);
}

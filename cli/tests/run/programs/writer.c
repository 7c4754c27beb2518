// Registers five regions, writes from the first device to the last, and says what went wrong.
#include "../rig.h"

int main(void) {
    int count;
    ibv_free_device_list(ibv_get_device_list(&count));
    struct end a = make_end(open_device(0), 4, 4), b = make_end(open_device(count - 1), 4, 4);
    to_rts(&a, b.own, IBV_MTU_1024);
    to_rts(&b, a.own, IBV_MTU_1024);
    for (int n = 3; n <= 5; n++)
        if (!ibv_reg_mr(a.pd, a.bytes, 8, 0)) printf("registration %d: %s\n", n, strerror(errno));
    for (int n = 1; n <= 200; n++) {
        memset(a.bytes, n, 4096);
        enum ibv_wc_status status = run(&a, IBV_WR_RDMA_WRITE, 4096);
        if (status) return printf("write %d: %s\n", n, ibv_wc_status_str(status)), 0;
        CHECK(!memcmp(a.bytes, b.bytes, 4096));
    }
    puts("all landed");
}

// A child has its own objects, and cannot harm its parent's.
#include "../rig.h"

int main(void) {
    struct end a, b;
    make_pair(&a, &b, 4, 4);
    pid_t child = fork();
    if (!child) {
        CHECK(post(&a, IBV_WR_RDMA_WRITE, 8, 0, 0) && ibv_destroy_qp(a.qp));
        CHECK(ibv_reg_mr(a.pd, a.bytes, 8, 0));
        // As a daemon does.
        for (int fd = 3; fd < 64; fd++) close(fd);
        int file = open("/dev/null", O_WRONLY);
        make_pair(&a, &b, 4, 4);
        CHECK(run(&a, IBV_WR_RDMA_WRITE, 8) == IBV_WC_SUCCESS && write(file, "", 1) == 1);
        execlp("true", "true", NULL);
    }
    await_success(child);
    strcpy(a.bytes, "still here");
    CHECK(run(&a, IBV_WR_RDMA_WRITE, 16) == IBV_WC_SUCCESS && !strcmp(b.bytes, "still here"));
}

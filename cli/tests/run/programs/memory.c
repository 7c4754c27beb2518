// The NIC reaches only memory that is registered, and still mapped.
#include "../rig.h"

int main(void) {
    struct end a, b;
    make_pair(&a, &b, 4, 4);
    char* pages = mmap(NULL, 3 * SIZE, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(!munmap(pages + SIZE, SIZE));
    CHECK(ibv_reg_mr(a.pd, pages, SIZE, IBV_ACCESS_REMOTE_READ));
    CHECK(!ibv_reg_mr(a.pd, pages, SIZE, IBV_ACCESS_LOCAL_WRITE) && errno == EFAULT);
    CHECK(!ibv_reg_mr(a.pd, pages, 3 * SIZE, 0) && errno == EFAULT);
    CHECK(!ibv_reg_mr(a.pd, NULL, 8, 0) && errno == EFAULT);

    // Other memory comes to be at a registered address.
    char* upper = b.bytes + SIZE / 2;
    CHECK(munmap(b.bytes + 1, SIZE) && !munmap(upper, SIZE / 2));
    CHECK(mmap(upper, SIZE / 2, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1,
               0) == upper);
    memset(a.bytes, 7, SIZE);
    CHECK(run(&a, IBV_WR_RDMA_WRITE, SIZE / 2) == IBV_WC_SUCCESS && upper[-1] == 7);
    CHECK(run(&a, IBV_WR_RDMA_WRITE, SIZE) == IBV_WC_REM_ACCESS_ERR && upper[0] == 0);
    CHECK(!ibv_dereg_mr(b.mr));

    // A wild entry fails its request, and not the post.
    make_pair(&a, &b, 4, 4);
    a.bytes = (char*)8;
    CHECK(run(&a, IBV_WR_RDMA_WRITE, 4000) == IBV_WC_LOC_PROT_ERR);
}

// More requests than a ring holds, and batches that go whole or not at all.
#include "../rig.h"

enum { DEPTH = 8192 };

static int post_batch(struct end* end, int count) {
    struct ibv_qp_ex* qp = ibv_qp_to_qp_ex(end->qp);
    ibv_wr_start(qp);
    for (int n = 0; n < count; n++) {
        qp->wr_id = n;
        qp->wr_flags = IBV_SEND_SIGNALED;
        ibv_wr_rdma_write(qp, end->peer.rkey, end->peer.address + 4 * n);
        ibv_wr_set_inline_data(qp, &n, 4);
    }
    return ibv_wr_complete(qp);
}

int main(void) {
    struct end a, b;
    make_pair(&a, &b, DEPTH, DEPTH);
    CHECK(post_batch(&a, DEPTH + 1) == ENOMEM);
    CHECK(!post_batch(&a, DEPTH - 1) && post_batch(&a, 2) == ENOMEM);
    // Moving to ERR completes whatever is left, so one poll must give them all.
    while (((volatile int*)b.bytes)[DEPTH - 2] != DEPTH - 2) {
    }
    CHECK(!ibv_modify_qp(a.qp, &(struct ibv_qp_attr){.qp_state = IBV_QPS_ERR}, IBV_QP_STATE));
    CHECK(ibv_resize_cq(a.cq, 100) == EINVAL);
    static struct ibv_wc wc[DEPTH];
    CHECK(ibv_poll_cq(a.cq, DEPTH, wc) == DEPTH - 1);
    for (int n = 0; n < DEPTH - 1; n++)
        CHECK(wc[n].wr_id == (uint64_t)n && ((int*)b.bytes)[n] == n);
    CHECK(!ibv_resize_cq(a.cq, 100) && a.cq->cqe >= 100 && a.cq->cqe < DEPTH);
}

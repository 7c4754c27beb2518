// Correct programs that the checker must leave alone.
#include "../rig.h"

int main(void) {
    struct end a, b;
    make_pair(&a, &b, 16, 32);
    // The peer's message lands in the buffer of a send that still waits for its receive.
    post_receive(&a, 4000);
    CHECK(!post(&a, IBV_WR_RDMA_READ, 8, IBV_SEND_SIGNALED, 0));
    next_completion(&a);
    memset(b.bytes, 1, 4000);
    struct ibv_qp_attr drain = {.qp_state = IBV_QPS_SQD}, resume = {.qp_state = IBV_QPS_RTS};
    CHECK(!ibv_modify_qp(a.qp, &drain, IBV_QP_STATE) &&
          !post(&a, IBV_WR_SEND, 4000, IBV_SEND_SIGNALED, 0));
    CHECK(run(&b, IBV_WR_SEND, 4000) == IBV_WC_SUCCESS);
    post_receive(&b, 4000);
    CHECK(!ibv_modify_qp(a.qp, &resume, IBV_QP_STATE));
    next_completion(&a);
    next_completion(&a);

    // Entries that cut across the checksum's blocks.
    for (int at = 0; at < SIZE; at++) a.bytes[at] = at * 7 + at / 256;
    uintptr_t start = (uintptr_t)a.bytes;
    struct ibv_sge list[] = {{start + 1, 3, a.mr->lkey},
                             {0, 0, 0},
                             {start + 100, 300, a.mr->lkey},
                             {start + 999, 40001, a.mr->lkey}};
    struct ibv_send_wr *bad, wr = {.sg_list = list,
                                   .num_sge = 4,
                                   .send_flags = IBV_SEND_SIGNALED,
                                   .wr.rdma = {a.peer.address, a.peer.rkey}};
    CHECK(!ibv_post_send(a.qp, &wr, &bad) && next_completion(&a).status == IBV_WC_SUCCESS);
    CHECK(!memcmp(b.bytes + 303, a.bytes + 999, 40001));

    // On the way out, regions go before the queue pair, with requests still posted.
    post_receive(&a, 8);
    CHECK(!post(&a, IBV_WR_RDMA_WRITE, 4000, IBV_SEND_SIGNALED, 0));
    CHECK(!ibv_dereg_mr(a.mr) && !ibv_destroy_qp(a.qp));
}

// What the test programs share. An end is a queue pair with all that it needs.
#pragma once
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <infiniband/verbs.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#define CHECK(claim)                                                                               \
    do {                                                                                           \
        if (!(claim)) {                                                                            \
            fprintf(stderr, "%s:%d: %s (errno %d)\n", __FILE__, __LINE__, #claim, errno);          \
            exit(1);                                                                               \
        }                                                                                          \
    } while (0)

enum {
    SIZE = 1 << 16,
    ALL_RIGHTS = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ |
                 IBV_ACCESS_REMOTE_ATOMIC,
};

// What one end tells the other.
struct card {
    union ibv_gid gid;
    uint32_t qp_num, rkey;
    uint64_t address;
};

struct end {
    struct ibv_context* context;
    struct ibv_pd* pd;
    struct ibv_comp_channel* channel;
    struct ibv_cq* cq;
    struct ibv_qp* qp;
    struct ibv_mr* mr;
    char* bytes;
    struct card own, peer;
};

static inline struct ibv_context* open_device(int index) {
    struct ibv_device** list = ibv_get_device_list(NULL);
    CHECK(list && list[index]);
    struct ibv_context* context = ibv_open_device(list[index]);
    ibv_free_device_list(list);
    CHECK(context);
    return context;
}

static inline void to_init(struct end* end) {
    struct ibv_qp_attr attr = {
        .qp_state = IBV_QPS_INIT, .port_num = 1, .qp_access_flags = ALL_RIGHTS};
    CHECK(!ibv_modify_qp(end->qp, &attr,
                         IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS));
}

// It is in INIT.
static inline struct end make_end(struct ibv_context* context, int depth, int cq_size) {
    struct end end = {.context = context};
    end.bytes = mmap(NULL, SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(end.pd = ibv_alloc_pd(context));
    CHECK(end.mr = ibv_reg_mr(end.pd, end.bytes, SIZE, ALL_RIGHTS));
    CHECK(end.channel = ibv_create_comp_channel(context));
    CHECK(end.cq = ibv_create_cq(context, cq_size, NULL, end.channel, 0));
    struct ibv_qp_init_attr_ex init = {.send_cq = end.cq,
                                       .recv_cq = end.cq,
                                       .cap = {depth, depth, 4, 4, 64},
                                       .qp_type = IBV_QPT_RC,
                                       .comp_mask =
                                           IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_SEND_OPS_FLAGS,
                                       .pd = end.pd,
                                       .send_ops_flags = IBV_QP_EX_WITH_RDMA_WRITE};
    CHECK(end.qp = ibv_create_qp_ex(context, &init));
    to_init(&end);
    end.own = (struct card){
        .qp_num = end.qp->qp_num, .rkey = end.mr->rkey, .address = (uintptr_t)end.bytes};
    CHECK(!ibv_query_gid(context, 1, 1, &end.own.gid));
    return end;
}

static inline void to_rts(struct end* end, struct card peer, enum ibv_mtu mtu) {
    end->peer = peer;
    struct ibv_qp_attr attr = {
        .qp_state = IBV_QPS_RTR,
        .path_mtu = mtu,
        .dest_qp_num = peer.qp_num,
        .ah_attr = {.grh = {.dgid = peer.gid, .sgid_index = 1, .hop_limit = 1},
                    .is_global = 1,
                    .port_num = 1},
        .max_rd_atomic = 4,
        .max_dest_rd_atomic = 4,
        .min_rnr_timer = 12,
        .timeout = 10,
        .retry_cnt = 7,
        .rnr_retry = 7};
    CHECK(!ibv_modify_qp(end->qp, &attr,
                         IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN |
                             IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER));
    attr.qp_state = IBV_QPS_RTS;
    CHECK(!ibv_modify_qp(end->qp, &attr,
                         IBV_QP_STATE | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
                             IBV_QP_SQ_PSN | IBV_QP_MAX_QP_RD_ATOMIC));
}

// Two connected ends in this process.
static inline void make_pair(struct end* a, struct end* b, int depth, int cq_size) {
    *a = make_end(open_device(0), depth, cq_size);
    *b = make_end(open_device(0), depth, cq_size);
    to_rts(a, b->own, IBV_MTU_1024);
    to_rts(b, a->own, IBV_MTU_1024);
}

// Returns once the process at the other end of `line` has called it too.
static inline void meet(int line) {
    char word = 0;
    CHECK(write(line, &word, 1) == 1 && read(line, &word, 1) == 1);
}

// Forks, and gives each process an end that is connected to the other's, and a socket to it.
static inline pid_t fork_pair(struct ibv_context* context, struct end* end, int* line) {
    int lines[2];
    CHECK(!socketpair(AF_UNIX, SOCK_STREAM, 0, lines));
    pid_t child = fork();
    *line = lines[!child];
    close(lines[!!child]);
    *end = make_end(context, 16, 32);
    struct card peer;
    CHECK(write(*line, &end->own, sizeof peer) == sizeof peer &&
          read(*line, &peer, sizeof peer) == sizeof peer);
    to_rts(end, peer, IBV_MTU_1024);
    meet(*line);
    return child;
}

static inline void await_success(pid_t child) {
    int status;
    CHECK(waitpid(child, &status, 0) == child && status == 0);
}

// It uses the first `length` bytes at both ends.
static inline int post(struct end* end, enum ibv_wr_opcode opcode, uint32_t length, int flags,
                       uint64_t id) {
    struct ibv_sge sge = {(uintptr_t)end->bytes, length, end->mr->lkey};
    struct ibv_send_wr *bad, wr = {.wr_id = id,
                                   .sg_list = &sge,
                                   .num_sge = 1,
                                   .opcode = opcode,
                                   .send_flags = flags,
                                   .wr.rdma = {end->peer.address, end->peer.rkey}};
    return ibv_post_send(end->qp, &wr, &bad);
}

static inline void post_receive(struct end* end, uint32_t length) {
    struct ibv_sge sge = {(uintptr_t)end->bytes, length, end->mr->lkey};
    struct ibv_recv_wr *bad, wr = {.sg_list = &sge, .num_sge = 1};
    CHECK(!ibv_post_recv(end->qp, &wr, &bad));
}

static inline struct ibv_wc next_completion(struct end* end) {
    struct ibv_wc wc;
    int count;
    while (!(count = ibv_poll_cq(end->cq, 1, &wc))) {
    }
    CHECK(count == 1);
    return wc;
}

static inline enum ibv_wc_status run(struct end* end, enum ibv_wr_opcode opcode, uint32_t length) {
    CHECK(!post(end, opcode, length, IBV_SEND_SIGNALED, 0));
    return next_completion(end).status;
}

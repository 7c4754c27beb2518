// Threads add to one word through one queue pair, and share its completions.
#include "../rig.h"
#include <pthread.h>

enum { THREADS = 4, EACH = 500 };
static struct end a, b;
static _Atomic int completions;

static void reap(void) {
    struct ibv_wc wc;
    if (ibv_poll_cq(a.cq, 1, &wc) == 1) {
        CHECK(wc.status == IBV_WC_SUCCESS);
        completions++;
    }
}

static void* add(void* unused) {
    struct ibv_sge sge = {(uintptr_t)a.bytes, 8, a.mr->lkey};
    struct ibv_send_wr *bad,
        wr = {.sg_list = &sge,
              .num_sge = 1,
              .opcode = IBV_WR_ATOMIC_FETCH_AND_ADD,
              .send_flags = IBV_SEND_SIGNALED,
              .wr.atomic = {.remote_addr = a.peer.address, .compare_add = 1, .rkey = a.peer.rkey}};
    for (int posted = 0; posted < EACH; reap()) {
        int error = ibv_post_send(a.qp, &wr, &bad);
        CHECK(!error || (error == ENOMEM && bad == &wr));
        posted += !error;
        if (posted % 100 == 0) CHECK(!ibv_dealloc_pd(ibv_alloc_pd(a.context)));
    }
    return unused;
}

int main(void) {
    make_pair(&a, &b, 8, 8);
    pthread_t threads[THREADS];
    for (int n = 0; n < THREADS; n++) pthread_create(&threads[n], NULL, add, NULL);
    for (int n = 0; n < THREADS; n++) pthread_join(threads[n], NULL);
    while (completions < THREADS * EACH) reap();
    CHECK(*(uint64_t*)b.bytes == THREADS * EACH);
}

// The descriptors of a channel and a context are readable just while an event waits.
#include "../rig.h"
#include <poll.h>
#include <pthread.h>

static int is_readable(int fd, int milliseconds) {
    return poll(&(struct pollfd){fd, POLLIN, 0}, 1, milliseconds) == 1;
}

static void* wait_for_ever(void* channel) {
    struct ibv_cq* cq;
    void* context;
    ibv_get_cq_event(channel, &cq, &context);
    return NULL;
}

int main(void) {
    struct end a, b;
    make_pair(&a, &b, 4, 4);
    pthread_t waiter;
    void* result;
    pthread_create(&waiter, NULL, wait_for_ever, a.channel);
    CHECK(!pthread_cancel(waiter) && !pthread_join(waiter, &result) && result == PTHREAD_CANCELED);

    struct ibv_cq* cq;
    CHECK(!fcntl(a.channel->fd, F_SETFL, O_NONBLOCK) &&
          !fcntl(b.context->async_fd, F_SETFL, O_NONBLOCK));
    CHECK(ibv_get_cq_event(a.channel, &cq, &result) == -1 && errno == EAGAIN);
    CHECK(!ibv_req_notify_cq(a.cq, 0) && !post(&a, IBV_WR_RDMA_WRITE, 8, IBV_SEND_SIGNALED, 0));
    CHECK(is_readable(a.channel->fd, -1) && !ibv_get_cq_event(a.channel, &cq, &result) &&
          cq == a.cq);
    ibv_ack_cq_events(cq, 1);
    CHECK(!is_readable(a.channel->fd, 0) && ibv_poll_cq(cq, 1, &(struct ibv_wc){0}) == 1);

    struct ibv_async_event event;
    CHECK(ibv_get_async_event(b.context, &event) == -1 && errno == EAGAIN);
    a.peer.rkey += 0x10000;
    CHECK(!ibv_req_notify_cq(a.cq, 0) && run(&a, IBV_WR_RDMA_WRITE, 8) == IBV_WC_REM_ACCESS_ERR);
    CHECK(is_readable(b.context->async_fd, -1) && !ibv_get_async_event(b.context, &event));
    CHECK(event.event_type == IBV_EVENT_QP_ACCESS_ERR && event.element.qp == b.qp);
    ibv_ack_async_event(&event);
    CHECK(!is_readable(b.context->async_fd, 0) && !ibv_destroy_qp(b.qp));

    // An event that was never fetched goes with its queue.
    CHECK(is_readable(a.channel->fd, -1) && !ibv_destroy_qp(a.qp) && !ibv_destroy_cq(a.cq));
    CHECK(!is_readable(a.channel->fd, 0));
}

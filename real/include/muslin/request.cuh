// How a send is posted, and how it is followed to its end.
#pragma once

#include "muslin/rc.cuh"

namespace muslin {

// Whether a send was accepted. It may still be in progress, and may yet fail.
[[nodiscard]] __device__ inline bool accepted(Status status) { return int(status) >= 0; }

namespace detail {

// Has the group's leader do `work`, once all have come, and gives them its status.
template <Level level, class Work>
__device__ inline Status lead(const Call& call, Work work) {
    if (level == Level::Grid) return call.refuse_grid();
    Group<level>::sync();
    const Status status = Group<level>::leads() ? work() : Status::Ok;
    return Status(int(Group<level>::share(u64(status))));
}

} // namespace detail

// Follows one send. Each thread of a group has its own, and they all get the same answers.
//
// A failed completion gives its status as UCX's rc_verbs maps it, and its cause is logged. Sends
// before it give Ok, and those after it Canceled.
class Request {
public:
    // It follows nothing yet. Asking it gives InvalidParam.
    __device__ explicit Request(Gpu gpu) : log_(gpu.log_) {}

    // Takes at most one completion, and says how far the send has come. It never rings the
    // doorbell. A final status is given again and again.
    template <Level level = Level::Thread>
    __device__ Status progress(Site site = {}) {
        return ask<level>({log_, "progress", site}, Question::Progress);
    }

    // As `progress`, but it takes no completion. An endpoint's `progress` does that.
    template <Level level = Level::Thread>
    __device__ Status check(Site site = {}) {
        return ask<level>({log_, "check", site}, Question::Check);
    }

    // Makes progress until the send has ended. That is for ever if its doorbell never rings.
    template <Level level = Level::Thread>
    __device__ Status wait(Site site = {}) {
        return ask<level>({log_, "wait", site}, Question::Wait);
    }

private:
    friend struct Endpoint;
    enum class Question { Progress, Check, Wait };

    template <Level level>
    __device__ Status ask(const detail::Call& call, Question question) {
        const Status status = detail::lead<level>(call, [&] { return answer(call, question); });
        if (level != Level::Grid && is_used_) status_ = status;
        return status;
    }

    __device__ Status answer(const detail::Call& call, Question question) const {
        if (!is_used_) {
            return call.refuse(Status::InvalidParam, "the request has not been given to a send");
        }
        if (status_ != Status::InProgress) return status_;
        for (;; pause()) {
            const Status status = queue_.progress(call, slots_, question != Question::Check);
            if (status != Status::InProgress || question != Question::Wait) return status;
        }
    }

    detail::Log log_;
    detail::Queue queue_{};
    detail::Slots slots_{};
    Status status_ = Status::Ok;
    bool is_used_ = false;
};

// The flags and the request of a send. On `ipc` the flags change nothing.
struct Post {
    bool rings_;
    Request* request_;

    // Rings the doorbell, for this send and all before it. It does not wait for any of them.
    __device__ static Post no_delay() { return {true, nullptr}; }

    // Leaves the send behind the doorbell, which rings once 128 slots wait there or the queue is
    // full. Progress does not ring it, so end with `no_delay` or the host's `flush`.
    __device__ static Post lazy() { return {false, nullptr}; }

    // Has `follower` follow the send, in place of any that it followed before.
    [[nodiscard]] __device__ Post request(Request& follower) const { return {rings_, &follower}; }
};

} // namespace muslin

// The endpoint level of the device API, which takes keys and addresses. See device.cuh for
// statuses.
#pragma once

#include "muslin/ipc.cuh"
#include "muslin/request.cuh"

namespace muslin {

struct Endpoint {
    Gpu gpu_;
    u64 tag_;
    detail::Queue queue_;

    // Makes one write. It gives InProgress on `rc`, Ok on `ipc`, or an error.
    template <Level level = Level::Thread>
    __device__ Status put_single(const Keys& keys, Put put, Post post, Site site = {}) const {
        return send<level>("put_single", site, {&keys, 1, Form::Puts, &put, 1, false, {}}, post);
    }

    // Adds to a counter. A peer that sees the sum may rely on this endpoint's earlier puts. It
    // gives InProgress on `rc`, Ok on `ipc`, or an error.
    template <Level level = Level::Thread>
    __device__ Status atomic_add(const Keys& keys, Add add, Post post, Site site = {}) const {
        const Increment addition{0, add.remote_address, add.value};
        const Batch batch{&keys, 1, Form::Puts, nullptr, 0, true, addition};
        return send<level>("atomic_add", site, batch, post);
    }

    // Makes each put with the keys at its position, and then adds with the last keys. A peer that
    // sees the counter move may rely on all the puts, and a value of 0 leaves it alone. It gives
    // InProgress on `rc`, Ok on `ipc`, or an error.
    template <Level level = Level::Thread>
    __device__ Status put_multi(const Keys* keys, u64 key_count, const Put* puts, u64 count,
                                Add add, Post post, Site site = {}) const {
        const Increment addition{count, add.remote_address, add.value};
        const Batch batch{keys, key_count, Form::Puts, puts, count, add.value != 0, addition, true};
        return send<level>("put_multi", site, batch, post);
    }

    // As `put_multi`, but each put and the addition come with the index of their keys. It gives
    // InProgress on `rc`, Ok on `ipc`, or an error.
    template <Level level = Level::Thread>
    __device__ Status put_multi_partial(const Keys* keys, u64 key_count, const IndexedPut* puts,
                                        u64 count, u64 counter_index, Add add, Post post,
                                        Site site = {}) const {
        const Increment addition{counter_index, add.remote_address, add.value};
        const Batch batch{keys,  key_count,      Form::IndexedPuts, puts,
                          count, add.value != 0, addition};
        return send<level>("put_multi_partial", site, batch, post);
    }

    // Takes at most one completion, which frees its slots. It never rings the doorbell. It gives Ok
    // if every send so far is complete, InProgress if not, or the status of the first that failed.
    template <Level level = Level::Thread>
    __device__ Status progress(Site site = {}) const {
        const detail::Call call{gpu_.log_, "progress", site};
        return detail::lead<level>(call, [&] {
            return is_ipc() ? Status::Ok : queue_.progress(call, queue_.all(), true);
        });
    }

private:
    friend struct MemoryList;
    using Batch = detail::Batch;
    using Form = Batch::Form;

    __device__ bool is_ipc() const { return queue_.state == nullptr; }

    // `list` is the stamp of the list that sends, if one does.
    template <Level level>
    __device__ Status send(const char* name, Site site, const Batch& batch, Post post,
                           detail::Stamp list = {}) const {
        const detail::Call call{gpu_.log_, name, site};
        detail::Slots slots{};
        const Status status = detail::lead<level>(call, [&] {
            // A call puts its arguments on the stack. With copies, only the leader pays for that.
            detail::Slots taken{};
            const Status verdict =
                Endpoint(*this).admit(detail::Call(call), Batch(batch), post, list, taken);
            slots = taken;
            return verdict;
        });
        if (status == Status::Ok) detail::run_ipc<level>(batch);
        if (Request* request = post.request_) {
            using Group = detail::Group<level>;
            request->queue_ = queue_;
            request->slots_ = {Group::share(slots.start), Group::share(slots.end)};
            request->status_ = status;
            request->is_used_ = true;
        }
        return status;
    }

    // The leader's part. Ok says that the group may copy.
    __device__ __noinline__ Status admit(const detail::Call& call, const Batch& batch, Post post,
                                         detail::Stamp list, detail::Slots& slots) const {
        if (list.word && !list.is_live()) {
            return call.refuse(Status::InvalidParam, "the list has been released");
        }
        if (const Status status = batch.check(call, tag_); status != Status::Ok) return status;
        if (is_ipc()) return detail::check_buffers(call, batch);
        for (;; pause()) {
            const Status status = queue_.submit(call, batch, post.rings_, post.request_, slots);
            if (status != Status::NoResource || !list.word) return status;
            // A failure shows in the next attempt.
            (void)queue_.progress(call, queue_.all(), true);
        }
    }
};

} // namespace muslin

// The list level of the device API, which takes indices and offsets. See device.cuh for statuses.
#pragma once

#include "muslin/endpoint.cuh"

namespace muslin {

// Elements that the host has made ready for one endpoint. If the queue is full, a send makes
// progress until there is room.
struct MemoryList {
    Endpoint endpoint_;
    const Keys* keys_;
    u64 count_;
    detail::Stamp stamp_;

    // How many elements it has, which is never 0.
    __device__ u64 count() const { return count_; }

    // Makes one write. It gives InProgress on `rc`, Ok on `ipc`, or an error.
    template <Level level = Level::Thread>
    __device__ Status put_single(Part part, Post post, Site site = {}) const {
        const Batch batch{keys_, count_, Form::Parts, &part, 1, false, {}};
        return endpoint_.send<level>("put_single", site, batch, post, stamp_);
    }

    // Adds to a counter. A peer that sees the sum may rely on this endpoint's earlier puts. It
    // gives InProgress on `rc`, Ok on `ipc`, or an error.
    template <Level level = Level::Thread>
    __device__ Status counter_inc(Increment increment, Post post, Site site = {}) const {
        const Batch batch{keys_, count_, Form::Parts, nullptr, 0, true, increment};
        return endpoint_.send<level>("counter_inc", site, batch, post, stamp_);
    }

    // Writes every element but the last whole, and then adds `value` at the start of the last. A
    // peer that sees the counter move may rely on all the data, and a value of 0 leaves it alone.
    // It gives InProgress on `rc`, Ok on `ipc`, or an error.
    template <Level level = Level::Thread>
    __device__ Status put_multi(u64 value, Post post, Site site = {}) const {
        const u64 last = count_ - 1;
        const Batch batch{keys_, count_, Form::Whole, nullptr, last, value != 0, {last, 0, value}};
        return endpoint_.send<level>("put_multi", site, batch, post, stamp_);
    }

    // Writes `parts`, and then adds to a counter, which may be in any element. A peer that sees the
    // counter move may rely on all the parts, and a value of 0 leaves it alone. It gives InProgress
    // on `rc`, Ok on `ipc`, or an error.
    template <Level level = Level::Thread>
    __device__ Status put_multi_partial(const Part* parts, u64 part_count, Increment increment,
                                        Post post, Site site = {}) const {
        const bool adds = increment.value != 0;
        const Batch batch{keys_, count_, Form::Parts, parts, part_count, adds, increment};
        return endpoint_.send<level>("put_multi_partial", site, batch, post, stamp_);
    }

private:
    using Batch = detail::Batch;
    using Form = Batch::Form;
};

} // namespace muslin

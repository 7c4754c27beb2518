// GPU memory, and the counters in it.
#pragma once

#include "muslin/log.cuh"

namespace muslin {

struct Buffer {
    Gpu gpu_;
    unsigned char* data_;
    u64 length_;

    __device__ unsigned char* data() const { return data_; }
    __device__ u64 length() const { return length_; }

    // Loads the counter at `offset`, with acquire ordering. The data that it counts may then be
    // read by this thread, and after a barrier by the others. A bad offset gives InvalidParam.
    __device__ Status counter_read(u64 offset, u64& value, Site site = {}) const {
        const Status status = check({gpu_.log_, "counter_read", site}, offset);
        if (status == Status::Ok) value = detail::load_acquire(counter(offset));
        return status;
    }

    // Stores the counter at `offset`, with release ordering. A bad offset gives InvalidParam.
    __device__ Status counter_write(u64 offset, u64 value, Site site = {}) const {
        const Status status = check({gpu_.log_, "counter_write", site}, offset);
        if (status == Status::Ok) detail::store_release(counter(offset), value);
        return status;
    }

private:
    __device__ u64* counter(u64 offset) const { return reinterpret_cast<u64*>(data_ + offset); }

    __device__ Status check(const detail::Call& call, u64 offset) const {
        if (offset > length_ || length_ - offset < 8) {
            return call.refuse(Status::InvalidParam, "8 bytes at offset {} do not fit in {} bytes",
                               offset, length_);
        }
        if (offset % 8 != 0) {
            return call.refuse(Status::InvalidParam,
                               "the word at offset {} is not aligned to 8 bytes", offset);
        }
        return Status::Ok;
    }
};

} // namespace muslin

// The writes and the addition of one send. All are checked before any is made.
#pragma once

#include "muslin/log.cuh"

namespace muslin {

// An element, made ready for one endpoint's own calls. It is plain data, and keeps nothing alive.
struct Keys {
    u64 endpoint_, address_, remote_address_, length_;
    // Where the transport finds the two ranges.
    u64 source_, target_;
    u32 local_key_, remote_key_;
    // Only `ipc` has these. On `rc` the NIC refuses the keys of a freed buffer.
    detail::Stamp local_stamp_, remote_stamp_;

    // The address of the element's first local byte, or 0 if it has no local range.
    __device__ u64 address() const { return address_; }
    // The address of the element's first byte at the peer.
    __device__ u64 remote_address() const { return remote_address_; }
    __device__ u64 length() const { return length_; }
};

// One write, by addresses. Both ranges must lie within the element of its keys.
struct Put {
    u64 address, remote_address, length;
};

// A put, with the index of its keys.
struct IndexedPut {
    u64 index;
    Put put;
};

// An addition to a peer's counter, which is an aligned u64. It wraps.
struct Add {
    u64 remote_address, value;
};

// One write within an element of a list.
struct Part {
    u64 index, local_offset, remote_offset, length;
};

// An addition to a counter within an element of a list. `{}` adds nothing.
struct Increment {
    u64 index, remote_offset, value;
};

namespace detail {

// It only points to the caller's arguments, so a send of any size needs no memory.
struct Batch {
    // What `writes` points to. `Whole` needs nothing: it writes each element from end to end.
    enum class Form { Whole, Parts, Puts, IndexedPuts };

    const Keys* keys;
    u64 key_count;
    Form form;
    const void* writes;
    u64 write_count;
    bool adds;
    // At endpoint level its offset is an address.
    Increment addition;
    // Whether there must be one more of the keys than of the writes.
    bool pairs_keys = false;

    __device__ u64 steps() const { return write_count + adds; }

    // An address before its element wraps to an offset that is too large.
    __device__ Part write(u64 i) const {
        if (form == Form::Whole) return {i, 0, 0, keys[i].length_};
        if (form == Form::Parts) return static_cast<const Part*>(writes)[i];
        const auto [index, put] = form == Form::Puts
                                      ? IndexedPut{i, static_cast<const Put*>(writes)[i]}
                                      : static_cast<const IndexedPut*>(writes)[i];
        if (index >= key_count) return {index, 0, 0, 0};
        return {index, put.address - keys[index].address_,
                put.remote_address - keys[index].remote_address_, put.length};
    }

    __device__ u64 counter_offset() const {
        const bool is_address = form == Form::Puts || form == Form::IndexedPuts;
        return addition.remote_offset - (is_address ? keys[addition.index].remote_address_ : 0);
    }

    // Gives the first refusal, in the order of `muslin_protocols::gpu`.
    __device__ Status check(const Call& call, u64 endpoint) const {
        const Status bad = Status::InvalidParam;
        if (pairs_keys && key_count != write_count + 1) {
            return call.refuse(bad, "{} keys were given for {} puts and a counter", key_count,
                               write_count);
        }
        for (u64 i = 0; i < write_count; i++) {
            const auto [index, from, to, length] = write(i);
            if (!has(call, endpoint, index)) return bad;
            if (keys[index].address_ == 0) {
                return call.refuse(bad, "element {} has no local buffer", index);
            }
            if (!fits(call, index, "local", from, length)) return bad;
            if (!fits(call, index, "remote", to, length)) return bad;
        }
        if (!adds) return Status::Ok;
        const u64 index = addition.index;
        if (!has(call, endpoint, index)) return bad;
        if (!fits(call, index, "remote", counter_offset(), 8)) return bad;
        if ((keys[index].target_ + counter_offset()) % 8 != 0) {
            return call.refuse(bad, "the counter at offset {} of element {} is not aligned to 8",
                               counter_offset(), index);
        }
        return Status::Ok;
    }

private:
    __device__ bool has(const Call& call, u64 endpoint, u64 index) const {
        if (index >= key_count) {
            (void)call.refuse(Status::InvalidParam, "index {} is not among the {} elements", index,
                              key_count);
            return false;
        }
        if (keys[index].endpoint_ == endpoint) return true;
        (void)call.refuse(Status::InvalidParam, "element {} was made for another endpoint", index);
        return false;
    }

    __device__ bool fits(const Call& call, u64 index, const char* side, u64 offset,
                         u64 length) const {
        const u64 size = keys[index].length_;
        if (offset <= size && length <= size - offset) return true;
        (void)call.refuse(Status::InvalidParam,
                          "{} bytes at {} offset {} do not fit in the {} of element {}", length,
                          side, static_cast<long long>(offset), size, index);
        return false;
    }
};

} // namespace detail
} // namespace muslin

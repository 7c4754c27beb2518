// The `ipc` transport: the calling threads copy into the peer's memory.
#pragma once

#include "muslin/batch.cuh"

namespace muslin {
namespace detail {

struct alignas(16) Wide {
    u64 low, high;
};

// Neighbouring threads move neighbouring units, and each has several loads under way at once.
template <Level level, class Unit>
__device__ inline void copy_units(u64 target, u64 source, u64 count) {
    constexpr u32 UNROLL = 4;
    Unit* to = reinterpret_cast<Unit*>(target);
    const Unit* from = reinterpret_cast<const Unit*>(source);
    const u64 stride = Group<level>::size();
    u64 next = Group<level>::rank();
    for (; next + (UNROLL - 1) * stride < count; next += UNROLL * stride) {
        Unit units[UNROLL];
        for (u32 i = 0; i < UNROLL; i++) units[i] = from[next + i * stride];
        for (u32 i = 0; i < UNROLL; i++) to[next + i * stride] = units[i];
    }
    for (; next < count; next += stride) to[next] = from[next];
}

// Bytes up to the first whole unit, then units, then the bytes that are left.
template <Level level, class Unit>
__device__ inline void copy_as(u64 target, u64 source, u64 length) {
    const u64 gap = (0 - target) % sizeof(Unit);
    const u64 head = gap < length ? gap : length;
    const u64 count = (length - head) / sizeof(Unit);
    const u64 done = head + count * sizeof(Unit);
    if (head > 0) copy_units<level, unsigned char>(target, source, head);
    if (count > 0) copy_units<level, Unit>(target + head, source + head, count);
    if (done < length)
        copy_units<level, unsigned char>(target + done, source + done, length - done);
}

// Takes the widest unit to which both sides can be aligned at once.
template <Level level>
__device__ __noinline__ void copy(u64 target, u64 source, u64 length) {
    const u64 skew = target ^ source;
    if (skew % 16 == 0) return copy_as<level, Wide>(target, source, length);
    if (skew % 8 == 0) return copy_as<level, u64>(target, source, length);
    if (skew % 4 == 0) return copy_as<level, u32>(target, source, length);
    if (skew % 2 == 0) return copy_as<level, unsigned short>(target, source, length);
    copy_as<level, unsigned char>(target, source, length);
}

__device__ inline Status check_buffers(const Call& call, const Batch& batch) {
    bool are_live = !batch.adds || batch.keys[batch.addition.index].remote_stamp_.is_live();
    for (u64 i = 0; are_live && i < batch.write_count; i++) {
        const Part part = batch.write(i);
        const Keys& keys = batch.keys[part.index];
        are_live =
            part.length == 0 || (keys.local_stamp_.is_live() && keys.remote_stamp_.is_live());
    }
    return are_live ? Status::Ok : call.refuse(Status::InvalidAddr, "a buffer has been freed");
}

// The barrier after each write lets a later one overwrite it, and makes all threads' stores part of
// what the leader's fence puts before the counter.
template <Level level>
__device__ inline void run_ipc(const Batch& batch) {
    for (u64 i = 0; i < batch.write_count; i++) {
        const auto [index, from, to, length] = batch.write(i);
        copy<level>(batch.keys[index].target_ + to, batch.keys[index].source_ + from, length);
        Group<level>::sync();
    }
    if (Group<level>::leads()) {
        fence();
        if (batch.adds) {
            const u64 counter = batch.keys[batch.addition.index].target_ + batch.counter_offset();
            add_release(reinterpret_cast<u64*>(counter), batch.addition.value);
        }
    }
    Group<level>::sync();
}

} // namespace detail
} // namespace muslin

// The `rc` transport: numbered slots, which go through a ring in pinned memory to a CPU proxy.
//
// Each word of the ring has one writer, so no atomic crosses PCIe. The host's half is
// `src/cuda/ring/requests.rs`, and the loom model beside it follows this file.
#pragma once

#include "muslin/batch.cuh"

namespace muslin {
namespace detail {

struct Slot {
    enum : u32 { ADDS = 1, SIGNALED = 2 };

    // An addition has its value here.
    u64 source;
    u64 target;
    u32 local_key, remote_key;
    u32 length, flags;
};

// The slots follow it, and then one more of completions than of slots.
struct Ring {
    // The kernel stores these.
    alignas(128) u64 written;
    u64 rung, taken;
    // The host stores the rest. A flush rings the doorbell and takes completions, as a kernel does.
    alignas(128) u64 produced;
    u64 flush_rung, flush_taken;
    u64 failed_slot, failed_status;
    alignas(128) char cause[MESSAGE_MAX];
};

// In device memory. Slots are completed, then rung, then held, in the order of their numbers.
struct QueueState {
    u64 length_max;
    u64 lock, rung, failed_slot;
    // These are also read without the lock.
    u64 reserved, completed, taken, failed_status;
};

struct Slots {
    u64 start, end;
};

struct Queue {
    // Null on `ipc`.
    QueueState* state;
    Ring* ring;
    u64 size;
    Stamp stamp;

    __device__ __noinline__ Status submit(const Call& call, const Batch& batch, bool rings,
                                          bool is_awaited, Slots& taken) const {
        if (!stamp.is_live()) return dropped(call);
        if (const Status status = check_limits(call, batch); status != Status::Ok) return status;
        const Lock lock(&state->lock);
        follow_flush();
        if (state->failed_status != 0) {
            return call.refuse(Status(int(state->failed_status)), "the endpoint has failed");
        }
        // A send with nothing to do takes an empty slot, so that it completes like any other.
        const u64 count = batch.steps() > 0 ? batch.steps() : 1;
        taken = {state->reserved, state->reserved + count};
        if (taken.end - state->completed > size) {
            // Slots behind the doorbell would never be freed.
            if (state->rung < state->reserved) ring_doorbell();
            return Status::NoResource;
        }
        rings = rings || taken.end - state->rung >= HELD_MAX;
        for (u64 i = 0; i < count; i++) {
            Slot slot = slot_for(batch, i);
            if (i + 1 == count && (rings || is_awaited)) slot.flags |= Slot::SIGNALED;
            slots()[(taken.start + i) % size] = slot;
        }
        store_release(&state->reserved, taken.end);
        store_release(&ring->written, taken.end);
        if (rings) ring_doorbell();
        return Status::InProgress;
    }

    __device__ Slots all() const { return {0, load_acquire(&state->reserved)}; }

    // Says how far `awaited` have come. Unless they have ended, it may take one completion.
    __device__ __noinline__ Status progress(const Call& call, Slots awaited, bool may_take) const {
        if (!stamp.is_live()) return dropped(call);
        if (const Status status = outcome(awaited); status != Status::InProgress) return status;
        // Threads that only wait must not keep the lock from those that send.
        const u64 news = load_acquire(may_take ? &ring->produced : &ring->flush_taken);
        if (news > load_acquire(&state->taken)) {
            const Lock lock(&state->lock);
            follow_flush();
            if (may_take && news > state->taken && outcome(awaited) == Status::InProgress) {
                take_completion();
                if (state->failed_status != 0) {
                    const Call send{call.log, "a send", call.site};
                    (void)send.refuse(Status(int(state->failed_status)), "{}", ring->cause);
                }
            }
        }
        return outcome(awaited);
    }

private:
    // As a completion, it says that the ring has the failure. As a failed slot, it is the NIC.
    static constexpr u64 NONE = ~u64(0);

    __device__ Slot* slots() const { return reinterpret_cast<Slot*>(ring + 1); }

    __device__ static Status dropped(const Call& call) {
        return call.refuse(Status::Canceled, "the endpoint has been dropped");
    }

    __device__ Status check_limits(const Call& call, const Batch& batch) const {
        if (batch.steps() > size) {
            return call.refuse(Status::ExceedsLimit, "it needs {} slots, and the endpoint has {}",
                               batch.steps(), size);
        }
        for (u64 i = 0; i < batch.write_count; i++) {
            if (const u64 length = batch.write(i).length; length > state->length_max) {
                return call.refuse(Status::ExceedsLimit,
                                   "{} bytes are more than the {} of one write", length,
                                   state->length_max);
            }
        }
        return Status::Ok;
    }

    __device__ static Slot slot_for(const Batch& batch, u64 i) {
        if (i < batch.write_count) {
            const auto [index, from, to, length] = batch.write(i);
            const Keys& keys = batch.keys[index];
            return {keys.source_ + from, keys.target_ + to, keys.local_key_,
                    keys.remote_key_,    u32(length),       0};
        }
        if (!batch.adds) return {};
        const Keys& keys = batch.keys[batch.addition.index];
        const u64 counter = keys.target_ + batch.counter_offset();
        return {batch.addition.value, counter, 0, keys.remote_key_, 0, Slot::ADDS};
    }

    // The status is read first, because `completed` is final before it is stored.
    __device__ Status outcome(Slots awaited) const {
        const u64 failed_status = load_acquire(&state->failed_status);
        if (awaited.end <= load_acquire(&state->completed)) return Status::Ok;
        if (failed_status == 0) return Status::InProgress;
        return state->failed_slot < awaited.start ? Status::Canceled : Status(int(failed_status));
    }

    // The rest needs the lock.

    __device__ void ring_doorbell() const {
        state->rung = state->reserved;
        store_release(&ring->rung, state->rung);
    }

    __device__ void follow_flush() const {
        for (const u64 taken = load_acquire(&ring->flush_taken); state->taken < taken;) {
            take_completion();
        }
        if (const u64 rung = load_acquire(&ring->flush_rung); rung > state->rung)
            state->rung = rung;
    }

    __device__ void take_completion() const {
        const u64* completions = reinterpret_cast<const u64*>(slots() + size);
        const u64 completed = completions[state->taken % (size + 1)];
        if (completed != NONE) {
            store_release(&state->completed, completed);
        } else {
            state->failed_slot = ring->failed_slot;
            if (state->failed_slot != NONE) store_release(&state->completed, state->failed_slot);
            store_release(&state->failed_status, ring->failed_status);
        }
        store_release(&state->taken, state->taken + 1);
        store_release(&ring->taken, state->taken);
    }
};

} // namespace detail
} // namespace muslin

// The threads that make a call together, and how others are kept out.
#pragma once

#include "muslin/machine.cuh"

namespace muslin {

// A warp is 32 threads, or what is left of them at the end of a block. The grid is refused.
enum class Level { Thread, Warp, Block, Grid };

// One lap of a wait.
__device__ inline void pause() { __nanosleep(200); }

namespace detail {

__device__ inline u32 thread_index() {
    return threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z);
}

__device__ inline u32 block_size() { return blockDim.x * blockDim.y * blockDim.z; }

// Its first thread leads: it does what is done once for all.
template <Level level>
struct Group {
    __device__ static u32 rank() {
        if (level == Level::Warp) return thread_index() % 32;
        return level == Level::Block ? thread_index() : 0;
    }

    __device__ static u32 size() {
        if (level != Level::Warp) return level == Level::Block ? block_size() : 1;
        const u32 left = block_size() - (thread_index() - rank());
        return left < 32 ? left : 32;
    }

    __device__ static bool leads() { return rank() == 0; }

    // A barrier, which also orders the group's memory accesses.
    __device__ static void sync() {
        if (level == Level::Warp) __syncwarp(lanes());
        if (level == Level::Block) __syncthreads();
    }

    // Gives the leader's `value` to all, with what the leader has seen of memory.
    __device__ static u64 share(u64 value) {
        if (level == Level::Block && leads()) block_word() = value;
        sync();
        if (level == Level::Warp) value = __shfl_sync(lanes(), value, 0);
        if (level == Level::Block) {
            value = block_word();
            sync();
        }
        return value;
    }

private:
    __device__ static u32 lanes() { return ~0u >> (32 - size()); }
};

class Lock {
public:
    __device__ explicit Lock(u64* word) : word_(word) {
        while (!try_lock(word_)) pause();
    }
    __device__ ~Lock() { unlock(word_); }
    Lock(const Lock&) = delete;
    Lock& operator=(const Lock&) = delete;

private:
    u64* word_;
};

// Tells whether the host still has an allocation. The word stays readable after it is freed.
struct Stamp {
    const u64* word;
    u64 value;

    __device__ bool is_live() const { return load_acquire(word) == value; }
};

} // namespace detail
} // namespace muslin

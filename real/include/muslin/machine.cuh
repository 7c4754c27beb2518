// All that the other headers need of a GPU. A build for the CPU defines the guard, and its own.
#ifndef MUSLIN_MACHINE_CUH
#define MUSLIN_MACHINE_CUH

#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ < 700
#error "muslin needs compute capability 7.0, for scoped atomics and locks within a warp"
#endif

namespace muslin {

using u32 = unsigned int;
using u64 = unsigned long long;

namespace detail {

// These order memory for the whole system: the CPU, the NIC and other GPUs.

__device__ inline u64 load_acquire(const u64* word) {
    u64 value;
    asm volatile("ld.acquire.sys.u64 %0, [%1];" : "=l"(value) : "l"(word) : "memory");
    return value;
}

__device__ inline void store_release(u64* word, u64 value) {
    asm volatile("st.release.sys.u64 [%0], %1;" : : "l"(word), "l"(value) : "memory");
}

// Only for device memory: PCIe need not carry atomics to the host's.
__device__ inline void add_release(u64* word, u64 value) {
    asm volatile("red.release.sys.add.u64 [%0], %1;" : : "l"(word), "l"(value) : "memory");
}

__device__ inline void fence() { asm volatile("fence.acq_rel.sys;" : : : "memory"); }

// A lock is in device memory, and only this GPU takes it.

__device__ inline bool try_lock(u64* word) {
    u64 was;
    asm volatile("atom.acquire.gpu.exch.b64 %0, [%1], 1;" : "=l"(was) : "l"(word) : "memory");
    return was == 0;
}

__device__ inline void unlock(u64* word) {
    asm volatile("st.release.gpu.u64 [%0], 0;" : : "l"(word) : "memory");
}

// One word for each block.
__device__ inline u64& block_word() {
    __shared__ u64 word;
    return word;
}

} // namespace detail
} // namespace muslin

#endif

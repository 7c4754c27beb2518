// Each block puts its own `share` of the first element's `length` bytes, and counts it in the
// second.
#include "muslin/device.cuh"

extern "C" __global__ void __launch_bounds__(1024)
    put_shares(muslin::MemoryList list, muslin::u64 length, muslin::u64 share) {
    using namespace muslin;
    const u64 offset = blockIdx.x * share;
    const Part part{0, offset, offset, length - offset < share ? length - offset : share};
    // A refusal is logged, and the target then misses its count.
    (void)list.put_multi_partial<Level::Block>(&part, 1, {1, 0, 1}, Post::no_delay());
}

#include "muslin/device.cuh"
using namespace muslin;

extern "C" __global__ void put(MemoryList list, u64 from, u64 to, u64 length) {
    (void)list.put_single<Level::Warp>({0, from, to, length}, Post::no_delay());
}

extern "C" __global__ void put_with_keys(Endpoint endpoint, Keys keys) {
    (void)endpoint.put_single(keys, {keys.address(), keys.remote_address(), 8}, Post::no_delay());
}

extern "C" __global__ void chatter(Gpu gpu, u32 lines) {
    for (u32 i = 0; i < lines; i++) gpu.log(LogLevel::Warn, "line {}", i);
}

extern "C" __global__ void format(Gpu gpu) {
    gpu.log(LogLevel::Warn, "{} {} {} {} {}", -9223372036854775807 - 1, 0, "{}", Status(7));
    char endless[1000] = {};
    for (u32 i = 0; i < 999; i++) endless[i] = 'x';
    gpu.log(LogLevel::Warn, "{}", endless);
}

extern "C" __global__ void await_counter(Buffer buffer) {
    for (u64 count = 0; buffer.counter_read(0, count) == Status::Ok && count == 0;) pause();
}

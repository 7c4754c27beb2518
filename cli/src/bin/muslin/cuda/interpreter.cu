// Interprets the programs of the `gpu` conformance cases. It mirrors
// conformance/src/gpu/program.rs, whose constants come before this text.
#include "muslin/device.cuh"

namespace interpreter {

using namespace muslin;
using i64 = long long;

enum class Op : u32 {
    ListPutSingle,
    ListCounterInc,
    ListPutMulti,
    ListPutMultiPartial,
    PutSingle,
    AtomicAdd,
    PutMulti,
    PutMultiPartial,
    Progress,
    RequestProgress,
    RequestCheck,
    RequestWait,
    CounterRead,
    CounterWrite,
    CounterAwait,
    SyncThreads,
    SyncWarp,
    Log,
    LogStatus,
    Fill,
    Compare,
};

struct Instruction {
    Op op;
    Level level;
    u32 flags, request, first, end, object, repeat, spans, span_count, keys, key_count;
    u64 counter_index, counter_at, value, stride, step, counter_stride;
};

struct Span {
    u64 index, local, remote, length;
};

struct Tables {
    const Instruction* instructions;
    const Span* spans;
    const Keys* keys;
    const MemoryList* lists;
    const Endpoint* endpoints;
    const Buffer* buffers;
};

constexpr u32 SPANS_MAX = 16;
// No GPU's clock is much faster, and a slower one only waits longer.
constexpr i64 CYCLES_A_NANOSECOND = 2;

__device__ unsigned char pattern_byte(u64 position) {
    const u32 spread = u32(position) * 0x9e3779b9u;
    return (spread ^ spread >> 15) * 0x85ebca6bu >> 24 | 1;
}

// One thread at one instruction, in one round.
struct Step {
    Gpu gpu;
    const Tables& tables;
    Request* requests;
    const Instruction& it;
    u64 shift, counter;

    __device__ i64 run() const {
        if (it.op >= Op::CounterRead) return act_alone();
        if (it.level == Level::Thread) return i64(call<Level::Thread>());
        if (it.level == Level::Warp) return i64(call<Level::Warp>());
        if (it.level == Level::Block) return i64(call<Level::Block>());
        return i64(call<Level::Grid>());
    }

    __device__ Span span(u32 i) const {
        const auto [index, local, remote, length] = tables.spans[it.spans + i];
        return {index, local + shift, remote + shift, length};
    }

    __device__ Post post() const {
        const Post plain = it.flags & NO_DELAY ? Post::no_delay() : Post::lazy();
        return it.request == NO_REQUEST ? plain : plain.request(requests[it.request]);
    }

    template <Level level>
    __device__ __noinline__ Status call() const {
        if (it.op <= Op::ListPutMultiPartial) return send<level>(tables.lists[it.object]);
        if (it.op <= Op::PutMultiPartial) return send<level>(tables.endpoints[it.object]);
        if (it.op == Op::Progress) return tables.endpoints[it.object].progress<level>();
        Request& request = requests[it.request];
        if (it.op == Op::RequestProgress) return request.progress<level>();
        return it.op == Op::RequestCheck ? request.check<level>() : request.wait<level>();
    }

    template <Level level>
    __device__ Status send(const MemoryList& list) const {
        Part parts[SPANS_MAX] = {};
        for (u32 i = 0; i < it.span_count; i++) {
            const auto [index, local, remote, length] = span(i);
            parts[i] = {index, local, remote, length};
        }
        const Increment increment{it.counter_index, counter, it.value};
        if (it.op == Op::ListPutSingle) return list.put_single<level>(parts[0], post());
        if (it.op == Op::ListCounterInc) return list.counter_inc<level>(increment, post());
        if (it.op == Op::ListPutMulti) return list.put_multi<level>(it.value, post());
        return list.put_multi_partial<level>(parts, it.span_count, increment, post());
    }

    template <Level level>
    __device__ Status send(const Endpoint& endpoint) const {
        Put puts[SPANS_MAX] = {};
        IndexedPut indexed[SPANS_MAX] = {};
        for (u32 i = 0; i < it.span_count; i++) {
            const auto [index, local, remote, length] = span(i);
            puts[i] = {local, remote, length};
            indexed[i] = {index, puts[i]};
        }
        const Keys* keys = tables.keys + it.keys;
        const Add add{counter, it.value};
        if (it.op == Op::PutSingle) return endpoint.put_single<level>(*keys, puts[0], post());
        if (it.op == Op::AtomicAdd) return endpoint.atomic_add<level>(*keys, add, post());
        if (it.op == Op::PutMulti) {
            return endpoint.put_multi<level>(keys, it.key_count, puts, it.span_count, add, post());
        }
        return endpoint.put_multi_partial<level>(keys, it.key_count, indexed, it.span_count,
                                                 it.counter_index, add, post());
    }

    __device__ i64 act_alone() const {
        const LogLevel level = it.flags & AT_DEBUG ? LogLevel::Debug : LogLevel::Error;
        const u32 left_in_block = blockDim.x - threadIdx.x / 32 * 32;
        if (it.op == Op::SyncThreads) {
            __syncthreads();
        } else if (it.op == Op::SyncWarp) {
            __syncwarp(left_in_block < 32 ? (1u << left_in_block) - 1 : ~0u);
        } else if (it.op == Op::Log) {
            gpu.log(level, "note {}", it.value);
        } else if (it.op == Op::LogStatus) {
            gpu.log(level, "{}", Status(int(it.value)));
        } else {
            return act_on(tables.buffers[it.object]);
        }
        return i64(Status::Ok);
    }

    __device__ i64 act_on(const Buffer& buffer) const {
        if (it.op == Op::CounterWrite) return i64(buffer.counter_write(counter, it.value));
        if (it.op == Op::Fill || it.op == Op::Compare) return touch(buffer, span(0));
        for (const i64 start = clock64();; pause()) {
            u64 value = 0;
            const Status status = buffer.counter_read(counter, value);
            if (status != Status::Ok) return i64(status);
            if (it.op == Op::CounterRead) return i64(value);
            if (value >= it.value) return i64(Status::Ok);
            if (clock64() - start > WAIT_MAX_NS * CYCLES_A_NANOSECOND) return i64(Status::TimedOut);
        }
    }

    __device__ i64 touch(const Buffer& buffer, Span span) const {
        if (span.local > buffer.length() || span.length > buffer.length() - span.local) {
            return i64(Status::OutOfRange);
        }
        i64 differences = 0;
        for (u64 i = 0; i < span.length; i++) {
            unsigned char& byte = buffer.data()[span.local + i];
            const unsigned char expected = pattern_byte(it.value + span.remote + i);
            if (it.op == Op::Fill) byte = expected;
            if (it.op == Op::Compare) differences += byte != expected;
        }
        return differences;
    }
};

__device__ i64 follow(Gpu gpu, const Tables& tables, Request* requests, const Instruction& it) {
    const u32 id = blockIdx.x * blockDim.x + threadIdx.x;
    const u32 warp = blockIdx.x * ((blockDim.x + 31) / 32) + threadIdx.x / 32;
    const u64 group = it.level == Level::Thread ? id : it.level == Level::Warp ? warp : blockIdx.x;
    i64 result = NOT_RUN;
    for (u32 round = 0; it.first <= id && id < it.end && round < it.repeat; round++) {
        const u64 shift = group * it.stride + round * it.step;
        const Step step{gpu, tables, requests,
                        it,  shift,  it.counter_at + group * it.counter_stride};
        for (u32 lap = 1; lap <= LAPS_MAX; lap++) {
            result = step.run();
            if (!(it.flags & UNTIL_DONE) || result != i64(Status::InProgress)) break;
            if (lap > QUICK_LAPS) __nanosleep(NAP_NS);
        }
        if (result < 0) break;
    }
    return result;
}

} // namespace interpreter

// The bound keeps it within the registers that the largest block can have.
extern "C" __global__ void __launch_bounds__(1024)
    interpret(muslin::Gpu gpu, interpreter::Tables tables, muslin::u64 count, long long* results) {
    const muslin::Request unused(gpu);
    muslin::Request requests[] = {unused, unused, unused, unused, unused, unused, unused, unused};
    static_assert(sizeof requests / sizeof unused == REQUESTS);
    results += (blockIdx.x * blockDim.x + threadIdx.x) * count;
    for (muslin::u64 i = 0; i < count; i++) {
        results[i] = interpreter::follow(gpu, tables, requests, tables.instructions[i]);
    }
}

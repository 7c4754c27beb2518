// Stands in for libcuda on a machine with no GPU, with the calls that muslin makes.
//
// It keeps the rules of cuda.h that a caller could break: a context must be current, new memory is
// not zeroed, a process cannot open its own IPC handle, and loading waits for every kernel.

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <functional>
#include <future>
#include <map>
#include <mutex>
#include <string>

#include <dlfcn.h>
#include <elf.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

namespace {

enum Result {
    SUCCESS = 0,
    INVALID_VALUE = 1,
    OUT_OF_MEMORY = 2,
    NO_DEVICE = 100,
    INVALID_IMAGE = 200,
    INVALID_CONTEXT = 201,
    NOT_FOUND = 500,
    NOT_READY = 600,
    NOT_SUPPORTED = 801,
};

enum Attribute { COMPUTE_CAPABILITY_MAJOR = 75, GPU_DIRECT_RDMA_WRITES_ORDERING = 118 };

// Device memory is a file, so that another process can map it.
struct Allocation {
    size_t size;
    pid_t owner;
    int file;
};

union IpcHandle {
    Allocation allocation;
    char bytes[64];
};

// The end of its last kernel.
using Stream = std::shared_future<void>;
using Entry = void(unsigned, unsigned, void**, std::function<void()>*);

std::mutex mutex;
// Never destroyed: threads may still call while the process exits.
auto& allocations = *new std::map<char*, Allocation>;
auto& streams = *new std::deque<Stream>;
thread_local int contexts_pushed = 0;

#define NEEDS_CONTEXT                                                                              \
    if (contexts_pushed == 0) return INVALID_CONTEXT

Stream last_of(const Stream* stream) {
    const std::lock_guard lock(mutex);
    return *stream;
}

void wait_for(const Stream& last) {
    if (last.valid()) last.wait();
}

Result map(char** pointer, int file, Allocation allocation) {
    void* start = mmap(nullptr, allocation.size, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    if (start == MAP_FAILED) return OUT_OF_MEMORY;
    const std::lock_guard lock(mutex);
    allocations[*pointer = static_cast<char*>(start)] = allocation;
    return SUCCESS;
}

// The device allocation that holds a range, or null.
const std::pair<char* const, Allocation>* find(char* pointer, size_t length) {
    const std::lock_guard lock(mutex);
    auto after = allocations.upper_bound(pointer);
    if (after == allocations.begin()) return nullptr;
    const auto& found = *--after;
    return pointer + length <= found.first + found.second.size ? &found : nullptr;
}

Result copy(char* to, char* from, size_t length, Stream* stream, bool is_on_device) {
    NEEDS_CONTEXT;
    if (!is_on_device) return INVALID_VALUE;
    wait_for(last_of(stream));
    std::memcpy(to, from, length);
    return SUCCESS;
}

std::string path_of(pid_t process, int file) {
    return "/proc/" + std::to_string(process) + "/fd/" + std::to_string(file);
}

} // namespace

extern "C" {

Result cuInit(unsigned) {
    const char* visible = std::getenv("CUDA_VISIBLE_DEVICES");
    return visible && !*visible ? NO_DEVICE : SUCCESS;
}

Result cuDriverGetVersion(int* version) { return *version = 12000, SUCCESS; }
Result cuDeviceGetCount(int* count) { return *count = 1, SUCCESS; }
Result cuDeviceGet(int* device, int ordinal) { return *device = ordinal, SUCCESS; }

Result cuDeviceGetName(char* name, int size, int) {
    std::snprintf(name, size, "CPU stand-in, not a GPU");
    return SUCCESS;
}

// It claims to order a NIC's writes, so that a real NIC registers its "device" memory.
Result cuDeviceGetAttribute(int* value, int attribute, int) {
    *value = attribute == COMPUTE_CAPABILITY_MAJOR          ? 9
             : attribute == GPU_DIRECT_RDMA_WRITES_ORDERING ? 100
                                                            : 0;
    return SUCCESS;
}

Result cuDevicePrimaryCtxRetain(void** context, int) { return *context = &mutex, SUCCESS; }

Result cuCtxPushCurrent_v2(void* context) {
    return context == &mutex ? (contexts_pushed++, SUCCESS) : INVALID_CONTEXT;
}

Result cuCtxPopCurrent_v2(void**) {
    NEEDS_CONTEXT;
    return contexts_pushed--, SUCCESS;
}

Result cuMemAlloc_v2(char** pointer, size_t size) {
    NEEDS_CONTEXT;
    if (size > size_t(1) << 32) return OUT_OF_MEMORY;
    const int file = memfd_create("device memory", MFD_CLOEXEC);
    if (ftruncate(file, size) != 0 || map(pointer, file, {size, getpid(), file}))
        return OUT_OF_MEMORY;
    std::memset(*pointer, 0xa5, size);
    return SUCCESS;
}

Result cuMemHostAlloc(void** pointer, size_t size, unsigned) {
    NEEDS_CONTEXT;
    if (size > size_t(1) << 32 || posix_memalign(pointer, getpagesize(), size))
        return OUT_OF_MEMORY;
    std::memset(*pointer, 0xa5, size);
    return SUCCESS;
}

Result cuMemGetAddressRange_v2(char** start, size_t* size, char* pointer) {
    NEEDS_CONTEXT;
    const auto* found = find(pointer, 1);
    return found ? (*start = found->first, *size = found->second.size, SUCCESS) : NOT_FOUND;
}

Result cuMemGetHandleForAddressRange(void*, char*, size_t, int, unsigned long long) {
    return NOT_SUPPORTED;
}

Result cuIpcGetMemHandle(IpcHandle* handle, char* pointer) {
    NEEDS_CONTEXT;
    const auto* found = find(pointer, 1);
    if (!found || found->first != pointer) return INVALID_VALUE;
    return handle->allocation = found->second, SUCCESS;
}

Result cuIpcOpenMemHandle_v2(char** pointer, IpcHandle handle, unsigned flags) {
    NEEDS_CONTEXT;
    const Allocation& allocation = handle.allocation;
    if (allocation.owner == getpid()) return INVALID_CONTEXT;
    const int file = open(path_of(allocation.owner, allocation.file).c_str(), O_RDWR | O_CLOEXEC);
    return file < 0 || flags != 1 ? INVALID_VALUE : map(pointer, file, allocation);
}

Result cuMemsetD8Async(char* to, unsigned char value, size_t length, Stream* stream) {
    NEEDS_CONTEXT;
    if (!find(to, length)) return INVALID_VALUE;
    wait_for(last_of(stream));
    std::memset(to, value, length);
    return SUCCESS;
}

Result cuMemcpyHtoDAsync_v2(char* to, char* from, size_t length, Stream* stream) {
    return copy(to, from, length, stream, find(to, length));
}

Result cuMemcpyDtoHAsync_v2(char* to, char* from, size_t length, Stream* stream) {
    return copy(to, from, length, stream, find(from, length));
}

Result cuMemcpyAsync(char* to, char* from, size_t length, Stream* stream) {
    return copy(to, from, length, stream, find(to, length) && find(from, length));
}

Result cuStreamCreate(Stream** stream, unsigned) {
    NEEDS_CONTEXT;
    const std::lock_guard lock(mutex);
    return *stream = &streams.emplace_back(), SUCCESS;
}

Result cuStreamQuery(Stream* stream) {
    NEEDS_CONTEXT;
    const Stream last = last_of(stream);
    const auto no_time = std::chrono::seconds(0);
    return last.valid() && last.wait_for(no_time) != std::future_status::ready ? NOT_READY
                                                                               : SUCCESS;
}

Result cuStreamSynchronize(Stream* stream) {
    NEEDS_CONTEXT;
    return wait_for(last_of(stream)), SUCCESS;
}

Result cuModuleLoadData(void** module, const char* image) {
    NEEDS_CONTEXT;
    if (std::strncmp(image, ELFMAG, SELFMAG) != 0) return INVALID_IMAGE;
    std::unique_lock lock(mutex);
    const std::deque<Stream> all = streams;
    lock.unlock();
    for (const Stream& last : all) wait_for(last);

    Elf64_Ehdr header;
    std::memcpy(&header, image, sizeof header);
    const ssize_t size = header.e_shoff + header.e_shnum * header.e_shentsize;
    const int file = memfd_create("module", MFD_CLOEXEC);
    if (write(file, image, size) != size) return OUT_OF_MEMORY;
    *module = dlopen(path_of(getpid(), file).c_str(), RTLD_NOW);
    return *module ? SUCCESS : INVALID_IMAGE;
}

Result cuModuleGetFunction(void** function, void* module, const char* name) {
    NEEDS_CONTEXT;
    *function = dlsym(module, (std::string("stand_in_") + name).c_str());
    return *function ? SUCCESS : NOT_FOUND;
}

Result cuLaunchKernel(Entry* entry, unsigned blocks, unsigned, unsigned, unsigned size, unsigned,
                      unsigned, unsigned, Stream* stream, void** arguments, void**) {
    NEEDS_CONTEXT;
    if (blocks == 0 || size == 0 || size > 1024) return INVALID_VALUE;
    std::function<void()> work;
    entry(blocks, size, arguments, &work);
    const std::lock_guard lock(mutex);
    *stream = std::async(std::launch::async, [work, before = *stream]() mutable {
        wait_for(before);
        before = {};
        work();
    });
    return SUCCESS;
}

} // extern "C"

// A kernel's log lines, on their way through a ring in pinned memory to the host's log.
#pragma once

#include "muslin/group.cuh"
#include "muslin/tables.cuh"

namespace muslin {

// The caller's file and line. Leave it to its default.
struct Site {
    const char* file;
    u32 line;

    __device__ Site(const char* path = __builtin_FILE(), u32 number = __builtin_LINE())
        : file(path), line(number) {}
};

// A message, in which each `{}` stands for the next value.
struct Format {
    const char* text;
    Site site;

    __device__ Format(const char* words, const char* file = __builtin_FILE(),
                      u32 line = __builtin_LINE())
        : text(words), site(file, line) {}
};

namespace detail {

struct LogLine {
    u64 level, thread, block, line;
    char file[FILE_NAME_MAX];
    char message[MESSAGE_MAX];
};

struct LogRing {
    alignas(128) u64 written;
    u64 lost;
    // Only the host stores this.
    alignas(128) u64 read;
    alignas(128) LogLine lines[LOG_LINES];
};

struct LogState {
    u64 lock, written, lost;
};

// A text, an integer, or one after the other.
struct Value {
    const char* text = nullptr;
    bool has_number = false, is_negative = false;
    u64 magnitude = 0;

    __device__ Value(const char* words) : text(words) {}
    __device__ Value(char* words) : text(words) {}
    __device__ Value(Status status) : Value(int(status)) {
        has_number = to_string(status) == nullptr;
        text = has_number ? "Unknown error " : to_string(status);
    }
    template <class Integer, class = decltype(Integer() % 2)>
    __device__ Value(Integer number)
        : has_number(true), is_negative(number < Integer(1) && number != Integer(0)),
          magnitude(is_negative ? 0 - u64(number) : u64(number)) {}
};

// Fills a field. What does not fit ends in dots.
template <u32 size>
class Text {
public:
    __device__ explicit Text(char (&field)[size]) : field_(field) {}
    __device__ ~Text() {
        if (length_ < size) field_[length_] = 0;
        for (u32 i = size - 3; length_ > size && i < size; i++) field_[i] = '.';
    }

    __device__ void add(char letter) {
        if (length_ < size) field_[length_] = letter;
        length_++;
    }

    __device__ __noinline__ void add(const Value& value) {
        for (const char* next = value.text; next && *next; next++) add(*next);
        if (!value.has_number) return;
        if (value.is_negative) add('-');
        u64 unit = 1;
        while (value.magnitude / unit >= 10) unit *= 10;
        for (; unit > 0; unit /= 10) add(char('0' + value.magnitude / unit % 10));
    }

    __device__ void add(const char* format, const Value* values, u32 count) {
        for (u32 used = 0; *format; format++) {
            if (format[0] == '{' && format[1] == '}' && used < count) {
                add(values[used++]);
                format++;
            } else {
                add(*format);
            }
        }
    }

private:
    char* field_;
    u32 length_ = 0;
};

struct Log {
    LogState* state;
    LogRing* ring;

    // A full ring never holds a kernel up: the line is counted, and the host logs the count.
    // With a `call`, the message starts with its name and `status`.
    __device__ __noinline__ void write(LogLevel level, Site site, const char* call, Status status,
                                       const char* format, const Value* values, u32 count) const {
        const Lock lock(&state->lock);
        if (state->written - load_acquire(&ring->read) == LOG_LINES) {
            store_release(&ring->lost, ++state->lost);
            return;
        }
        LogLine& line = ring->lines[state->written % LOG_LINES];
        line.level = u64(level);
        line.thread = thread_index();
        line.block = blockIdx.x + gridDim.x * (blockIdx.y + gridDim.y * blockIdx.z);
        line.line = site.line;
        const char* base_name = site.file;
        for (const char* next = site.file; *next; next++) {
            if (*next == '/') base_name = next + 1;
        }
        Text<FILE_NAME_MAX>(line.file).add(Value(base_name));
        {
            Text<MESSAGE_MAX> message(line.message);
            const Value failure[] = {call, status};
            if (call) message.add("{} failed with {}: ", failure, 2);
            message.add(format, values, count);
        }
        store_release(&ring->written, ++state->written);
    }
};

// One call of the user's, for its log lines.
struct Call {
    Log log;
    const char* name;
    Site site;

    template <class... Values>
    __device__ Status refuse(Status status, const char* why, Values... values) const {
        const Value list[] = {values..., 0};
        log.write(LogLevel::Error, site, name, status, why, list, sizeof...(values));
        return status;
    }

    __device__ Status refuse_grid() const {
        return refuse(Status::Unsupported, "unsupported level: grid");
    }
};

} // namespace detail

// The GPU that a kernel runs on.
struct Gpu {
    detail::Log log_;

    // Writes a device line: `gpu.log(LogLevel::Debug, "posted {} puts", count)`. A value is an
    // integer, a string or a status.
    template <class... Values>
    __device__ void log(LogLevel level, Format format, Values... values) const {
        const detail::Value list[] = {values..., 0};
        log_.write(level, format.site, nullptr, Status::Ok, format.text, list, sizeof...(values));
    }
};

} // namespace muslin

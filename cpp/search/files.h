// Failures, and files whose every read is whole or an error.
#pragma once

#include <stdexcept>
#include <string>

#include "edge_search.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

namespace edge {

// It never leaves the library: the C functions turn it into their status.
struct Error : std::runtime_error {
    Error(edge_status status, const std::string& message) : runtime_error(message), status(status) {}
    edge_status status;
};

inline void require(bool holds, const char* message) {
    if (!holds) throw Error(EDGE_BAD_ARGUMENT, message);
}

class File {
public:
    File(std::string path, int flags);
    File(const File&) = delete;
    ~File();
    void swap(File& other) { std::swap(descriptor_, other.descriptor_); }

    std::uint64_t size() const;
    void read(void* bytes, std::size_t count, std::uint64_t at) const;
    void write(const void* bytes, std::size_t count, std::uint64_t at);
    void truncate(std::uint64_t size);
    void sync();
    void lock();  // until it is closed, or its process ends

    std::string content() const;  // of a small file
    std::string xxh3_128() const;
    std::string sha256() const;

    const std::string path;

private:
    void check(bool worked) const;
    int descriptor_;
};

std::string hex(const void* bytes, std::size_t count);

}  // namespace edge

#include "probes.h"

#include <fcntl.h>
#include <zlib.h>

namespace edge {
namespace {

constexpr std::size_t most_bytes = 128 << 20;

// A little-endian number. Like all reads here, it throws a logic_error past the end.
std::size_t field(const std::string& bytes, std::size_t at, int size) {
    std::size_t value = 0;
    while (size-- > 0) value = value << 8 | std::uint8_t(bytes.at(at + size));
    return value;
}

std::string inflated(std::string packed, std::size_t size) {
    if (size > most_bytes) throw std::length_error("an array is too large");
    std::string bytes(size, 0);
    z_stream stream{};
    stream.next_in = reinterpret_cast<Bytef*>(packed.data()), stream.avail_in = packed.size();
    stream.next_out = reinterpret_cast<Bytef*>(bytes.data()), stream.avail_out = size;
    if (inflateInit2(&stream, -MAX_WBITS) != Z_OK) throw std::bad_alloc();
    const int status = inflate(&stream, Z_FINISH);
    inflateEnd(&stream);
    if (status != Z_STREAM_END) throw std::length_error("an array does not unpack");
    return bytes;
}

}  // namespace

Probes::Probes(const Settings& settings) : settings_(settings) {
    const std::string zip = File(settings.checked("probes.npz"), O_RDONLY).content();
    try {
        const std::size_t end = zip.size() - 22;  // the record that leads to the directory
        std::size_t entry = field(zip, end + 16, 4);
        for (std::size_t left = field(zip, end + 10, 1); left > 0; --left) {
            const std::size_t name = field(zip, entry + 28, 2), local = field(zip, entry + 42, 4);
            const std::size_t start = local + 30 + field(zip, local + 26, 2) + field(zip, local + 28, 2);
            std::string npy = zip.substr(start, field(zip, entry + 20, 4));
            if (field(zip, entry + 10, 2)) npy = inflated(npy, field(zip, entry + 24, 4));
            const std::string header = npy.substr(10, field(npy, 8, 2)), bytes = npy.substr(10 + header.size());
            const std::size_t rows = std::stoul(header.substr(header.find("'shape': (")).substr(10));
            arrays_[zip.substr(entry + 46, name)] = {rows, rows ? bytes.size() / rows : 0, bytes};
            entry += 46 + name + field(zip, entry + 30, 2) + field(zip, entry + 32, 2);
        }
    } catch (const std::logic_error&) {
        throw settings.damaged("probes.npz cannot be read");
    }
}

const Probes::Array& Probes::at(const std::string& name, std::size_t value_bytes, std::size_t width) const {
    if (has(name)) {
        const Array& array = arrays_.at(name + ".npy");
        const bool fits = width ? array.row_bytes == width * value_bytes : array.row_bytes % value_bytes == 0;
        if (array.row_bytes && fits) return array;
    }
    throw settings_.damaged("probes.npz has no " + name + " of the snapshot's size");
}

}  // namespace edge

#include "files.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <system_error>
#include <vector>

namespace edge {
namespace {

constexpr std::size_t block_bytes = 1 << 18, most_small_bytes = 64 << 20;

// Only for bundles from before manifests had XXH3, and neither Android nor iOS shares a C call.
struct Sha256 {
    std::array<std::uint32_t, 8> state;
    std::array<std::uint32_t, 64> rounds;

    // The constants are the fractions of the first primes' square and cube roots.
    Sha256() {
        const auto fraction = [](double x) { return std::uint32_t(std::ldexp(x - std::floor(x), 32)); };
        for (int found = 0, number = 2; found < 64; ++number) {
            int divisor = 2;
            while (number % divisor) ++divisor;
            if (divisor < number) continue;
            if (found < 8) state[found] = fraction(std::sqrt(number));
            rounds[found++] = fraction(std::cbrt(number));
        }
    }

    void absorb(const std::uint8_t* block) {
        const auto turn = [](std::uint32_t x, int by) { return x >> by | x << (32 - by); };
        std::uint32_t w[64] = {};
        for (int i = 0; i < 64; ++i) w[i / 4] = w[i / 4] << 8 | block[i];
        for (int i = 16; i < 64; ++i) {
            const std::uint32_t x = w[i - 15], y = w[i - 2];
            w[i] = w[i - 16] + w[i - 7] + (turn(x, 7) ^ turn(x, 18) ^ x >> 3) +
                   (turn(y, 17) ^ turn(y, 19) ^ y >> 10);
        }
        auto [a, b, c, d, e, f, g, h] = state;
        for (int i = 0; i < 64; ++i) {
            const std::uint32_t first =
                h + (turn(e, 6) ^ turn(e, 11) ^ turn(e, 25)) + ((e & f) ^ (~e & g)) + rounds[i] + w[i];
            const std::uint32_t second = (turn(a, 2) ^ turn(a, 13) ^ turn(a, 22)) + ((a & b) | (c & (a | b)));
            h = g, g = f, f = e, e = d + first, d = c, c = b, b = a, a = first + second;
        }
        const std::uint32_t sums[] = {a, b, c, d, e, f, g, h};
        for (int i = 0; i < 8; ++i) state[i] += sums[i];
    }
};

}  // namespace

// O_NONBLOCK, so that a pipe in a file's place cannot make it wait.
File::File(std::string name, int flags)
    : path(std::move(name)), descriptor_(open(path.c_str(), flags | O_CLOEXEC | O_NONBLOCK, 0600)) {
    check(descriptor_ >= 0);
}

File::~File() { close(descriptor_); }

void File::check(bool worked) const {
    if (worked) return;
    const std::string cause = std::generic_category().message(errno);
    throw Error(EDGE_FILE_ERROR, path + ": " + cause + ". Check the path, its permissions and the free space.");
}

std::uint64_t File::size() const {
    struct stat status;
    check(fstat(descriptor_, &status) == 0);
    return status.st_size;
}

void File::read(void* bytes, std::size_t count, std::uint64_t at) const {
    for (std::size_t done = 0; done < count;) {
        const ssize_t got = pread(descriptor_, static_cast<char*>(bytes) + done, count - done, at + done);
        check(got >= 0 || errno == EINTR);
        if (!got) throw Error(EDGE_DAMAGED, path + " is cut short. Restore it, or make it again.");
        done += std::max<ssize_t>(got, 0);
    }
}

void File::write(const void* bytes, std::size_t count, std::uint64_t at) {
    for (std::size_t done = 0; done < count;) {
        const ssize_t put = pwrite(descriptor_, static_cast<const char*>(bytes) + done, count - done, at + done);
        check(put >= 0 || errno == EINTR);
        done += std::max<ssize_t>(put, 0);
    }
}

void File::truncate(std::uint64_t size) { check(ftruncate(descriptor_, size) == 0); }

void File::sync() {
#ifdef F_FULLFSYNC  // Apple's fsync stops at the drive's cache
    if (fcntl(descriptor_, F_FULLFSYNC) == 0) return;
#endif
    check(fsync(descriptor_) == 0);
}

void File::lock() {
    struct stat held, named;  // which differ if its last holder has just replaced it
    const bool is_locked = flock(descriptor_, LOCK_EX | LOCK_NB) == 0;
    check((is_locked || errno == EWOULDBLOCK) && !fstat(descriptor_, &held) && !stat(path.c_str(), &named));
    if (!is_locked || held.st_ino != named.st_ino) throw Error(EDGE_BUSY, path + " is open elsewhere. Close it there.");
}

std::string File::content() const {
    if (size() > most_small_bytes) throw Error(EDGE_DAMAGED, path + " is over the limit of 64 MB. Copy it again.");
    std::string bytes(size(), 0);
    read(bytes.data(), bytes.size(), 0);
    return bytes;
}

std::string File::xxh3_128() const {
    XXH3_state_t state;
    XXH3_INITSTATE(&state);
    XXH3_128bits_reset(&state);
    std::vector<char> block(block_bytes);
    for (std::uint64_t at = 0, end = size(); at < end; at += block_bytes) {
        const std::size_t count = std::min<std::uint64_t>(block_bytes, end - at);
        read(block.data(), count, at);
        XXH3_128bits_update(&state, block.data(), count);
    }
    XXH128_canonical_t digest;
    XXH128_canonicalFromHash(&digest, XXH3_128bits_digest(&state));
    return hex(&digest, sizeof digest);
}

std::string File::sha256() const {
    Sha256 hash;
    std::vector<std::uint8_t> block;
    for (std::uint64_t at = 0, end = size(); at <= end; at += block_bytes) {
        block.resize(std::min<std::uint64_t>(block_bytes, end - at));
        read(block.data(), block.size(), at);
        if (block.size() < block_bytes) {
            block.push_back(0x80);
            block.resize((block.size() + 8 + 63) / 64 * 64);
            for (int i = 0; i < 8; ++i) block.rbegin()[i] = std::uint8_t(8 * end >> 8 * i);
        }
        for (std::size_t i = 0; i < block.size(); i += 64) hash.absorb(&block[i]);
    }
    for (std::uint32_t& word : hash.state) word = __builtin_bswap32(word);
    return hex(hash.state.data(), sizeof hash.state);
}

std::string hex(const void* bytes, std::size_t count) {
    std::string text;
    for (std::size_t i = 0; i < 2 * count; ++i) {
        text += "0123456789abcdef"[static_cast<const std::uint8_t*>(bytes)[i / 2] >> (i % 2 ? 0 : 4) & 15];
    }
    return text;
}

}  // namespace edge

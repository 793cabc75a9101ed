// Reading probes.npz: a zip of arrays, each with a row for each probe.
#pragma once

#include <cstring>
#include <vector>

#include "settings.h"

namespace edge {

class Probes {
public:
    explicit Probes(const Settings& settings);

    // An array's rows, of `width` values each. Without a width, a row is a text of NumPy's.
    template <typename Value>
    std::vector<std::vector<Value>> rows(const std::string& name, std::size_t width = 0) const {
        const Array& array = at(name, sizeof(Value), width);
        std::vector<std::vector<Value>> all(array.rows, std::vector<Value>(array.row_bytes / sizeof(Value)));
        for (std::size_t row = 0; row < all.size(); ++row) {
            std::memcpy(all[row].data(), &array.bytes[row * array.row_bytes], array.row_bytes);
        }
        return all;
    }

    bool has(const std::string& name) const { return arrays_.count(name + ".npy"); }

private:
    struct Array {
        std::size_t rows, row_bytes;
        std::string bytes;
    };
    const Array& at(const std::string& name, std::size_t value_bytes, std::size_t width) const;

    const Settings& settings_;
    std::map<std::string, Array> arrays_;
};

}  // namespace edge

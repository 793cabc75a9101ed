// Reading ncnn_config.ini.
#pragma once

#include <array>
#include <cstdint>
#include <string>

#include "resample.h"

namespace edge {

struct Config {
    std::string param, bin, labels;  // as paths that can be opened
    std::uint32_t param_crc32 = 0, bin_crc32 = 0;
    std::string input_blob, output_blob;
    Fit fit;
    std::array<float, 3> mean{}, norm{};
    int threads = 1;
    bool use_vulkan = false, use_fp16 = false, use_bf16 = false;
};

// Returns the first mistake, or nothing. Only `labels` may be left out: a default mean would be
// right for some models, and silently wrong for the others.
std::string read_config(const std::string& path, Config& config);

std::string trimmed(const std::string& text);

}  // namespace edge

// What an app asks of its platform: a photo's upright pixels.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

struct Picture {
    std::vector<std::uint8_t> rgb;
    int width = 0, height = 0;
    std::string error;  // empty on success
};

// Decodes at the least size that has `side` pixels each way, or with 0 in full.
Picture read_jpeg(const std::string& path, int side);

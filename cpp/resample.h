// Resizing as Pillow does it, and so as the model saw it in training.
//
// ncnn's own from_pixels_resize reads two pixels in each direction, however far it shrinks. Fine
// detail then turns into noise, and the network gives other answers than it does in Python.
#pragma once

#include <cstdint>
#include <vector>

#include "edge_inference.h"

namespace edge {

enum class Filter { bilinear, bicubic, lanczos };

struct Fit {
    int width = 0;
    int height = 0;
    int shorter_side = 0;  // resize to this and crop the centre; 0 squashes the whole image
    bool crop_floor = false;  // halve an odd margin as transformers does, not as torchvision
    Filter filter = Filter::bilinear;
};

// Packed RGB of fit.width by fit.height.
std::vector<std::uint8_t> resample(const Image& image, const Fit& fit);

}  // namespace edge

#include "resample.h"

#include <algorithm>
#include <cmath>

namespace edge {
namespace {

// The source pixels that make one output pixel, along one axis.
struct Taps {
    int first;
    std::vector<std::int32_t> weights;
};

// Fixed point, as in Pillow: floats would round halves another way, one pixel in ten.
constexpr int fraction_bits = 22;

double radius_of(Filter filter) {
    return filter == Filter::bilinear ? 1 : filter == Filter::bicubic ? 2 : 3;
}

double sinc(double x) {
    constexpr double pi = 3.14159265358979323846;
    return x == 0 ? 1 : std::sin(pi * x) / (pi * x);
}

double weight_at(Filter filter, double distance) {
    const double x = std::abs(distance);
    if (x >= radius_of(filter)) return 0;
    if (filter == Filter::bilinear) return 1 - x;
    if (filter == Filter::lanczos) return sinc(x) * sinc(x / 3);
    return x < 1 ? 1 + x * x * (1.5 * x - 2.5) : 2 + x * (x * (2.5 - 0.5 * x) - 4);  // Catmull-Rom
}

std::vector<Taps> plan_axis(int extent, int shorter_extent, int kept, const Fit& fit) {
    const long long resized =
        fit.shorter_side ? 1LL * fit.shorter_side * extent / shorter_extent : kept;
    const double margin = (resized - kept) / 2.0;
    const double cropped = fit.crop_floor ? std::floor(margin) : std::nearbyint(margin);
    const double step = static_cast<double>(extent) / resized;
    const double stretch = std::max(step, 1.0);  // shrinking widens the filter
    const double reach = radius_of(fit.filter) * stretch;

    std::vector<Taps> plan(kept);
    for (int at = 0; at < kept; ++at) {
        const double centre = (cropped + at + 0.5) * step;
        Taps& taps = plan[at];
        taps.first = std::max(static_cast<int>(centre - reach + 0.5), 0);
        const int end = std::min(static_cast<int>(centre + reach + 0.5), extent);
        std::vector<double> weights;
        double total = 0;
        for (int source = taps.first; source < end; ++source) {
            weights.push_back(weight_at(fit.filter, (source + 0.5 - centre) / stretch));
            total += weights.back();
        }
        for (double weight : weights) {
            taps.weights.push_back(std::lround(std::ldexp(weight / total, fraction_bits)));
        }
    }
    return plan;
}

void blend(const std::uint8_t* line, std::size_t stride, const Taps& taps, std::uint8_t* pixel) {
    const std::uint8_t* source = line + taps.first * stride;
    constexpr std::int32_t half = 1 << (fraction_bits - 1);
    std::int32_t sums[3] = {half, half, half};
    for (std::int32_t weight : taps.weights) {
        for (int channel = 0; channel < 3; ++channel) sums[channel] += weight * source[channel];
        source += stride;
    }
    for (int channel = 0; channel < 3; ++channel) {
        pixel[channel] = static_cast<std::uint8_t>(std::clamp(sums[channel] >> fraction_bits, 0, 255));
    }
}

}  // namespace

std::vector<std::uint8_t> resample(const Image& image, const Fit& fit) {
    const int shorter = std::min(image.width, image.height);
    const std::vector<Taps> columns = plan_axis(image.width, shorter, fit.width, fit);
    const std::vector<Taps> rows = plan_axis(image.height, shorter, fit.height, fit);
    const std::size_t stride = image.stride ? image.stride : 3 * std::size_t(image.width);
    const std::size_t row_bytes = 3 * std::size_t(fit.width);

    const int end_row = rows.back().first + static_cast<int>(rows.back().weights.size());
    std::vector<std::uint8_t> narrow(row_bytes * end_row), result(row_bytes * fit.height);
    for (int y = rows.front().first; y < end_row; ++y) {
        for (int x = 0; x < fit.width; ++x) {
            blend(image.rgb + y * stride, 3, columns[x], &narrow[y * row_bytes + 3 * x]);
        }
    }
    for (int y = 0; y < fit.height; ++y) {
        for (int x = 0; x < fit.width; ++x) {
            blend(&narrow[3 * x], row_bytes, rows[y], &result[y * row_bytes + 3 * x]);
        }
    }
    return result;
}

}  // namespace edge

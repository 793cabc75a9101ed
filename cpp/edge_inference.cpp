#include "edge_inference.h"

#include <net.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cmath>
#include <fstream>

#include "config.h"
#include "resample.h"

namespace edge {

struct EdgeInference::State {
    Config config;
    ncnn::Net net;
    std::vector<std::string> labels;
};

namespace {

using Clock = std::chrono::steady_clock;

double ms_between(Clock::time_point start, Clock::time_point end) {
    return std::chrono::duration<double, std::milli>(end - start).count();
}

// ncnn would run a damaged file, or another model's weights, and answer wrongly.
std::string check_file(const std::string& path, std::uint32_t recorded_crc) {
    std::ifstream file(path, std::ios::binary);
    if (!file) return "Cannot open " + path + ". Copy the whole bundle.";
    std::array<std::uint32_t, 256> table;
    for (std::uint32_t byte = 0; byte < 256; ++byte) {
        std::uint32_t value = byte;
        for (int bit = 0; bit < 8; ++bit) value = value >> 1 ^ (value & 1 ? 0xEDB88320u : 0);
        table[byte] = value;
    }
    std::uint32_t crc = ~0u;
    std::vector<char> block(1 << 16);
    while (file.read(block.data(), block.size()).gcount() > 0) {
        for (std::streamsize at = 0, count = file.gcount(); at < count; ++at) {
            crc = crc >> 8 ^ table[(crc ^ static_cast<std::uint8_t>(block[at])) & 0xFF];
        }
    }
    if (~crc == recorded_crc) return "";
    return path + " is not the file that was exported: its checksum differs. Copy it again.";
}

std::string load_net(const Config& config, ncnn::Net& net) {
    for (const auto& error : {check_file(config.param, config.param_crc32),
                              check_file(config.bin, config.bin_crc32)}) {
        if (!error.empty()) return error;
    }
    if (config.use_vulkan) {  // ncnn would go to the CPU without a word
#if NCNN_VULKAN
        if (ncnn::get_gpu_count() == 0) return "There is no Vulkan device. Set use_vulkan = false.";
#else
        return "This ncnn was built without Vulkan. Set use_vulkan = false, or use NCNN_VULKAN=ON.";
#endif
    }
    ncnn::Option& options = net.opt;
    options.num_threads = config.threads;
    options.use_vulkan_compute = config.use_vulkan;
    // These default to on, wherever the hardware has them.
    options.use_fp16_packed = options.use_fp16_storage = config.use_fp16;
    options.use_fp16_arithmetic = config.use_fp16;
    options.use_bf16_packed = options.use_bf16_storage = config.use_bf16;
    if (net.load_param(config.param.c_str()) != 0) {
        return "ncnn cannot load " + config.param + ". Was it built with all of its layers?";
    }
    if (net.load_model(config.bin.c_str()) != 0) return "ncnn cannot load " + config.bin + ".";
    if (net.input_names().size() != 1 || config.input_blob != net.input_names()[0]) {
        return "The network must have one input, named as input_blob says.";
    }
    const auto& outputs = net.output_names();
    if (std::find(outputs.begin(), outputs.end(), config.output_blob) == outputs.end()) {
        return "The network has no output " + config.output_blob + ". Correct output_blob.";
    }
    return "";
}

std::string load_labels(const std::string& path, std::vector<std::string>& labels) {
    if (path.empty()) return "";
    std::ifstream file(path);
    if (!file) return "Cannot open " + path + ". Copy it, or remove the key labels.";
    for (std::string line; std::getline(file, line);) labels.push_back(trimmed(line));
    return "";
}

void pick_class(const std::vector<std::string>& labels, Result& result) {
    const auto& logits = result.logits;
    if (!std::all_of(logits.begin(), logits.end(), [](float x) { return std::isfinite(x); })) {
        result.error = "The network gave NaN or infinity. Try use_fp16 = false.";
        return;
    }
    const auto best = std::max_element(logits.begin(), logits.end());
    double total = 0;
    for (float logit : logits) total += std::exp(logit - *best);
    result.class_id = static_cast<int>(best - logits.begin());
    result.confidence = static_cast<float>(1 / total);
    if (labels.size() == logits.size()) result.label = labels[result.class_id];
}

}  // namespace

EdgeInference::EdgeInference(std::unique_ptr<State> state) : state_(std::move(state)) {}
EdgeInference::~EdgeInference() = default;

std::unique_ptr<EdgeInference> EdgeInference::load(const std::string& ini_path,
                                                   std::string& error) {
    auto state = std::make_unique<State>();
    error = read_config(ini_path, state->config);
    if (error.empty()) error = load_net(state->config, state->net);
    if (error.empty()) error = load_labels(state->config.labels, state->labels);
    if (!error.empty()) return nullptr;
    return std::unique_ptr<EdgeInference>(new EdgeInference(std::move(state)));
}

Result EdgeInference::infer(const Image& image) const {
    const auto start = Clock::now();
    const Config& config = state_->config;
    Result result;
    if (!image.rgb || image.width < 1 || image.height < 1 ||
        (image.stride && image.stride < 3 * static_cast<std::size_t>(image.width))) {
        result.error = "The image needs pixels, a size, and a stride of at least 3 * width.";
        return result;
    }
    const std::vector<std::uint8_t> pixels = resample(image, config.fit);
    ncnn::Mat input = ncnn::Mat::from_pixels(pixels.data(), ncnn::Mat::PIXEL_RGB, config.fit.width,
                                             config.fit.height);
    input.substract_mean_normalize(config.mean.data(), config.norm.data());
    const auto prepared = Clock::now();

    // An extractor keeps its results, so each image needs a new one.
    ncnn::Extractor extractor = state_->net.create_extractor();
    ncnn::Mat output;
    if (extractor.input(config.input_blob.c_str(), input) != 0 ||
        extractor.extract(config.output_blob.c_str(), output) != 0 || output.empty()) {
        result.error = "ncnn could not run the network. Check width and height.";
        return result;
    }
    const auto computed = Clock::now();

    const ncnn::Mat flat = output.reshape(output.w * output.h * output.d * output.c);
    result.logits.assign(static_cast<const float*>(flat), static_cast<const float*>(flat) + flat.w);
    pick_class(state_->labels, result);
    result.preprocess_ms = ms_between(start, prepared);
    result.inference_ms = ms_between(prepared, computed);
    result.latency_ms = ms_between(start, Clock::now());
    return result;
}

std::vector<Result> EdgeInference::infer_batch(const std::vector<Image>& images) const {
    std::vector<Result> results;
    results.reserve(images.size());
    for (const Image& image : images) results.push_back(infer(image));
    return results;
}

}  // namespace edge

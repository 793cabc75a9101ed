// Image classification with ncnn, set up by the ncnn_config.ini that `cookbook export` writes.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

namespace edge {

// Upright 8-bit RGB of any size. The pixels are only read, and only during the call.
struct Image {
    const std::uint8_t* rgb = nullptr;
    int width = 0;
    int height = 0;
    std::size_t stride = 0;  // bytes from one row to the next; 0 means 3 * width
};

struct Result {
    std::string error;  // empty on success
    int class_id = -1;
    std::string label;     // empty without a labels file
    float confidence = 0;  // the softmax of the logits, at class_id
    std::vector<float> logits;
    double preprocess_ms = 0;
    double inference_ms = 0;
    double latency_ms = 0;  // the whole call

    bool ok() const { return error.empty(); }
};

// Nothing here throws, so it builds with -fno-exceptions. Any number of threads may call infer.
class EdgeInference {
public:
    // Null on failure, with the cause in `error`.
    static std::unique_ptr<EdgeInference> load(const std::string& ini_path, std::string& error);
    ~EdgeInference();

    Result infer(const Image& image) const;
    // One result for each image, in order. A bad image costs only its own.
    std::vector<Result> infer_batch(const std::vector<Image>& images) const;

private:
    struct State;
    explicit EdgeInference(std::unique_ptr<State> state);
    std::unique_ptr<State> state_;
};

}  // namespace edge

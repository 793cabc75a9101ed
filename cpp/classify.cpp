// An example: classify ncnn_config.ini a.ppm b.ppm ...
//
// It prints a line for each picture: class, confidence, milliseconds of preprocessing, of inference
// and in all, and the label, with tabs between. With --logits, those follow.
#include <fstream>
#include <iostream>
#include <string>
#include <vector>

#include "edge_inference.h"

namespace {

// Binary PPM, which needs no decoder. An app has its pixels from the camera or its own library.
edge::Image read_ppm(const std::string& path, std::vector<std::uint8_t>& pixels) {
    constexpr int largest_side = 16384;
    std::ifstream file(path, std::ios::binary);
    std::string magic;
    int width = 0, height = 0, levels = 0;
    file >> magic >> width >> height >> levels;
    if (magic != "P6" || levels != 255 || width < 1 || height < 1 || width > largest_side ||
        height > largest_side) {
        return {};
    }
    pixels.resize(3 * static_cast<std::size_t>(width) * height);
    if (!file.ignore().read(reinterpret_cast<char*>(pixels.data()), pixels.size())) return {};
    return {pixels.data(), width, height};
}

}  // namespace

int main(int count, char** words) {
    std::vector<std::string> paths(words + 1, words + count);
    const bool with_logits = !paths.empty() && paths.back() == "--logits";
    if (with_logits) paths.pop_back();
    if (paths.size() < 2) {
        std::cerr << "usage: classify ncnn_config.ini PICTURE.ppm... [--logits]\n";
        return 2;
    }
    std::string error;
    const auto model = edge::EdgeInference::load(paths.front(), error);
    if (!model) {
        std::cerr << "error: " << error << '\n';
        return 2;
    }
    paths.erase(paths.begin());

    std::vector<std::vector<std::uint8_t>> pixels(paths.size());
    std::vector<edge::Image> images;
    for (std::size_t at = 0; at < paths.size(); ++at) images.push_back(read_ppm(paths[at], pixels[at]));

    int status = 0;
    const std::vector<edge::Result> results = model->infer_batch(images);
    for (std::size_t at = 0; at < results.size(); ++at) {
        const edge::Result& result = results[at];
        if (!result.ok()) {
            std::cerr << "error: " << paths[at] << ": "
                      << (images[at].rgb ? result.error : "Not a binary PPM of 8 bits.") << '\n';
            status = 2;
        }
        std::cout << result.class_id << '\t' << result.confidence << '\t' << result.preprocess_ms
                  << '\t' << result.inference_ms << '\t' << result.latency_ms << '\t' << result.label;
        if (with_logits) {
            for (float logit : result.logits) std::cout << '\t' << logit;
        }
        std::cout << '\n';
    }
    return status;
}

// One graph on ONNX Runtime.
#pragma once

#include <onnxruntime_c_api.h>

#include <memory>
#include <vector>

#include "settings.h"

namespace edge {

class Tower {
public:
    // The image tower is set up for many runs at once, and the text tower to load quickly.
    Tower(const Settings& settings, const std::string& name, int threads);

    std::vector<float> embed(const std::vector<std::int64_t>& tokens) const;
    std::vector<float> embed(const std::vector<std::uint8_t>& fitted_rgb) const;

    static std::string runtime_version() { return OrtGetApiBase()->GetVersionString(); }

private:
    template <typename Value>
    std::vector<float> run(const char* input, std::vector<Value> values, std::vector<std::int64_t> shape,
                           ONNXTensorElementDataType type) const;

    const Settings& settings_;
    std::shared_ptr<OrtSession> session_;
};

}  // namespace edge

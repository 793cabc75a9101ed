#include "tower.h"

#include <cmath>
#include <cstdlib>
#include <numeric>

namespace edge {
namespace {

const OrtApi& api() {
    static const OrtApi* const found = OrtGetApiBase()->GetApi(ORT_API_VERSION);
    if (!found) throw Error(EDGE_RUNTIME_ERROR, "This ONNX Runtime is older than its headers. Link a newer one.");
    return *found;
}

void check(OrtStatus* status) {
    if (!status) return;
    const std::string message = api().GetErrorMessage(status);
    api().ReleaseStatus(status);
    throw Error(EDGE_RUNTIME_ERROR, "ONNX Runtime failed: " + message + " Link the version that snapshot.json records.");
}

// Calls a function whose last argument receives a new object, and owns that.
template <typename Object, typename Create, typename... Arguments>
std::shared_ptr<Object> made(void (*release)(Object*), Create create, Arguments... arguments) {
    Object* object = nullptr;
    check(create(arguments..., &object));
    return {object, release};
}

const OrtEnv* environment() {
    // Never released: an app may close a bundle while the statics are being destroyed.
    static const OrtEnv* const shared = [] {
        setenv("ORT_DISABLE_TELEMETRY", "1", 1);  // or it reports home
        OrtEnv* created = nullptr;
        check(api().CreateEnv(ORT_LOGGING_LEVEL_FATAL, "edge_search", &created));
        check(api().DisableTelemetryEvents(created));
        return created;
    }();
    return shared;
}

}  // namespace

Tower::Tower(const Settings& settings, const std::string& name, int threads) : settings_(settings) {
    const std::string path = settings.checked(name + ".onnx");
    settings.checked(name + ".onnx.data");
    const OrtEnv* shared = environment();
    const auto options = made(api().ReleaseSessionOptions, api().CreateSessionOptions);
    check(api().SetIntraOpNumThreads(options.get(), threads));
    check(api().AddSessionConfigEntry(options.get(), "session.force_spinning_stop", "1"));
    if (name == "text") check(api().AddSessionConfigEntry(options.get(), "session.disable_prepacking", "1"));
    // Planned buffers are held for a whole run, once for each caller.
    check(api().DisableMemPattern(options.get()));
    session_ = made(api().ReleaseSession, api().CreateSession, shared, path.c_str(), options.get());
}

std::vector<float> Tower::embed(const std::vector<std::int64_t>& tokens) const {
    return run("tokens", tokens, {1, std::int64_t(tokens.size())}, ONNX_TENSOR_ELEMENT_DATA_TYPE_INT64);
}

std::vector<float> Tower::embed(const std::vector<std::uint8_t>& rgb) const {
    std::vector<float> planes(rgb.size());
    for (std::size_t channel = 0, area = rgb.size() / 3; channel < 3; ++channel) {
        for (std::size_t at = 0; at < area; ++at) {
            const float scaled = float(rgb[3 * at + channel] * settings_.rescale);
            planes[channel * area + at] = (scaled - settings_.mean[channel]) / settings_.deviation[channel];
        }
    }
    const Fit& fit = settings_.fit;
    return run("pixels", std::move(planes), {1, 3, fit.height, fit.width}, ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT);
}

template <typename Value>
std::vector<float> Tower::run(const char* name, std::vector<Value> values, std::vector<std::int64_t> shape,
                              ONNXTensorElementDataType type) const {
    const auto memory = made(api().ReleaseMemoryInfo, api().CreateCpuMemoryInfo, OrtDeviceAllocator, OrtMemTypeDefault);
    const auto tensor = [&](auto& data, const std::vector<std::int64_t>& sizes, ONNXTensorElementDataType kind) {
        return made(api().ReleaseValue, api().CreateTensorWithDataAsOrtValue, memory.get(), data.data(),
                    data.size() * sizeof data[0], sizes.data(), sizes.size(), kind);
    };
    // The runtime checks that the graph's output fits this one.
    std::vector<float> vector(settings_.info.dimension);
    const auto input = tensor(values, shape, type);
    const auto output = tensor(vector, {1, std::int64_t(vector.size())}, ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT);
    const OrtValue* given = input.get();
    OrtValue* filled = output.get();
    const char* result = "vector";
    check(api().Run(session_.get(), nullptr, &name, &given, 1, &result, 1, &filled));
    if (std::abs(std::inner_product(vector.begin(), vector.end(), vector.begin(), 0.0) - 1) < 2e-3) return vector;
    throw Error(EDGE_PROBE_FAILED, "The model gives no vector of length 1 on this device. Try photo-search-fp32.");
}

}  // namespace edge

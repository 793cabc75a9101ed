#include "settings.h"

#include <fcntl.h>

#include <nlohmann/json.hpp>

namespace edge {
namespace {

using Json = nlohmann::json;
constexpr int bundle_format = 1, snapshot_format = 3;

Json parsed(const std::string& path, int known_format) {
    Json fields = Json::parse(File(path, O_RDONLY).content());
    if (fields.at("format").get_ref<const Json::number_unsigned_t&>() > unsigned(known_format)) {
        throw Error(EDGE_NEWER_FORMAT, path + " is of a newer format. Upgrade edge_search to open it.");
    }
    return fields;
}

// The number under a key, or `absent` where an older snapshot has none.
double number(const Json& all, const char* key, double least, double most, double absent = NAN) {
    const Json::json_pointer path(key);
    const double value = all.contains(path) && !all[path].is_null() ? all[path].get<double>() : absent;
    if (value >= least && value <= most) return value;
    throw Json::other_error::create(0, std::string(key) + " is missing or out of range", nullptr);
}

template <typename Value>
Value choice(const Json& all, const char* key, const std::map<std::string, Value>& known) {
    const std::string name = all.at(Json::json_pointer(key));
    if (known.count(name)) return known.at(name);
    throw Error(EDGE_UNSUPPORTED, "The snapshot's " + std::string(key + 1) + " is '" + name +
                                      "', which only Python runs. Use a bundle such as photo-search.");
}

void read_inputs(const Json& all, Settings& to) {
    const auto side = [&](const char* key, int least) { return int(number(all, key, least, 4096, 0)); };
    to.fit = {side("/preprocessing/width", 1), side("/preprocessing/height", 1), side("/preprocessing/shorter_side", 0),
              choice<bool>(all, "/preprocessing/resize", {{"squash", false}, {"crop", false}, {"crop-floor", true}}),
              choice<Filter>(all, "/preprocessing/filter",
                             {{"bilinear", Filter::bilinear}, {"bicubic", Filter::bicubic}, {"lanczos", Filter::lanczos}})};
    const int longer = std::max(to.fit.width, to.fit.height);
    if (to.fit.shorter_side) number(all, "/preprocessing/shorter_side", longer, 4096);
    to.info.decode_side = std::max(longer, to.fit.shorter_side) *
                          choice<int>(all, "/preprocessing/decode", {{"full", 0}, {"smallest", 1}, {"reduced", 2}});
    to.rescale = number(all, "/preprocessing/rescale", 1e-9, 1e9);
    to.mean = all.at("preprocessing").at("mean"), to.deviation = all.at("preprocessing").at("std");

    choice<bool>(all, "/tokenizer/kind", {{"sentencepiece", true}});
    const auto token = [&](const char* key, int least) { return std::int64_t(number(all, key, least, 1e9, -1)); };
    to.tokenization = {all.at("tokenizer").at("lowercase"), all.at("tokenizer").at("strip_punctuation"),
                       token("/tokenizer/start_id", -1), token("/tokenizer/end_id", 0), token("/tokenizer/pad_id", 0)};
    to.info.token_count = side("/tokenizer/length", 2);
}

void read_ranking(const Json& all, Ranking& to) {
    to.semantic = number(all, "/ranking/weights/semantic", 0, 1e6, to.semantic);
    to.time = number(all, "/ranking/weights/time", 0, 1e6, to.time);
    to.location = number(all, "/ranking/weights/location", 0, 1e6, to.location);
    to.freshness = number(all, "/ranking/weights/freshness", 0, 1e6, to.freshness);
    to.candidates = std::size_t(number(all, "/ranking/candidates", 1, 1e5, to.candidates));
    to.semantic_span = number(all, "/ranking/semantic_span", 1e-9, 1e18, to.semantic_span);
    to.half_life_days = number(all, "/ranking/freshness_half_life_days", 1e-9, 1e18, to.half_life_days);
    to.fair_match = number(all, "/thresholds/fair_match", -1e18, 1e18, to.fair_match);
    to.logit_scale = number(all, "/model/logit_scale", 0, 1e18);
    to.logit_bias = number(all, "/model/logit_bias", -1e18, 1e18);
}

}  // namespace

Settings::Settings(const std::string& path) : folder(path) {
    try {
        const Json manifest = parsed(folder + "/manifest.json", bundle_format);
        manifest.at("sha256").get_to(sha256);
        if (manifest.contains("xxh3_128")) manifest["xxh3_128"].get_to(xxh3_128);
        id = manifest["sha256"].dump();

        const Json all = parsed(checked("snapshot.json"), snapshot_format);
        if (all.contains("kind")) throw Error(EDGE_UNSUPPORTED, folder + " is not for photo search. Build photo-search.");
        for (const std::string tower : {"image", "text"}) {
            const std::string key = "/" + tower + "_tower/";
            choice<bool>(all, (key + "runtime").c_str(), {{"onnxruntime", true}});
            // As in backends/agreement.py, which says why.
            const double least = choice<double>(all, (key + "precision").c_str(),
                                                {{"float32", 0.9999}, {"float16", 0.999}, {"int8", 0.99}, {"int4", 0.999}});
            replay_cosine[tower] = all.contains(Json::json_pointer(key + "merges/0")) ? 0.98 : least;
        }
        all.at("feature_version").get<std::string>().copy(info.feature_version, sizeof info.feature_version - 1);
        info.dimension = std::size_t(number(all, "/model/dimension", 1, 65536));
        read_inputs(all, *this);
        read_ranking(all, ranking);
    } catch (const Json::exception& error) {
        throw damaged(std::string("its JSON cannot be read (") + error.what() + ")");
    }
}

std::string Settings::checked(const std::string& name) const {
    const auto digest = sha256.find(name);
    if (digest == sha256.end() || name.find('/') != name.npos) throw damaged(name + " is no file of its manifest");
    const File file(folder + "/" + name, O_RDONLY);
    const auto quick = xxh3_128.find(digest->second);
    if ((quick != xxh3_128.end() && quick->second == file.xxh3_128()) || digest->second == file.sha256()) return file.path;
    throw damaged(name + " does not match its checksum");
}

Error Settings::damaged(const std::string& cause) const {
    return Error(EDGE_DAMAGED, "The bundle " + folder + " is damaged: " + cause + ". Copy it again from its source.");
}

}  // namespace edge

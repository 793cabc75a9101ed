// What a bundle's manifest and snapshot say.
#pragma once

#include <array>
#include <map>
#include <string>

#include "files.h"
#include "resample.h"

namespace edge {

// The defaults are those of a snapshot from before it recorded these.
struct Ranking {
    double semantic = 0.55, time = 0.25, location = 0.15, freshness = 0.05;
    double semantic_span = 10, half_life_days = 14, fair_match = -6, logit_scale, logit_bias;
    std::size_t candidates = 100;
};

struct Tokenization {
    bool lowercase, strip_punctuation;
    std::int64_t start_id, end_id, pad_id;  // start_id is -1 where there is none
};

struct Settings {
    explicit Settings(const std::string& folder);

    // Returns the file's path, once it has matched its checksum.
    std::string checked(const std::string& name) const;
    Error damaged(const std::string& cause) const;

    std::string folder, id;
    std::map<std::string, std::string> sha256, xxh3_128;  // by name, and by SHA-256
    edge_info info{};
    Fit fit;
    double rescale;
    std::array<float, 3> mean, deviation;
    Tokenization tokenization;
    std::map<std::string, double> replay_cosine;  // the least, by tower
    Ranking ranking;
};

}  // namespace edge

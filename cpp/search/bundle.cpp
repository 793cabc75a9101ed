#include "bundle.h"

#include <fcntl.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <algorithm>
#include <numeric>

#include "probes.h"

using namespace edge;

namespace {

std::u32string text_of(const std::vector<char32_t>& padded) {
    return {padded.begin(), std::find(padded.begin(), padded.end(), 0)};
}

}  // namespace

std::shared_ptr<const Tokenizer> edge_bundle::tokenizer() {
    const std::lock_guard lock(loading_);
    if (tokenizer_) return tokenizer_;
    const auto loaded = std::make_shared<const Tokenizer>(settings);
    if (const Probes probes(settings); probes.has("token_ids")) {  // older bundles have none
        std::vector<std::vector<std::int64_t>> found;
        for (const auto& row : probes.rows<char32_t>("token_sentences")) found.push_back(loaded->encode(text_of(row)).ids);
        if (found != probes.rows<std::int64_t>("token_ids", settings.info.token_count)) {
            throw Error(EDGE_PROBE_FAILED, "The tokenizer does not give the ids in probes.npz. Link another sentencepiece.");
        }
    }
    return tokenizer_ = loaded;
}

std::shared_ptr<const Tower> edge_bundle::tower(const std::string& name) {
    const std::lock_guard lock(loading_);
    if (towers_[name]) return towers_[name];
    const auto loaded = std::make_shared<const Tower>(settings, name, name == "text" ? threads_ : 1);
    if (const std::string mark = mark_for(name); mark.empty() || access(mark.c_str(), F_OK) != 0) {
        run_probes(*loaded, name);
        // Without a place for the mark, they run each time.
        if (const int file = open(mark.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0600); file >= 0) close(file);
    }
    return towers_[name] = loaded;
}

void edge_bundle::run_probes(const Tower& tower, const std::string& name) {
    const Probes probes(settings);
    std::vector<std::vector<float>> found;
    if (name == "text") {
        for (const auto& row : probes.rows<char32_t>("sentences")) found.push_back(tower.embed(tokenizer()->encode(text_of(row)).ids));
    } else {
        const std::size_t size = 3 * std::size_t(settings.fit.width) * settings.fit.height;
        for (const auto& row : probes.rows<std::uint8_t>("pixels", size)) found.push_back(tower.embed(row));
    }
    const auto expected = probes.rows<float>(name + "_vectors", settings.info.dimension);
    if (expected.size() != found.size()) throw settings.damaged("probes.npz lacks a vector");
    for (std::size_t at = 0; at < found.size(); ++at) {
        const double cosine = std::inner_product(found[at].begin(), found[at].end(), expected[at].begin(), 0.0);
        if (cosine >= settings.replay_cosine.at(name)) continue;
        throw Error(EDGE_PROBE_FAILED, "The " + name + " tower has a cosine of " + std::to_string(cosine) +
                                           " to its probes. Link the ONNX Runtime that snapshot.json records.");
    }
}

// It changes with the bundle, the runtime and the system.
std::string edge_bundle::mark_for(const std::string& name) const {
    utsname system{};
    if (cache_folder_.empty() || uname(&system) != 0) return "";
    const std::string key = settings.id + Tower::runtime_version() + system.machine + system.nodename + system.version;
    const XXH64_hash_t digest = XXH3_64bits(key.data(), key.size());
    return cache_folder_ + "/" + name + "-" + hex(&digest, sizeof digest) + ".passed";
}

void edge_bundle::check() {
    for (const auto& file : settings.sha256) settings.checked(file.first);
    for (const std::string name : {"image", "text"}) run_probes(Tower(settings, name, threads_), name);
}

void edge_bundle::unload() {
    const std::lock_guard lock(loading_);
    towers_.clear();
    tokenizer_.reset();
}

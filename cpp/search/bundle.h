// A bundle's tokenizer and towers. Each loads at its first use, and must then pass its probes.
#pragma once

#include <mutex>

#include "tokenizer.h"
#include "tower.h"

struct edge_bundle {
    edge_bundle(const std::string& folder, std::string cache_folder, int threads)
        : settings(folder), cache_folder_(std::move(cache_folder)), threads_(threads) {}

    // A caller shares what it gets, so that unloading pulls nothing from under a run.
    std::shared_ptr<const edge::Tokenizer> tokenizer();
    std::shared_ptr<const edge::Tower> tower(const std::string& name);
    void check();
    void unload();

    const edge::Settings settings;

private:
    void run_probes(const edge::Tower& tower, const std::string& name);
    std::string mark_for(const std::string& name) const;

    const std::string cache_folder_;
    const int threads_;
    std::recursive_mutex loading_;
    std::shared_ptr<const edge::Tokenizer> tokenizer_;
    std::map<std::string, std::shared_ptr<const edge::Tower>> towers_;
};

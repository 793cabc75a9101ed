// edge-search BUNDLE FOLDER SENTENCE: indexes what is new in a folder of JPEGs, and prints the best ten.
#include <algorithm>
#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <future>
#include <map>
#include <memory>

#include <sched.h>
#include <sys/stat.h>

#ifdef __GLIBC__
#include <malloc.h>
#endif

#include "edge_search.h"
#include "jpeg.h"

namespace fs = std::filesystem;

namespace {

using Photos = std::map<std::uint64_t, std::string>;

void check(edge_status status) {
    if (status != EDGE_OK) throw std::runtime_error(edge_error_message());
}

// FNV-1a. An app would take its platform's id of the photo.
std::uint64_t id_of(const std::string& text) {
    std::uint64_t hash = 0xcbf29ce484222325;
    for (const unsigned char byte : text) hash = (hash ^ byte) * 0x100000001b3;
    return hash;
}

// A name may hold a tab, or what a terminal would obey.
std::string printable(const std::string& text) {
    std::string shown;
    unsigned char before = 0;
    for (const unsigned char byte : text) {
        const bool is_control = byte < 0x20 || byte == 0x7f || (before == 0xc2 && byte < 0xa0);
        if (is_control && byte >= 0x80) shown.pop_back();
        char spelled[5];
        std::snprintf(spelled, sizeof spelled, is_control ? "\\x%02x" : "%c", before = byte);
        shown += spelled;
    }
    return shown;
}

Photos photos_in(const fs::path& folder) {
    Photos photos;
    for (fs::recursive_directory_iterator at(folder, fs::directory_options::skip_permission_denied), end; at != end; ++at) {
        std::string suffix = at->path().extension();
        for (char& letter : suffix) letter |= 0x20;
        const std::string& path = at->path().native();
        struct stat file;
        if (at->path().filename().native()[0] == '.') {
            at.disable_recursion_pending();
        } else if ((suffix == ".jpg" || suffix == ".jpeg") && !stat(path.c_str(), &file) && S_ISREG(file.st_mode)) {
            const std::string inside = path.substr(folder.native().size());
            const auto changed = at->last_write_time().time_since_epoch().count();
            const std::string stamp = " " + std::to_string(file.st_size) + " " + std::to_string(std::int64_t(changed));
            photos[id_of(inside.substr(inside[0] == '/') + stamp)] = path;
        }
    }
    if (photos.empty()) throw std::runtime_error(folder.native() + " has no JPEG. Name a folder that does.");
    return photos;
}

int usable_cores() {
#ifdef __linux__
    if (cpu_set_t cores; sched_getaffinity(0, sizeof cores, &cores) == 0) return CPU_COUNT(&cores);
#endif
    return std::max<int>(std::thread::hardware_concurrency(), 1);
}

fs::path cache_folder() {
    const char *chosen = std::getenv("XDG_CACHE_HOME"), *home = std::getenv("HOME");
    if (!(chosen && *chosen) && !home) throw std::runtime_error("There is no place for the vectors. Set XDG_CACHE_HOME.");
    const fs::path folder = (chosen && *chosen ? fs::path(chosen) : fs::path(home) / ".cache") / "edge-search";
    fs::create_directories(folder);
    return folder;
}

void index(edge_bundle* bundle, const edge_info& info, edge_store* store, Photos photos) {
    std::size_t count;
    check(edge_store_ids(store, nullptr, 0, &count));
    std::vector<std::uint64_t> stored(count);
    check(edge_store_ids(store, stored.data(), stored.size(), &count));
    for (const std::uint64_t id : stored) {
        if (!photos.erase(id)) check(edge_store_remove(store, id));
    }
    const std::vector<Photos::value_type> fresh(photos.begin(), photos.end());
    if (!fresh.empty()) std::fprintf(stderr, "Photos to index: %zu\n", fresh.size());
    std::atomic<std::size_t> next = 0;
    const auto work = [&] {
        std::vector<float> vector(info.dimension);
        for (std::size_t at; (at = next++) < fresh.size();) {
            const auto& [id, path] = fresh[at];
            const Picture photo = read_jpeg(path, info.decode_side);
            if (!photo.error.empty()) {
                std::fprintf(stderr, "Skipped %s: %s.\n", printable(path).c_str(), photo.error.c_str());
                continue;
            }
            check(edge_embed_pixels(bundle, photo.rgb.data(), photo.rgb.size(), photo.width, photo.height, 0,
                                    vector.data(), vector.size()));
            check(edge_store_add(store, id, vector.data(), vector.size(), nullptr));
        }
    };
    std::vector<std::future<void>> workers(usable_cores());
    for (auto& worker : workers) worker = std::async(std::launch::async, work);
    for (auto& worker : workers) worker.get();
    check(edge_store_sync(store));
}

void search(const char* bundle_folder, const char* folder, const char* sentence) {
    const fs::path cache = cache_folder();
    edge_bundle* opened;
    check(edge_bundle_open(bundle_folder, cache.c_str(), std::min(usable_cores(), 4), &opened));
    const std::shared_ptr<edge_bundle> bundle(opened, edge_bundle_close);
    edge_info info;
    check(edge_bundle_info(opened, &info));
    const Photos photos = photos_in(folder);

    // The sentence first, so that a bad one fails at once. Then only one tower is ever in memory.
    std::vector<float> query(info.dimension);
    check(edge_embed_text(opened, sentence, query.data(), query.size()));
    edge_bundle_unload(opened);

    const std::string name = std::to_string(id_of(fs::canonical(folder))) + "-" + std::to_string(id_of(info.feature_version));
    edge_store* vectors;
    check(edge_store_open((cache / (name + ".vectors")).c_str(), opened, &vectors));
    const std::shared_ptr<edge_store> store(vectors, edge_store_close);
    index(opened, info, vectors, photos);

    edge_hit hits[10];
    std::size_t count;
    check(edge_store_search(vectors, query.data(), query.size(), nullptr, hits, std::size(hits), &count));
    if (!count) throw std::runtime_error("No photo could be decoded. Name another folder.");
    for (std::size_t at = 0; at < count; ++at) {
        std::printf("%.6f\t%s\n", hits[at].cosine, printable(photos.at(hits[at].id)).c_str());
    }
}

}  // namespace

int main(int count, char** words) {
#ifdef __GLIBC__
    mallopt(M_MMAP_THRESHOLD, 1 << 20);  // or it keeps freed weights and pictures
    mallopt(M_ARENA_MAX, 1);             // so that the workers reuse what the text tower freed
#endif
    try {
        if (count != 4) throw std::runtime_error("Use: edge-search BUNDLE FOLDER SENTENCE");
        search(words[1], words[2], words[3]);
        return 0;
    } catch (const std::exception& error) {
        std::fprintf(stderr, "error: %s\n", printable(error.what()).c_str());
        return 2;
    }
}

// The C functions. They check their arguments, and let no exception out.
#include <algorithm>
#include <cmath>
#include <cstdio>
#include <numeric>

#include "bundle.h"
#include "ranking.h"

using namespace edge;

struct edge_store {
    Store store;
    const Ranking ranking;
    Codes codes{};
    std::mutex mutex{};
};

namespace {

constexpr const char* null_argument = "An argument is NULL. Pass a handle that opened, and room for each result.";
thread_local char last_message[1024];

template <typename Work>
edge_status guarded(Work work) noexcept {
    const auto fail = [](edge_status status, const char* message) {
        std::snprintf(last_message, sizeof last_message, "%s", message);
        return status;
    };
    try {
        work();
        return EDGE_OK;
    } catch (const Error& error) {
        return fail(error.status, error.what());
    } catch (const std::bad_alloc&) {
        return fail(EDGE_NO_MEMORY, "Out of memory. Unload the bundle's towers, or embed fewer photos at once.");
    } catch (const std::exception& error) {
        return fail(EDGE_RUNTIME_ERROR, error.what());
    }
}

template <typename Work>
edge_status with_store(edge_store* store, Work work) noexcept {
    return guarded([&] {
        require(store, null_argument);
        const std::lock_guard lock(store->mutex);
        work(store->store);
    });
}

void check_vector(const float* vector, std::size_t dimension, const edge_info& info) {
    require(vector, null_argument);
    require(dimension == info.dimension, "A vector must have the bundle's dimension. edge_bundle_info gives it.");
}

std::vector<float> unit(const float* vector, std::size_t dimension, const edge_info& info) {
    check_vector(vector, dimension, info);
    const double length = std::sqrt(std::accumulate(vector, vector + dimension, 0.0, [](double sum, double x) { return sum + x * x; }));
    require(length > 0 && std::isfinite(length), "The vector is all zeros, or holds NaN or infinity.");
    std::vector<float> scaled(dimension);
    std::transform(vector, vector + dimension, scaled.begin(), [=](double x) { return float(x / length); });
    return scaled;
}

bool is_position(double latitude, double longitude) { return std::abs(latitude) <= 90 && std::abs(longitude) <= 180; }

void check_conditions(const edge_conditions& c) {
    require((c.periods || !c.period_count) && (c.places || !c.place_count), null_argument);
    require(c.period_count <= 1000 && c.place_count <= 1000, "A search may have 1,000 periods and 1,000 places.");
    require(std::all_of(c.periods, c.periods + c.period_count, [](edge_period p) { return p.first <= p.last; }),
            "A period must not end before it begins.");
    require(std::all_of(c.places, c.places + c.place_count, [](edge_place p) { return is_position(p.latitude, p.longitude) && p.radius_km > 0; }),
            "A place needs a latitude and a longitude in degrees, and a radius above 0.");
}

}  // namespace

const char* edge_error_message(void) { return last_message; }

edge_status edge_bundle_open(const char* folder, const char* cache_folder, int threads, edge_bundle** bundle) {
    if (bundle) *bundle = nullptr;
    return guarded([&] {
        require(folder && bundle, null_argument);
        require(*folder && threads >= 1 && threads <= 256, "Name a bundle's folder, and 1 to 256 threads.");
        *bundle = new edge_bundle(folder, cache_folder ? cache_folder : "", threads);
    });
}

edge_status edge_bundle_info(const edge_bundle* bundle, edge_info* info) {
    return guarded([&] { require(bundle && info, null_argument), *info = bundle->settings.info; });
}

edge_status edge_bundle_check(edge_bundle* bundle) {
    return guarded([&] { require(bundle, null_argument), bundle->check(); });
}

void edge_bundle_unload(edge_bundle* bundle) {
    if (bundle) guarded([&] { bundle->unload(); });
}

void edge_bundle_close(edge_bundle* bundle) { delete bundle; }

edge_status edge_tokenize(edge_bundle* bundle, const char* text, int64_t* ids, size_t token_count) {
    return guarded([&] {
        require(bundle && text && ids, null_argument);
        require(token_count == bundle->settings.info.token_count, "Make room for the bundle's token_count. edge_bundle_info gives it.");
        std::copy_n(bundle->tokenizer()->encode(from_utf8(text)).ids.begin(), token_count, ids);
    });
}

edge_status edge_embed_text(edge_bundle* bundle, const char* text, float* vector, size_t dimension) {
    return guarded([&] {
        require(bundle && text, null_argument);
        check_vector(vector, dimension, bundle->settings.info);
        const Tokens tokens = bundle->tokenizer()->encode(from_utf8(text));
        require(tokens.has_words, "The sentence has no words. Describe the photo: \"a dog in snow\".");
        std::copy_n(bundle->tower("text")->embed(tokens.ids).begin(), dimension, vector);
    });
}

edge_status edge_embed_pixels(edge_bundle* bundle, const uint8_t* rgb, size_t size, int width, int height, size_t stride,
                              float* vector, size_t dimension) {
    return guarded([&] {
        require(bundle && rgb, null_argument);
        check_vector(vector, dimension, bundle->settings.info);
        require(std::min(width, height) >= 1 && std::max(width, height) <= 65535 && 1e-6 * width * height <= 80,
                "A picture may have 1 to 65,535 pixels a side, and 80 megapixels. Decode it smaller.");
        const std::size_t row = 3 * std::size_t(width), step = stride ? stride : row;
        require(step >= row && size >= row && (size - row) / step >= std::size_t(height - 1),
                "The pixels do not fit their size and stride. Pass RGB, at three bytes a pixel.");
        const std::vector<std::uint8_t> fitted = resample({rgb, width, height, step}, bundle->settings.fit);
        std::copy_n(bundle->tower("image")->embed(fitted).begin(), dimension, vector);
    });
}

edge_status edge_store_open(const char* path, const edge_bundle* bundle, edge_store** store) {
    if (store) *store = nullptr;
    return guarded([&] {
        require(path && bundle && store, null_argument);
        *store = new edge_store{{path, bundle->settings.info}, bundle->settings.ranking};
    });
}

edge_status edge_store_add(edge_store* handle, uint64_t id, const float* vector, size_t dimension, const edge_facts* facts) {
    return with_store(handle, [&](Store& store) {
        const edge_facts known = facts ? *facts : edge_facts{NAN, NAN, NAN, NAN};
        require(is_position(known.latitude, known.longitude) || (std::isnan(known.latitude) && std::isnan(known.longitude)),
                "A position is a latitude and a longitude in degrees, or NAN for both.");
        store.append({0, id, false, known}, unit(vector, dimension, store.info));
    });
}

edge_status edge_store_remove(edge_store* handle, uint64_t id) {
    return with_store(handle, [&](Store& store) {
        if (store.rows_by_id().count(id)) store.append({0, id, true, {}}, std::vector<float>(store.info.dimension));
    });
}

edge_status edge_store_sync(edge_store* handle) {
    return with_store(handle, [&](Store& store) {
        if (store.is_mostly_dead()) handle->codes = {};  // the rows are about to get other numbers
        store.sync();
    });
}

edge_status edge_store_ids(edge_store* handle, uint64_t* ids, size_t capacity, size_t* count) {
    return with_store(handle, [&](const Store& store) {
        require(count && (ids || !capacity), null_argument);
        *count = 0;
        for (const auto& entry : store.rows_by_id()) {
            if ((*count)++ < capacity) *ids++ = entry.first;
        }
    });
}

edge_status edge_store_search(edge_store* handle, const float* query, size_t dimension, const edge_conditions* conditions,
                              edge_hit* hits, size_t k, size_t* count) {
    if (count) *count = 0;
    return with_store(handle, [&](const Store& store) {
        require(count && (hits || !k), null_argument);
        const edge_conditions wanted = conditions ? *conditions : edge_conditions{nullptr, 0, nullptr, 0, NAN};
        check_conditions(wanted);
        const auto found = rank(store, handle->codes, handle->ranking, unit(query, dimension, store.info), wanted, k);
        *count = std::copy(found.begin(), found.end(), hits) - hits;
    });
}

void edge_store_close(edge_store* store) {
    if (store) edge_store_sync(store);
    delete store;
}

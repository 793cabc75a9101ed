#include "ranking.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <queue>

extern "C" {
#include "top_k.h"
}

namespace edge {
namespace {

constexpr std::size_t frame_rows = 1024;
constexpr double day = 86400, earth_km = 6371, radians = 3.14159265358979323846 / 180;

using Scored = std::pair<float, std::size_t>;  // a cosine, and its row

double time_signal(const edge_facts& facts, const edge_conditions& wanted) {
    return std::any_of(wanted.periods, wanted.periods + wanted.period_count,
                       [&](edge_period p) { return p.first <= facts.taken_at && facts.taken_at <= p.last; });
}

double location_signal(const edge_facts& facts, const edge_conditions& wanted) {
    const auto haversine = [](double degrees) { return std::pow(std::sin(degrees * radians / 2), 2); };
    double best = 0;
    for (const edge_place* place = wanted.places; place != wanted.places + wanted.place_count; ++place) {
        const double across = std::cos(facts.latitude * radians) * std::cos(place->latitude * radians);
        const double h = haversine(facts.latitude - place->latitude) + across * haversine(facts.longitude - place->longitude);
        const double km = 2 * earth_km * std::asin(std::sqrt(std::min(h, 1.0)));
        best = std::max(best, km <= place->radius_km ? 1 : km <= 2 * place->radius_km ? 0.5 : 0);
    }
    return best;
}

// Reads rows by their ceilings, until none that is left can be among the best.
std::vector<Scored> best_of(const Store& store, std::vector<Scored>& ceilings, const std::vector<float>& query, std::size_t count) {
    std::priority_queue<Scored, std::vector<Scored>, std::greater<>> best;
    std::vector<float> vector;
    std::make_heap(ceilings.begin(), ceilings.end());
    while (!ceilings.empty() && (best.size() < count || ceilings[0].first >= best.top().first)) {
        const std::size_t row = ceilings[0].second;
        std::pop_heap(ceilings.begin(), ceilings.end());
        ceilings.pop_back();
        store.read(row, vector);
        best.push({float(std::inner_product(vector.begin(), vector.end(), query.begin(), 0.0)), row});
        if (best.size() > count) best.pop();
    }
    std::vector<Scored> found(best.size());
    for (auto at = found.rbegin(); at != found.rend(); ++at, best.pop()) *at = best.top();
    return found;
}

}  // namespace

// Any frame gives true ceilings, and one from a sample gives tight ones.
void Codes::fit_frame(const Store& store) {
    const std::size_t rows = store.records().size(), count = std::min(rows, frame_rows), size = store.info.dimension;
    std::vector<double> sums(size), squares(size);
    std::vector<float> vector;
    for (std::size_t at = 0; at < count; ++at) {
        store.read(at * rows / count, vector);
        for (std::size_t i = 0; i < size; ++i) sums[i] += vector[i] / count, squares[i] += vector[i] * vector[i] / count;
    }
    *this = {};
    for (std::size_t i = 0; i < size; ++i) {
        center_.push_back(float(sums[i]));
        spread_.push_back(float(std::sqrt(std::max(squares[i] - sums[i] * sums[i], 1e-8))));
    }
    fitted_on_ = rows;
    codes_.reserve(rows * size);
}

void Codes::encode(const std::vector<float>& vector) {
    const std::size_t size = vector.size(), start = scales_.size() * size;
    float scale = 1e-20f, lost = 0;
    for (std::size_t i = 0; i < size; ++i) scale = std::max(scale, std::abs(vector[i] - center_[i]) / spread_[i] / 127);
    codes_.resize(start + size);
    for (std::size_t i = 0; i < size; ++i) {
        const float centered = vector[i] - center_[i], step = scale * spread_[i];
        // In this order, min and max also tame a NaN.
        const int code = int(std::max(-127.0f, std::min(127.0f, centered / step)) + 128.5f) - 128;
        codes_[start + i] = std::int8_t(code);
        lost += (centered - code * step) * (centered - code * step);
    }
    residuals_.resize(scales_.size() + 1, std::sqrt(lost));
    scales_.push_back(scale);
}

std::vector<float> Codes::ceilings(const Store& store, const std::vector<float>& query) {
    const std::size_t rows = store.records().size();
    if (rows > 2 * fitted_on_) fit_frame(store);
    for (std::vector<float> vector; scales_.size() < rows; encode(vector)) store.read(scales_.size(), vector);

    dots_kernel kernels[DOTS_MAX_KERNELS];
    dots_available(kernels);
    const gallery all{rows, query.size(), nullptr, codes_.data(), scales_.data(), residuals_.data(), center_.data(), spread_.data()};
    std::vector<float> found(rows);
    if (rows && !ceilings_of(&all, query.data(), kernels[0].dots, found.data())) throw std::bad_alloc();
    return found;
}

std::vector<edge_hit> rank(const Store& store, Codes& codes, const Ranking& weights, const std::vector<float>& query,
                           const edge_conditions& wanted, std::size_t k) {
    // Photos that fit equally well, the best fit first. Each level gives its own candidates.
    std::map<std::pair<double, bool>, std::vector<Scored>, std::greater<>> levels;
    const std::vector<float> ceilings = codes.ceilings(store, query);
    for (std::size_t row = 0; row < ceilings.size(); ++row) {
        if (!store.is_live(row) || std::isnan(ceilings[row])) continue;
        const edge_facts& facts = store.records()[row].facts;
        const double time = time_signal(facts, wanted), location = location_signal(facts, wanted);
        const bool fits = (time || !wanted.period_count) && (location || !wanted.place_count);
        levels[{weights.time * time + weights.location * location, fits}].push_back({ceilings[row], row});
    }
    std::map<double, float, std::greater<>> tops;  // the best cosine of each fit
    for (auto& [level, rows] : levels) {
        rows = best_of(store, rows, query, std::max(k, weights.candidates));
        float& top = tops.emplace(level.first, -INFINITY).first->second;
        top = std::max(top, rows[0].first);
    }
    std::vector<edge_hit> hits;
    float best = -INFINITY;  // among the photos that fit at least as well
    for (const auto& [level, rows] : levels) {
        best = std::max(best, tops[level.first]);
        for (const auto& [cosine, row] : rows) {
            const Record& record = store.records()[row];
            const double semantic = 1 - weights.logit_scale * (double(best) - cosine) / weights.semantic_span;
            const double age = std::floor(wanted.now / day) - std::floor(record.facts.saved_at / day);
            const double freshness = std::isnan(age) ? 0 : std::exp2(-std::max(age, 0.0) / weights.half_life_days);
            const bool is_fair = weights.logit_scale * cosine + weights.logit_bias >= weights.fair_match;
            hits.push_back({record.id, weights.semantic * semantic + level.first + weights.freshness * freshness, cosine,
                            level.second && is_fair});
        }
    }
    std::stable_sort(hits.begin(), hits.end(), [](const edge_hit& a, const edge_hit& b) { return a.score > b.score; });
    hits.resize(std::min(hits.size(), k));
    return hits;
}

}  // namespace edge

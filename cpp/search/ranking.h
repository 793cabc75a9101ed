// Exact search of a store: int8 codes in memory rule most rows out, and the rest are read in float.
#pragma once

#include "settings.h"
#include "store.h"

namespace edge {

// As cookbook/vectors/codes.py makes them, for the kernels' top_k.h.
class Codes {
public:
    // For each row, a cosine that its own does not exceed.
    std::vector<float> ceilings(const Store& store, const std::vector<float>& query);

private:
    void fit_frame(const Store& store);
    void encode(const std::vector<float>& vector);

    std::size_t fitted_on_ = 0;
    std::vector<float> center_, spread_, scales_, residuals_;
    std::vector<std::int8_t> codes_;
};

// Best first, as cookbook/photos/search/ranking.py scores them.
std::vector<edge_hit> rank(const Store& store, Codes& codes, const Ranking& ranking, const std::vector<float>& query,
                           const edge_conditions& conditions, std::size_t k);

}  // namespace edge

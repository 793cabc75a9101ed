// From a sentence to token ids, as cookbook/inputs/tokens.py does it.
#pragma once

#include <sentencepiece_processor.h>

#include <vector>

#include "settings.h"

namespace edge {

struct Tokens {
    std::vector<std::int64_t> ids;
    bool has_words;
};

class Tokenizer {
public:
    explicit Tokenizer(const Settings& settings);
    Tokens encode(const std::u32string& text) const;

private:
    const Settings& settings_;
    sentencepiece::SentencePieceProcessor pieces_;
};

std::u32string from_utf8(const char* text);

}  // namespace edge

#include "tokenizer.h"

#include <algorithm>
#include <utility>

#include "unicode_tables.h"

namespace edge {
namespace {

constexpr std::size_t most_characters = 100'000;
constexpr std::u32string_view punctuation = UR"(!"#$%&'()*+,-./:;<=>?@[\]^_`{|}~)";
// Python's, and sentencepiece's own mark for a space.
constexpr std::u32string_view spaces =
    U"\t\n\v\f\r\x1c\x1d\x1e\x1f \x85\xa0\u1680\u2000\u2001\u2002\u2003\u2004\u2005\u2006\u2007\u2008\u2009\u200a"
    U"\u2028\u2029\u202f\u205f\u3000\u2581";

template <std::size_t count>
int look_up(const Run (&runs)[count], int code) {
    const Run* run = std::lower_bound(runs, runs + count, code, [](Run r, int c) { return r.last < c; });
    return run != runs + count && code >= run->first && (code - run->first) % run->step == 0 ? run->value : 0;
}

template <typename Iterator>
bool leads_to_a_letter(Iterator at, Iterator end) {
    at = std::find_if(at, end, [](char32_t code) { return look_up(case_roles, code) != 2; });
    return at != end && look_up(case_roles, *at) == 1;
}

// Not the platform's: that depends on the locale, and in Turkish lowers I to another letter.
std::u32string lowered(const std::u32string& text) {
    std::u32string result;
    for (auto at = text.begin(); at != text.end(); ++at) {
        const bool is_final_sigma = *at == U'\u03a3' && leads_to_a_letter(std::make_reverse_iterator(at), text.rend()) &&
                                    !leads_to_a_letter(at + 1, text.end());
        result += is_final_sigma ? U'\u03c2' : char32_t(*at + look_up(to_lower, *at));
        if (*at == U'\u0130') result += U'\u0307';
    }
    return result;
}

void append_utf8(std::string& text, char32_t code) {
    const int more = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
    text += char((more ? 0xff80 >> more : 0) | code >> 6 * more);
    for (int left = more; left-- > 0;) text += char(0x80 | (code >> 6 * left & 0x3f));
}

}  // namespace

std::u32string from_utf8(const char* text) {
    const char* invalid = "The text is not UTF-8. From Java, pass getBytes(UTF_8), and not GetStringUTFChars.";
    std::u32string codes;
    for (auto at = reinterpret_cast<const unsigned char*>(text); *at;) {
        const int more = (*at >= 0xc0) + (*at >= 0xe0) + (*at >= 0xf0);
        require(*at < 0x80 || (more && *at < 0xf8), invalid);
        char32_t code = *at++ & (more ? 0x3f >> more : 0x7f);
        for (int left = more; left > 0; --left) {
            require((*at & 0xc0) == 0x80, invalid);
            code = code << 6 | (*at++ & 0x3f);
        }
        constexpr char32_t least[] = {0, 0x80, 0x800, 0x10000};
        require(code >= least[more] && code <= 0x10ffff && (code < 0xd800 || code > 0xdfff), invalid);
        require((codes += code).size() <= most_characters, "A text may have 100,000 characters. Shorten this one.");
    }
    return codes;
}

Tokenizer::Tokenizer(const Settings& settings) : settings_(settings) {
    if (!pieces_.Load(settings.checked("tokenizer.model")).ok()) throw settings.damaged("tokenizer.model cannot be read");
}

Tokens Tokenizer::encode(const std::u32string& text) const {
    const Tokenization& how = settings_.tokenization;
    std::string words;
    bool is_apart = false;
    for (const char32_t code : how.lowercase ? lowered(text) : text) {
        if (spaces.find(code) != spaces.npos) {
            is_apart = !words.empty();
        } else if (!how.strip_punctuation || punctuation.find(code) == punctuation.npos) {
            if (std::exchange(is_apart, false)) words += ' ';
            append_utf8(words, code);
        }
    }
    std::vector<int> pieces;
    if (!pieces_.Encode(words, &pieces).ok()) throw settings_.damaged("tokenizer.model fails on this text");

    std::vector<std::int64_t> ids(how.start_id >= 0, how.start_id);
    pieces.resize(std::min(pieces.size(), settings_.info.token_count - ids.size() - 1));
    ids.insert(ids.end(), pieces.begin(), pieces.end());
    ids.push_back(how.end_id);
    ids.resize(settings_.info.token_count, how.pad_id);
    return {ids, !pieces.empty()};
}

}  // namespace edge

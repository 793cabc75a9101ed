#include "config.h"

#include <algorithm>
#include <cctype>
#include <cmath>
#include <fstream>
#include <locale>
#include <map>
#include <sstream>

namespace edge {
namespace {

constexpr std::size_t largest_file = 1 << 16;

std::string lowered(std::string text) {
    for (char& letter : text) letter = std::tolower(static_cast<unsigned char>(letter));
    return text;
}

// Up to a ; or # that starts the line or follows a space, outside quotes.
std::string without_comment(const std::string& line) {
    bool quoted = false;
    for (std::size_t at = 0; at < line.size(); ++at) {
        quoted ^= line[at] == '"';
        const bool after_space = at == 0 || line[at - 1] == ' ' || line[at - 1] == '\t';
        if (!quoted && after_space && (line[at] == ';' || line[at] == '#')) return line.substr(0, at);
    }
    return line;
}

// Each getter takes its key out, so that what is left at the end is unknown.
class Settings {
public:
    std::string error;

    explicit Settings(std::string text) {
        if (text.rfind("\xEF\xBB\xBF", 0) == 0) text.erase(0, 3);
        std::replace(text.begin(), text.end(), '\r', '\n');
        std::istringstream lines(text);
        std::string section;
        for (std::string line; std::getline(lines, line);) {
            line = trimmed(without_comment(line));
            if (line.empty()) continue;
            const std::size_t equals = line.find_first_of("=:");
            if (line.front() == '[' && line.back() == ']') {
                section = lowered(trimmed(line.substr(1, line.size() - 2)));
            } else if (equals == std::string::npos) {
                fail("'" + line + "' is neither a [section] nor key = value");
            } else {
                add(section + "." + lowered(trimmed(line.substr(0, equals))),
                    trimmed(line.substr(equals + 1)));
            }
        }
    }

    bool has(const std::string& key) const { return values_.count(key) > 0; }

    std::string text(const std::string& key) {
        auto found = values_.extract(key);
        if (found) return found.mapped();
        fail(key + " is missing");
        return "";
    }

    template <typename Number>
    Number number(const std::string& key, Number least, Number most, bool hexadecimal = false) {
        std::istringstream stream = numbers_in(text(key));
        if (hexadecimal) stream >> std::hex;
        Number value{};
        if (!(stream >> value) || !stream.eof() || value < least || value > most) {
            fail(key + " must be a whole number from " + std::to_string(least) + " to " +
                 std::to_string(most));
        }
        return value;
    }

    std::array<float, 3> triple(const std::string& key) {
        std::string listed = text(key);
        std::replace(listed.begin(), listed.end(), ',', ' ');
        std::istringstream stream = numbers_in(trimmed(listed));
        std::array<float, 3> values{};
        if (!(stream >> values[0] >> values[1] >> values[2]) || !stream.eof()) {
            fail(key + " must be three numbers with decimal points, as in 127.5, 127.5, 127.5");
        }
        return values;
    }

    bool flag(const std::string& key) {
        return choice<bool>(key, {{"true", true}, {"yes", true}, {"on", true}, {"1", true},
                                  {"false", false}, {"no", false}, {"off", false}, {"0", false}});
    }

    template <typename Value>
    Value choice(const std::string& key, const std::map<std::string, Value>& known) {
        const auto found = known.find(lowered(text(key)));
        if (found != known.end()) return found->second;
        std::string names;
        for (const auto& [name, value] : known) names += (names.empty() ? "" : ", ") + name;
        fail(key + " must be one of " + names);
        return {};
    }

    // A misspelt key explains the missing one, so it takes that message's place.
    void refuse_the_rest() {
        const bool missed_one = error.find(" is missing") != std::string::npos;
        if (!values_.empty() && (error.empty() || missed_one)) {
            error = values_.begin()->first + " is unknown" + (missed_one ? ", and " + error : "");
        }
    }

    void fail(const std::string& message) {
        if (error.empty()) error = message;
    }

private:
    static std::istringstream numbers_in(const std::string& text) {
        std::istringstream stream(text);
        stream.imbue(std::locale::classic());  // the app's own may want decimal commas
        return stream;
    }

    void add(const std::string& key, std::string value) {
        if (value.size() > 1 && value.front() == value.back() &&
            (value.front() == '"' || value.front() == '\'')) {
            value = value.substr(1, value.size() - 2);
        }
        if (!values_.emplace(key, value).second) fail(key + " is given twice");
    }

    std::map<std::string, std::string> values_;
};

}  // namespace

std::string trimmed(const std::string& text) {
    const char* const blank = " \t\r\n\x1a";
    const std::size_t first = text.find_first_not_of(blank);
    if (first == std::string::npos) return "";
    return text.substr(first, text.find_last_not_of(blank) - first + 1);
}

std::string read_config(const std::string& path, Config& config) {
    std::ifstream file(path, std::ios::binary);
    if (!file) return "Cannot open " + path + ". Name a bundle's ncnn_config.ini.";
    std::string text(largest_file + 1, '\0');
    text.resize(file.read(text.data(), text.size()).gcount());
    if (text.empty() || text.size() > largest_file || text.find('\0') != std::string::npos) {
        return path + " is not an INI file in UTF-8, of 64 KB at most. Save it as one.";
    }

    Settings settings(text);
    const std::string folder = path.substr(0, path.find_last_of("/\\") + 1);
    const auto beside = [&](const std::string& key) {
        const std::string name = settings.text(key);
        return name.empty() || name.front() == '/' ? name : folder + name;
    };
    if (settings.has("model.feature_version")) settings.text("model.feature_version");
    config.param = beside("model.param");
    config.bin = beside("model.bin");
    config.labels = settings.has("model.labels") ? beside("model.labels") : "";
    config.param_crc32 = settings.number<std::uint32_t>("model.param_crc32", 0, ~0u, true);
    config.bin_crc32 = settings.number<std::uint32_t>("model.bin_crc32", 0, ~0u, true);
    config.input_blob = settings.text("model.input_blob");
    config.output_blob = settings.text("model.output_blob");

    Fit& fit = config.fit;
    fit.width = settings.number("input.width", 1, 4096);
    fit.height = settings.number("input.height", 1, 4096);
    config.mean = settings.triple("input.mean");
    config.norm = settings.triple("input.norm");
    fit.shorter_side = settings.number("input.shorter_side", 0, 4096);
    if (fit.shorter_side && fit.shorter_side < std::max(fit.width, fit.height)) {
        settings.fail("input.shorter_side must be 0, or at least the width and the height");
    }
    fit.crop_floor = settings.has("input.crop_floor") && settings.flag("input.crop_floor");
    fit.filter = settings.choice<Filter>("input.filter", {{"bilinear", Filter::bilinear},
                                                          {"bicubic", Filter::bicubic},
                                                          {"lanczos", Filter::lanczos}});

    config.threads = settings.number("runtime.threads", 1, 1024);
    config.use_vulkan = settings.flag("runtime.use_vulkan");
    config.use_fp16 = settings.flag("runtime.use_fp16");
    config.use_bf16 = settings.flag("runtime.use_bf16");
    settings.refuse_the_rest();
    return settings.error.empty() ? "" : "Correct " + path + ": " + settings.error + ".";
}

}  // namespace edge

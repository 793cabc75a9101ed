#include "store.h"

#include <fcntl.h>

#include <cstdio>
#include <cstring>

namespace edge {
namespace {

struct Header {
    std::uint64_t checksum;  // of the rest
    char magic[8];
    std::uint32_t format, dimension;
    char feature_version[32];
    std::uint64_t synced;  // records. One of these that is bad is damage, and a later one a torn write
};
static_assert(sizeof(Header) == 64 && sizeof(Record) == 56 && __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__);

constexpr char magic[] = "EDGEVECS";
constexpr std::uint32_t format = 1;

std::uint64_t checksum_of(const void* bytes, std::size_t size) {
    return XXH3_64bits(static_cast<const char*>(bytes) + 8, size - 8);
}

Error damaged(const File& file, const std::string& cause) {
    return Error(EDGE_DAMAGED, file.path + " was left as it is: " + cause + ". Restore it, or index into a new file.");
}

void sync_folder_of(const std::string& path) {
    File(path.substr(0, path.rfind('/') + 1) + ".", O_RDONLY).sync();
}

}  // namespace

Store::Store(const std::string& path, const edge_info& bundle) : info(bundle), file_(path, O_RDWR | O_CREAT) {
    file_.lock();
    if (!file_.size()) {
        write_header(file_, 0);
        sync_folder_of(path);
    }
    Header header;
    file_.read(&header, sizeof header, 0);
    if (std::memcmp(header.magic, magic, sizeof header.magic)) throw damaged(file_, "it is no store of vectors");
    if (header.checksum != checksum_of(&header, sizeof header)) throw damaged(file_, "its header is damaged");
    if (header.format > format) throw Error(EDGE_NEWER_FORMAT, path + " is of a newer format. Upgrade edge_search to open it.");
    if (header.dimension != info.dimension || std::memcmp(header.feature_version, info.feature_version, sizeof info.feature_version)) {
        throw Error(EDGE_OTHER_VERSION, path + " holds vectors of another feature_version. Embed the photos into a new file.");
    }
    synced_ = header.synced;
    for (const std::uint64_t size = file_.size(); offset_of(records_.size() + 1) <= size;) {
        const std::vector<char> bytes = whole_record(records_.size());
        if (bytes.empty()) break;
        Record record;
        std::memcpy(&record, bytes.data(), sizeof record);
        note(record);
    }
    if (records_.size() < synced_) throw damaged(file_, "it is damaged or cut short");
    if (file_.size() > offset_of(records_.size())) file_.truncate(offset_of(records_.size()));
}

std::uint64_t Store::offset_of(std::size_t row) const { return sizeof(Header) + std::uint64_t(row) * record_bytes(); }

// Empty unless it matches its checksum.
std::vector<char> Store::whole_record(std::size_t row) const {
    std::vector<char> bytes(record_bytes());
    file_.read(bytes.data(), bytes.size(), offset_of(row));
    const std::uint64_t checksum = checksum_of(bytes.data(), bytes.size());
    if (std::memcmp(&checksum, bytes.data(), sizeof checksum)) bytes.clear();
    return bytes;
}

void Store::note(const Record& record) {
    records_.push_back(record);
    live_flags_.resize(records_.size(), !record.is_removal);
    if (const auto earlier = rows_.find(record.id); earlier != rows_.end()) live_flags_[earlier->second] = false;
    if (record.is_removal) rows_.erase(record.id);
    else rows_[record.id] = records_.size() - 1;
}

void Store::append(const Record& record, const std::vector<float>& vector) {
    std::vector<char> bytes(record_bytes());
    std::memcpy(bytes.data(), &record, sizeof record);
    std::memcpy(&bytes[sizeof record], vector.data(), bytes.size() - sizeof record);
    const std::uint64_t checksum = checksum_of(bytes.data(), bytes.size());
    std::memcpy(bytes.data(), &checksum, sizeof checksum);
    file_.write(bytes.data(), bytes.size(), offset_of(records_.size()));
    note(record);
}

void Store::read(std::size_t row, std::vector<float>& vector) const {
    const std::vector<char> bytes = whole_record(row);
    if (bytes.empty()) throw damaged(file_, "a vector is damaged");
    vector.resize(info.dimension);
    std::memcpy(vector.data(), &bytes[sizeof(Record)], bytes.size() - sizeof(Record));
}

void Store::write_header(File& file, std::uint64_t synced) const {
    Header header{0, {}, format, std::uint32_t(info.dimension), {}, synced};
    std::memcpy(header.magic, magic, sizeof header.magic);
    std::memcpy(header.feature_version, info.feature_version, sizeof info.feature_version);
    header.checksum = checksum_of(&header, sizeof header);
    if (synced) file.sync();  // the records first, so that the header never promises too many
    file.write(&header, sizeof header, 0);
    file.sync();
}

void Store::sync() {
    if (synced_ != records_.size()) write_header(file_, records_.size());
    synced_ = records_.size();
    if (is_mostly_dead()) compact();
}

void Store::compact() {
    File draft(file_.path + ".partial", O_RDWR | O_CREAT | O_TRUNC);
    std::vector<Record> kept;
    try {
        draft.lock();
        for (std::size_t row = 0; row < records_.size(); ++row) {
            if (!is_live(row)) continue;
            const std::vector<char> bytes = whole_record(row);
            if (bytes.empty()) throw damaged(file_, "a vector is damaged");
            draft.write(bytes.data(), bytes.size(), offset_of(kept.size()));
            kept.push_back(records_[row]);
        }
        write_header(draft, kept.size());
        if (std::rename(draft.path.c_str(), file_.path.c_str())) throw Error(EDGE_FILE_ERROR, "Cannot replace " + file_.path + ".");
    } catch (...) {
        std::remove(draft.path.c_str());
        throw;
    }
    file_.swap(draft);
    records_.clear(), live_flags_.clear(), rows_.clear();
    for (const Record& record : kept) note(record);
    synced_ = records_.size();
    sync_folder_of(file_.path);
}

}  // namespace edge

// The file of vectors: a header, and then records that are only ever appended.
#pragma once

#include <unordered_map>
#include <vector>

#include "files.h"

namespace edge {

struct Record {
    std::uint64_t checksum;  // of the rest, with the vector that follows
    std::uint64_t id, is_removal;
    edge_facts facts;
};

class Store {
public:
    Store(const std::string& path, const edge_info& info);

    void append(const Record& record, const std::vector<float>& vector);
    void read(std::size_t row, std::vector<float>& vector) const;
    void sync();  // which rewrites a file that is mostly dead
    bool is_mostly_dead() const { return records_.size() > 2 * rows_.size(); }

    bool is_live(std::size_t row) const { return live_flags_[row]; }
    const std::vector<Record>& records() const { return records_; }
    const std::unordered_map<std::uint64_t, std::size_t>& rows_by_id() const { return rows_; }

    const edge_info info;

private:
    std::size_t record_bytes() const { return sizeof(Record) + info.dimension * sizeof(float); }
    std::uint64_t offset_of(std::size_t row) const;
    std::vector<char> whole_record(std::size_t row) const;
    void note(const Record& record);
    void write_header(File& file, std::uint64_t synced) const;
    void compact();

    File file_;
    std::uint64_t synced_ = 0;
    std::vector<Record> records_;
    std::vector<bool> live_flags_;
    std::unordered_map<std::uint64_t, std::size_t> rows_;
};

}  // namespace edge

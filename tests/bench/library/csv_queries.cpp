// The peer of `znear nearest --queries`: a program written for just that job, on tuned nanoflann.
#include <charconv>
#include <iostream>

#include "nanoflann_peer.hpp"

namespace {

enum { K = 10, BUFFER_BYTES = 1 << 16, MOST_ROW_BYTES = 80 };

// The file has numbers alone, each followed by one separator.
std::vector<double> read_queries(const std::string &path) {
    std::string text(std::filesystem::file_size(path), 0);
    std::ifstream(path, std::ios::binary).read(text.data(), static_cast<std::streamsize>(text.size()));
    std::vector<double> values;
    for (const char *at = text.data(), *end = at + text.size(); at < end; at++) {
        const auto parsed = std::from_chars(at, end, values.emplace_back());
        require(parsed.ec == std::errc(), "the queries are not all numbers");
        at = parsed.ptr;
    }
    return values;
}

template <class Number> char *append_cell(char *out, Number number, char separator) {
    out = std::to_chars(out, out + 32, number).ptr;
    *out = separator;
    return out + 1;
}

void write_answers(const std::string &path, const Neighbours &found) {
    std::ofstream file(path, std::ios::binary);
    file << "query,id,distance\n";
    std::vector<char> buffer(BUFFER_BYTES + MOST_ROW_BYTES);
    char *out = buffer.data();
    for (size_t i = 0; i < found.rows.size(); i++) {
        out = append_cell(out, i / K, ',');
        out = append_cell(out, found.rows[i], ',');
        out = append_cell(out, std::sqrt(found.distances[i]), '\n');
        if (out - buffer.data() < BUFFER_BYTES && i + 1 < found.rows.size()) continue;
        file.write(buffer.data(), out - buffer.data());
        out = buffer.data();
    }
    require(file.flush().good(), "cannot write the answers");
}

template <int Width> void run(const Workload &work, const std::string &queries, const std::string &answers) {
    Nanoflann<Width> peer(work, true);
    Neighbours found;
    peer.choose_tree([&] { return seconds([&] { peer.search_batch(work.queries.values, K, found); }); });
    for (std::string line; std::getline(std::cin, line);) {
        std::filesystem::remove(answers);
        const double time = seconds([&] {
            peer.search_batch(read_queries(queries), K, found);
            for (uint32_t &row : found.rows) row = peer.ids[row];
            write_answers(answers, found);
        });
        std::cout << 1000 * time << '\n' << std::flush;
    }
}

} // namespace

// Does the job once for each line of its input, and prints the milliseconds that it took.
void answer_csv_queries(const Workload &work, const std::string &queries, const std::string &answers) {
    require(!work.geo, "the points must be Euclidean");
    with_peer_width(work, [&](auto width) { run<width()>(work, queries, answers); });
}

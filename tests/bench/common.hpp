// What the benchmark programs share: inputs, timing, and the lines they print for the driver.
#pragma once

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <string>
#include <vector>

// Points, one after another, from a file of raw doubles.
struct Points {
    int width;
    std::vector<double> values;

    Points(const std::string &path, int width) : width(width), values(std::filesystem::file_size(path) / 8) {
        std::ifstream(path, std::ios::binary)
            .read(reinterpret_cast<char *>(values.data()), static_cast<std::streamsize>(values.size() * 8));
    }

    size_t size() const {
        return values.size() / width;
    }

    const double *operator[](size_t i) const {
        return &values[i * width];
    }
};

inline void require(bool holds, const char *complaint) {
    if (holds) return;
    std::fprintf(stderr, "benchmark failed: %s\n", complaint);
    std::exit(1);
}

inline double clock_seconds() {
    return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

template <class Work> double seconds(Work work) {
    double start = clock_seconds();
    work();
    return clock_seconds() - start;
}

// Takes each side's seconds for all the operations, and prints its nanoseconds for one.
inline void print_times(const std::string &work, size_t operations, double ours, double theirs) {
    double scale = 1e9 / static_cast<double>(operations);
    std::printf("%s\t%.1f\t%.1f\n", work.c_str(), ours * scale, theirs * scale);
}

// The two sides take turns, so that a noisy moment cannot favour one, and each keeps its best time.
template <class Ours, class Theirs>
void race(const std::string &work, size_t operations, int rounds, Ours ours, Theirs theirs) {
    double best_ours = INFINITY, best_theirs = INFINITY;
    for (int round = 0; round < rounds; round++) {
        best_ours = std::min(best_ours, ours());
        best_theirs = std::min(best_theirs, theirs());
    }
    print_times(work, operations, best_ours, best_theirs);
}

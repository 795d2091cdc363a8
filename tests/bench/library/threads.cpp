// Batches of searches on two threads, beside one thread.
#include <atomic>
#include <random>
#include <thread>

#include "workload.hpp"

namespace {

enum { BATCH = 10000, PASSES = 4, MOVES_PER_MILLISECOND = 50 };

// The threads share out the batches, and each batch reads a snapshot of its own.
double time_readers(znear_index *index, const Points &queries, int count) {
    std::atomic<size_t> next{0};
    auto read = [&] {
        Results results;
        znear_query query = query_for(10);
        for (size_t first; (first = next.fetch_add(BATCH)) < PASSES * queries.size();) {
            first %= queries.size();
            size_t some = std::min<size_t>(BATCH, queries.size() - first);
            znear_view *snapshot;
            must(znear_snapshot_take(index, &snapshot));
            must(znear_nearest(snapshot, &query, queries[first], some, &results));
            require(results.count == 10 * some, "an answer is short");
            znear_snapshot_release(snapshot);
        }
    };
    return seconds([&] {
        std::vector<std::thread> readers(count);
        for (auto &reader : readers) reader = std::thread(read);
        for (auto &reader : readers) reader.join();
    });
}

void keep_moving(znear_index *index, const Points &points, const std::atomic<bool> &done) {
    std::mt19937_64 random(1);
    for (auto due = std::chrono::steady_clock::now(); !done; due += std::chrono::milliseconds(1)) {
        std::this_thread::sleep_until(due);
        for (int i = 0; i < MOVES_PER_MILLISECOND; i++)
            must(znear_put(index, random() % points.size(), points[random() % points.size()]));
    }
}

} // namespace

void bench_threads(const Workload &work) {
    Index index = loaded_index(work, work.points);
    auto compare = [&](const char *name) {
        race(
            name, PASSES * work.queries.size(), 9, [&] { return time_readers(index.get(), work.queries, 2); },
            [&] { return time_readers(index.get(), work.queries, 1); });
    };
    compare("k=10, 2 threads");
    std::atomic<bool> done{false};
    std::thread writer([&] { keep_moving(index.get(), work.points, done); });
    compare("with 50k moves/s");
    done = true;
    writer.join();
}

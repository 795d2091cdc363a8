// Searches in an index that has been written to for a long time, beside the same points freshly loaded.
#include <random>

#include "workload.hpp"

void bench_churn(const Workload &work) {
    const Points &start = work.points;
    size_t count = start.size();
    int width = start.width;
    Points now = start;
    Index churned = loaded_index(work, start);
    std::mt19937_64 random(1);
    std::vector<size_t> order(count);
    std::iota(order.begin(), order.end(), 0);

    // A step takes a point 0.2% of the way to another, which is a few neighbours' distance.
    for (int round = 0; round < 10; round++) {
        std::shuffle(order.begin(), order.end(), random);
        for (size_t i : order) {
            const double *toward = start[random() % count];
            for (int axis = 0; axis < width; axis++)
                now.values[i * width + axis] += (toward[axis] - now[i][axis]) / 500;
            must(znear_put(churned.get(), i, now[i]));
        }
    }
    for (size_t turn = 0; turn < count / 2; turn++) {
        size_t i = order[turn];
        const double *beside = start[random() % count];
        for (int axis = 0; axis < width; axis++)
            now.values[i * width + axis] = beside[axis] + (now[i][axis] - beside[axis]) / 500;
        must(znear_delete(churned.get(), i, nullptr));
        must(znear_put(churned.get(), count + i, now[i]));
    }

    Index fresh = loaded_index(work, now);
    std::vector<double> ours, theirs;
    race(
        "k=10", work.queries.size(), 7, [&] { return time_nearest(churned.get(), work.queries, 10, ours); },
        [&] { return time_nearest(fresh.get(), work.queries, 10, theirs); });
    require(ours == theirs, "the churned and the fresh index disagree");
}

// Insertion and deletion in batches, beside Boost's R-tree.
//
// Both sides bulk load a random nine tenths of the points, insert the last tenth, and then delete a random tenth of
// all.
#include <random>

#include "boost_tree.hpp"
#include "morton_order.hpp"

namespace {

enum { ROUNDS = 3, CHECKED_QUERIES = 2000, K = 10 };

// Some of a workload's points. An id is the point's place in the workload.
struct Rows {
    std::vector<uint64_t> ids;
    std::vector<double> points;

    Rows(const Points &all, const uint64_t *first, size_t count) : ids(first, first + count) {
        for (uint64_t id : ids) points.insert(points.end(), all[id], all[id] + all.width);
    }
};

struct Plan {
    Rows loaded, inserted, deleted;
};

Plan make_plan(const Points &points) {
    const size_t tenth = points.size() / 10;
    const size_t rest = points.size() - tenth;
    require(tenth > 0, "there are too few points");
    std::vector<uint64_t> order(points.size());
    std::iota(order.begin(), order.end(), 0);
    std::mt19937_64 random(1);
    std::shuffle(order.begin(), order.end(), random);
    std::sort(order.data(), order.data() + rest);
    Rows loaded(points, order.data(), rest);
    Rows inserted(points, order.data() + rest, tenth);
    std::shuffle(order.begin(), order.end(), random);
    return {std::move(loaded), std::move(inserted), Rows(points, order.data(), tenth)};
}

void write_rows(const Index &index, znear_action action, const Rows &rows, size_t batch_size) {
    const size_t width = rows.points.size() / rows.ids.size();
    for (size_t at = 0; at < rows.ids.size(); at += batch_size) {
        znear_change change{};
        change.action = action;
        change.count = std::min(batch_size, rows.ids.size() - at);
        change.ids.numbers = &rows.ids[at];
        change.points = action == ZNEAR_PUT ? &rows.points[at * width] : nullptr;
        const znear_batch batch{&change, 1, 0};
        znear_outcome outcome{};
        must(znear_write(index.get(), &batch, &outcome));
        require(outcome.applied == change.count, "znear did not apply every row");
    }
}

// The best times so far, in seconds.
struct Times {
    double insert = INFINITY;
    double remove = INFINITY;
};

Index time_ours(const Workload &work, const Plan &plan, size_t batch_size, Times &best) {
    Index index = empty_index(work);
    write_rows(index, ZNEAR_PUT, plan.loaded, plan.loaded.ids.size());
    must(znear_settle(index.get()));
    best.insert = std::min(best.insert, seconds([&] { write_rows(index, ZNEAR_PUT, plan.inserted, batch_size); }));
    best.remove = std::min(best.remove, seconds([&] { write_rows(index, ZNEAR_DELETE, plan.deleted, batch_size); }));
    return index;
}

template <int Width> struct Contestants {
    using Peer = Boost<Width>;
    using Entries = std::vector<typename Peer::Entry>;

    static Entries entries_of(const Workload &work, const Rows &rows) {
        Entries entries;
        entries.reserve(rows.ids.size());
        for (uint64_t id : rows.ids) entries.emplace_back(Peer::point(work, work.points[id]), id);
        return entries;
    }

    // Sorts each batch into Morton order, as znear does, and then calls `write` for each entry.
    template <class Write> static double time_sorted(const Workload &work, const Rows &rows, size_t size, Write write) {
        const Entries entries = entries_of(work, rows);
        const int width = work.points.width;
        MortonOrder order(width);
        return seconds([&] {
            for (size_t at = 0; at < entries.size(); at += size)
                for (uint32_t row : order.of(&rows.points[at * width], std::min(size, entries.size() - at)))
                    write(entries[at + row]);
        });
    }

    // The R-tree has no id table, and is told where each point to delete is.
    template <class Tree> static Tree time_theirs(const Workload &work, const Plan &plan, size_t size, Times &best) {
        Tree tree(entries_of(work, plan.loaded));
        auto insert = [&](const auto &entry) { tree.insert(entry); };
        auto remove = [&](const auto &entry) { tree.remove(entry); };
        best.insert = std::min(best.insert, time_sorted(work, plan.inserted, size, insert));
        best.remove = std::min(best.remove, time_sorted(work, plan.deleted, size, remove));
        return tree;
    }

    template <class Tree> static void require_same_answers(const Workload &work, const Index &index, const Tree &tree) {
        must(znear_check(index.get()));
        znear_info info;
        znear_describe(znear_live(index.get()), &info);
        require(info.stored == tree.size(), "znear and the peer hold different numbers of points");
        const znear_query query = query_for(K);
        Results results;
        for (size_t i = 0; i < std::min<size_t>(CHECKED_QUERIES, work.queries.size()); i++) {
            const auto centre = Peer::point(work, work.queries[i]);
            Entries found;
            tree.query(geometry::index::nearest(centre, K), std::back_inserter(found));
            double farthest = 0;
            for (const auto &entry : found)
                farthest = std::max(farthest, geometry::comparable_distance(centre, entry.first));
            must(znear_nearest(znear_live(index.get()), &query, work.queries[i], 1, &results));
            work.require_agreement(results.distances[results.count - 1], work.from_peer(farthest));
        }
    }

    // The peer keeps its best time with either way to split a node.
    static void race_batches(const Workload &work, const Plan &plan, size_t size, const std::string &name) {
        Times ours;
        Times theirs;
        for (int round = 0; round < ROUNDS; round++) {
            const Index index = time_ours(work, plan, size, ours);
            time_theirs<typename Peer::LinearTree>(work, plan, size, theirs);
            const auto tree = time_theirs<typename Peer::QuadraticTree>(work, plan, size, theirs);
            if (round == 0) require_same_answers(work, index, tree);
        }
        print_times("insert, " + name, plan.inserted.ids.size(), ours.insert, theirs.insert);
        print_times("delete, " + name, plan.deleted.ids.size(), ours.remove, theirs.remove);
    }

    static void run(const Workload &work) {
        const Plan plan = make_plan(work.points);
        race_batches(work, plan, 1000, "1,000");
        race_batches(work, plan, plan.inserted.ids.size(), "a tenth");
    }
};

} // namespace

void bench_batches(const Workload &work) {
    work.peer_width() == 2 ? Contestants<2>::run(work) : Contestants<3>::run(work);
}

// Insertion, one point a call, beside Boost's R-tree.
#include "boost_tree.hpp"

namespace {

template <int Width> void run(const Workload &work) {
    const size_t count = work.points.size();
    auto ours = [&] {
        Index index = empty_index(work);
        double time = seconds([&] {
            for (size_t i = 0; i < count; i++)
                if (znear_put(index.get(), i, work.points[i]) != ZNEAR_OK) must(ZNEAR_EINVAL);
        });
        znear_info info;
        znear_describe(znear_live(index.get()), &info);
        require(info.stored == count, "znear lost points");
        return time;
    };
    auto theirs = [&] {
        typename Boost<Width>::QuadraticTree tree;
        double time = seconds([&] {
            for (size_t i = 0; i < count; i++) tree.insert({Boost<Width>::point(work, work.points[i]), i});
        });
        require(tree.size() == count, "the peer lost points");
        return time;
    };
    race("one point a call", count, 3, ours, theirs);
}

} // namespace

void bench_insert(const Workload &work) {
    work.peer_width() == 2 ? run<2>(work) : run<3>(work);
}

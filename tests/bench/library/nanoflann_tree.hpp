// nanoflann's kd-tree over a workload's points.
#pragma once

#include <nanoflann.hpp>

#include "workload.hpp"

// A Width of -1 is nanoflann's way to take it at run time.
template <int Width> struct Cloud {
    int width;
    std::vector<double> values;

    explicit Cloud(const Workload &work) : width(work.peer_width()) {
        double room[3];
        values.reserve(work.points.size() * width);
        for (size_t i = 0; i < work.points.size(); i++) {
            const double *point = work.for_peer(work.points[i], room);
            values.insert(values.end(), point, point + width);
        }
    }

    size_t kdtree_get_point_count() const {
        return values.size() / width;
    }

    double kdtree_get_pt(size_t i, size_t axis) const {
        return values[i * (Width > 0 ? Width : width) + axis];
    }

    template <class Box> bool kdtree_get_bbox(Box & /*unused*/) const {
        return false;
    }
};

template <int Width>
using Tree =
    nanoflann::KDTreeSingleIndexAdaptor<nanoflann::L2_Simple_Adaptor<double, Cloud<Width>>, Cloud<Width>, Width>;

inline size_t usual_leaf_size(const Workload &work) {
    return work.peer_width() > 3 ? 24 : 10;
}

// Calls run() with the width as a constant, if it is a usual one.
template <class Run> void with_peer_width(const Workload &work, Run run) {
    switch (work.peer_width()) {
    case 2: return run(std::integral_constant<int, 2>());
    case 3: return run(std::integral_constant<int, 3>());
    case 9: return run(std::integral_constant<int, 9>());
    case 16: return run(std::integral_constant<int, 16>());
    default: return run(std::integral_constant<int, -1>());
    }
}

// Boost's R-tree over a workload's points.
#pragma once

#include <boost/geometry.hpp>
#include <boost/geometry/index/rtree.hpp>

#include "workload.hpp"

namespace geometry = boost::geometry;

template <int Width> struct Boost {
    using Point = geometry::model::point<double, Width, geometry::cs::cartesian>;
    using Entry = std::pair<Point, uint64_t>;
    using QuadraticTree = geometry::index::rtree<Entry, geometry::index::quadratic<16>>;
    using LinearTree = geometry::index::rtree<Entry, geometry::index::linear<16>>;

    static Point point(const Workload &work, const double *given) {
        double room[3];
        const double *x = work.for_peer(given, room);
        if constexpr (Width == 2)
            return {x[0], x[1]};
        else
            return {x[0], x[1], x[2]};
    }
};

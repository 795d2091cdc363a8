// bench-locate VERTICES RING_ENDS POLYGON_ENDS PLACES: prints GEOS's version, and then lines of work, our time and
// GEOS's, in nanoseconds. The files hold raw doubles, and vertices and places are latitude first.
#include <geos_c.h>

#include <numeric>

#include "engine.hpp"

namespace {

constexpr int ROUNDS = 3;
constexpr size_t BATCH = 1000;

struct Polygons {
    Points vertices;
    std::vector<uint64_t> ring_ends, ends;
};

// For each place in turn, the numbers of the polygons that hold it.
struct Answers {
    std::vector<uint32_t> counts;
    std::vector<uint64_t> ids;

    void clear() {
        counts.clear();
        ids.clear();
    }
};

std::vector<uint64_t> read_ends(const char *path) {
    Points ends(path, 1);
    return {ends.values.begin(), ends.values.end()};
}

Index new_zone_set(const Polygons &polygons) {
    znear_config config{};
    config.dimension = 2;
    config.metric = ZNEAR_GEO;
    config.zones = true;
    Index zones = new_index(config);
    size_t count = polygons.ends.size();
    std::vector<uint64_t> numbers(count + 1);
    std::iota(numbers.begin(), numbers.end(), 0);
    znear_change change{};
    change.count = count;
    change.ids.numbers = numbers.data();
    change.regions.shape = ZNEAR_POLYGON;
    change.regions.count = count;
    change.regions.polygons = {polygons.vertices.size(),  polygons.ring_ends.size(), count,      polygons.vertices[0],
                               polygons.ring_ends.data(), polygons.ends.data(),      &numbers[1]};
    znear_batch batch{&change, 1, 0};
    must(znear_write(zones.get(), &batch, nullptr));
    return zones;
}

void locate_all(const Index &zones, const Points &places, size_t at_once, Answers &answers) {
    Results results;
    znear_locate_query query{};
    answers.clear();
    for (size_t first = 0; first < places.size(); first += at_once) {
        size_t count = std::min(at_once, places.size() - first);
        must(znear_locate(zones.get(), &query, places[first], count, &results));
        for (size_t i = 0; i < count; i++) answers.counts.push_back(results.counts[i]);
        for (size_t i = 0; i < results.count; i++) answers.ids.push_back(results.ids[i]);
    }
}

// Its points are made beforehand, and its prepared geometries have built their indexes by the end of the first round.
// Nothing is freed, since it lasts as long as the program.
class Geos {
  public:
    Geos(const Polygons &polygons, const Points &places) : places(places) {
        for (size_t ring = 0; shapes.size() < polygons.ends.size();) {
            std::vector<GEOSGeometry *> rings;
            for (; ring < polygons.ends[shapes.size()]; ring++) rings.push_back(new_ring(polygons, ring));
            GEOSGeometry *shape = GEOSGeom_createPolygon_r(context, rings[0], rings.data() + 1, rings.size() - 1);
            shapes.push_back({shape, GEOSPrepare_r(context, shape)});
        }
        for (size_t capacity : {2, 4, 10}) {
            trees.push_back(GEOSSTRtree_create_r(context, capacity));
            for (Shape &shape : shapes) GEOSSTRtree_insert_r(context, trees.back(), shape.plain, &shape);
        }
        for (size_t i = 0; i < places.size(); i++)
            points.push_back(GEOSGeom_createPointFromXY_r(context, places[i][1], places[i][0]));
    }

    // With the best of its trees.
    double seconds_to_locate_all(Answers &given) {
        double best = INFINITY;
        answers = &given;
        for (GEOSSTRtree *tree : trees) best = std::min(best, seconds([&] { locate_all(tree); }));
        return best;
    }

  private:
    struct Shape {
        GEOSGeometry *plain;
        const GEOSPreparedGeometry *prepared;
    };

    GEOSGeometry *new_ring(const Polygons &polygons, size_t ring) {
        size_t first = ring == 0 ? 0 : polygons.ring_ends[ring - 1], size = polygons.ring_ends[ring] - first;
        GEOSCoordSequence *sequence = GEOSCoordSeq_create_r(context, size, 2);
        for (size_t i = 0; i < size; i++)
            GEOSCoordSeq_setXY_r(context, sequence, i, polygons.vertices[first + i][1],
                                 polygons.vertices[first + i][0]);
        return GEOSGeom_createLinearRing_r(context, sequence);
    }

    bool holds_current(const Shape &shape) const {
#if GEOS_VERSION_MAJOR > 3 || GEOS_VERSION_MINOR >= 12
        return GEOSPreparedIntersectsXY_r(context, shape.prepared, places[current][1], places[current][0]) == 1;
#else
        return GEOSPreparedIntersects_r(context, shape.prepared, points[current]) == 1;
#endif
    }

    static void try_candidate(void *item, void *owner) {
        auto *self = static_cast<Geos *>(owner);
        auto *shape = static_cast<Shape *>(item);
        if (self->holds_current(*shape)) self->answers->ids.push_back(shape - self->shapes.data());
    }

    void locate_all(GEOSSTRtree *tree) {
        answers->clear();
        for (current = 0; current < places.size(); current++) {
            size_t before = answers->ids.size();
            GEOSSTRtree_query_r(context, tree, points[current], try_candidate, this);
            answers->counts.push_back(answers->ids.size() - before);
        }
    }

    const Points &places;
    GEOSContextHandle_t context = GEOS_init_r();
    std::vector<Shape> shapes;
    std::vector<GEOSSTRtree *> trees;
    std::vector<GEOSGeometry *> points;
    size_t current = 0;
    Answers *answers = nullptr;
};

// GEOS gives the polygons of a place in no order.
void require_agreement(const Answers &ours, Answers theirs) {
    auto next = theirs.ids.begin();
    for (uint32_t count : theirs.counts) {
        std::sort(next, next + count);
        next += count;
    }
    require(!ours.ids.empty() && ours.counts == theirs.counts && ours.ids == theirs.ids, "znear and GEOS disagree");
}

} // namespace

int main(int argc, char **argv) {
    require(argc == 5, "usage: bench-locate VERTICES RING_ENDS POLYGON_ENDS PLACES");
    Polygons polygons{Points(argv[1], 2), read_ends(argv[2]), read_ends(argv[3])};
    Points places(argv[4], 2);
    Index zones = new_zone_set(polygons);
    Geos geos(polygons, places);
    Answers ours, theirs;
    std::printf("GEOS %d.%d\n", GEOS_VERSION_MAJOR, GEOS_VERSION_MINOR);
    for (size_t at_once : {size_t{1}, BATCH}) {
        race(
            std::to_string(at_once) + " a call", places.size(), ROUNDS,
            [&] { return seconds([&] { locate_all(zones, places, at_once, ours); }); },
            [&] { return geos.seconds_to_locate_all(theirs); });
        require_agreement(ours, theirs);
    }
}

// bench-polytope (race | facets): membership in 20,000 halfspaces tangent to a ball of diameter 1, beside a scan.
//   race    prints lines of work, our time and the scan's, in nanoseconds
//   facets  prints for each t: t; the tree's bytes and nanoseconds a query; the scan's; leaves; depth; seconds to build
#include <znear_polytope.h>

#include <array>
#include <memory>
#include <random>

#include "common.hpp"

namespace {

constexpr size_t HALFSPACES = 20000, QUERIES = 200000;
constexpr double RADIUS = 0.5, EPS = 1e-3, SPREAD = 3 * EPS; // Queries lie within SPREAD of the ball's surface.

using Vector = std::array<double, 3>;
using Polytope = std::unique_ptr<znear_polytope, decltype(&znear_polytope_free)>;
using Answers = std::vector<uint8_t>;

struct Scene {
    std::vector<std::array<double, 4>> rows;
    std::vector<Vector> queries;

    Scene() {
        std::mt19937_64 random(1);
        std::normal_distribution<double> gauss;
        std::uniform_real_distribution<double> near_surface(RADIUS - SPREAD, RADIUS + SPREAD);
        auto on_sphere = [&](double radius) {
            Vector v{gauss(random), gauss(random), gauss(random)};
            double scale = radius / std::hypot(v[0], v[1], v[2]);
            return Vector{v[0] * scale, v[1] * scale, v[2] * scale};
        };
        while (rows.size() < HALFSPACES) {
            Vector normal = on_sphere(1);
            rows.push_back({normal[0], normal[1], normal[2], RADIUS});
        }
        while (queries.size() < QUERIES) queries.push_back(on_sphere(near_surface(random)));
    }

    // How far the point is beyond the plane that it is farthest beyond.
    double excess(const Vector &x) const {
        double most = -INFINITY;
        for (const auto &row : rows) most = std::max(most, row[0] * x[0] + row[1] * x[1] + row[2] * x[2] - row[3]);
        return most;
    }
};

// The peer, with every advantage: single precision, rows divided through by b so that they are three numbers, the
// machine's widest vectors, and one branch for several of them.
class Scan {
#ifdef __AVX512F__
    static constexpr int LANES = 16;
#elif defined(__AVX__)
    static constexpr int LANES = 8;
#else
    static constexpr int LANES = 4;
#endif
    static constexpr int VECTORS = 16, BLOCK = LANES * VECTORS;
    using Floats = float __attribute__((vector_size(4 * LANES)));

    struct Block {
        Floats normals[VECTORS][3];
    };

    std::vector<Block> blocks;

  public:
    explicit Scan(const Scene &scene) : blocks((scene.rows.size() + BLOCK - 1) / BLOCK) {
        for (size_t i = 0; i < scene.rows.size(); i++)
            for (int axis = 0; axis < 3; axis++)
                blocks[i / BLOCK].normals[i % BLOCK / LANES][axis][i % LANES] =
                    static_cast<float>(scene.rows[i][axis] / scene.rows[i][3]);
    }

    size_t bytes() const {
        return blocks.size() * sizeof(Block);
    }

    bool contains(const Vector &point) const {
        auto x = static_cast<float>(point[0]), y = static_cast<float>(point[1]), z = static_cast<float>(point[2]);
        for (const Block &block : blocks) {
            using Signs = decltype(Floats{} < 0);
            Signs signs{};
            for (const auto &normal : block.normals)
                signs |= reinterpret_cast<Signs>(1.0F - normal[0] * x - normal[1] * y - normal[2] * z);
            int32_t any = 0;
            for (int lane = 0; lane < LANES; lane++) any |= signs[lane];
            if (any < 0) return false;
        }
        return true;
    }
};

void must(znear_status status) {
    require(status == ZNEAR_OK, znear_error());
}

Polytope build(const Scene &scene, int facets) {
    znear_polytope_config config{3, scene.rows[0].data(), scene.rows.size(), EPS, facets};
    znear_polytope *built;
    must(znear_polytope_new(&config, &built));
    return {built, znear_polytope_free};
}

double time_ours(const Polytope &polytope, const Scene &scene, size_t batch, Answers &answers) {
    return seconds([&] {
        for (size_t i = 0; i < QUERIES; i += batch)
            must(znear_polytope_contains(polytope.get(), scene.queries[i].data(), batch, &answers[i]));
    });
}

double time_scan(const Scan &scan, const Scene &scene, Answers &answers) {
    return seconds([&] {
        for (size_t i = 0; i < QUERIES; i++) answers[i] = scan.contains(scene.queries[i]);
    });
}

// Where the two differ, doubles decide: the point must be outside by at most eps, or within the scan's rounding.
void require_agreement(const Scene &scene, const Answers &ours, const Answers &theirs) {
    for (size_t i = 0; i < QUERIES; i++) {
        if (ours[i] == theirs[i]) continue;
        double excess = scene.excess(scene.queries[i]);
        require(ours[i] ? excess <= EPS : excess > 0, "the answers differ outside the band of eps");
    }
}

void race_scan(const Scene &scene, const Scan &scan) {
    Polytope polytope = build(scene, ZNEAR_DEFAULT_FACETS);
    for (size_t batch : {QUERIES, size_t{1}}) {
        Answers ours(QUERIES), theirs(QUERIES);
        race(
            batch == 1 ? "singly" : "batch", QUERIES, 7, [&] { return time_ours(polytope, scene, batch, ours); },
            [&] { return time_scan(scan, scene, theirs); });
        require_agreement(scene, ours, theirs);
    }
}

void vary_facets(const Scene &scene, const Scan &scan) {
    Answers ours(QUERIES), theirs(QUERIES);
    double scanning = INFINITY, per_query = 1e9 / QUERIES;
    for (int round = 0; round < 5; round++) scanning = std::min(scanning, time_scan(scan, scene, theirs));
    for (int facets = 1; facets <= ZNEAR_MAX_FACETS; facets *= 2) {
        Polytope polytope{nullptr, znear_polytope_free};
        double building = seconds([&] { polytope = build(scene, facets); }), best = INFINITY;
        for (int round = 0; round < 15; round++) best = std::min(best, time_ours(polytope, scene, QUERIES, ours));
        require_agreement(scene, ours, theirs);
        znear_polytope_info info;
        znear_polytope_describe(polytope.get(), &info);
        std::printf("%d\t%zu\t%.1f\t%zu\t%.1f\t%zu\t%d\t%.3f\n", facets, info.bytes - HALFSPACES * sizeof scene.rows[0],
                    best * per_query, scan.bytes(), scanning * per_query, info.leaves, info.depth, building);
    }
}

} // namespace

int main(int argc, char **argv) {
    std::string mode = argc == 2 ? argv[1] : "";
    require(mode == "race" || mode == "facets", "usage: bench-polytope (race | facets)");
    Scene scene;
    (mode == "race" ? race_scan : vary_facets)(scene, Scan(scene));
}

// bench-vectors (l2 | cosine) WIDTH POINTS QUERIES METHOD...: builds each method, and traces its recall of the 10
// nearest against its time, one query a call. Prints "build METHOD SECONDS" and "trace METHOD SETTING RECALL
// NANOSECONDS".
#include <hnswlib/hnswlib.h>

#include <flann/flann.hpp>
#include <functional>
#include <numeric>

#include "engine.hpp"

namespace {

constexpr size_t K = 10;

// The peers take floats, and for cosine unit vectors.
struct Vectors {
    size_t width;
    std::vector<float> values;

    Vectors(const Points &points, bool unit) : width(points.width), values(points.values.begin(), points.values.end()) {
        for (float *row = values.data(); unit && row != values.data() + values.size(); row += width) {
            float length = std::sqrt(std::inner_product(row, row + width, row, 0.0F));
            std::transform(row, row + width, row, [&](float x) { return x / length; });
        }
    }

    float *operator[](size_t i) {
        return &values[i * width];
    }

    size_t size() const {
        return values.size() / width;
    }
};

struct Problem {
    bool cosine;
    Points points, queries;
    Vectors base{points, cosine}, asked{queries, cosine};
    std::vector<float> tenth; // each query's true 10th squared distance

    float squared(size_t query, size_t row) {
        float sum = 0;
        for (size_t i = 0; i < base.width; i++)
            sum += (asked[query][i] - base[row][i]) * (asked[query][i] - base[row][i]);
        return sum;
    }

    void solve() {
        constexpr size_t group = 50; // of queries that share each read of a point
        std::vector<std::vector<float>> all(group, std::vector<float>(base.size()));
        for (size_t first = 0; first < asked.size(); first += group) {
            size_t count = std::min(group, asked.size() - first);
            for (size_t row = 0; row < base.size(); row++)
                for (size_t i = 0; i < count; i++) all[i][row] = squared(first + i, row);
            for (size_t i = 0; i < count; i++) {
                std::nth_element(all[i].begin(), all[i].begin() + K - 1, all[i].end());
                tenth.push_back(all[i][K - 1]);
            }
        }
    }
};

struct Method {
    std::string name;
    std::vector<double> settings;
    std::function<void(double setting, size_t query, size_t *ids)> search;
};

Method ours(Problem &problem, const std::string &name) {
    znear_config config{};
    config.dimension = problem.points.width, config.metric = problem.cosine ? ZNEAR_COSINE : ZNEAR_L2;
    config.kind = name.rfind("forest", 0) == 0 ? "forest" : name.c_str();
    config.tuning.variant = name == "forest-axis"         ? ZNEAR_RANDOM_AXIS
                            : name == "forest-reflection" ? ZNEAR_REFLECTION
                                                          : ZNEAR_ROTATION;
    std::shared_ptr<znear_index> index = settled_index(config, problem.points);

    auto results = std::make_shared<Results>();
    return {name,
            {0.3, 0.5, 0.6, 0.7, 0.8, 0.85, 0.9, 0.95, 0.97, 0.98, 0.99, 0.995, 0.998, 1},
            [&problem, index, results](double recall, size_t query, size_t *ids) {
                znear_query asked = query_for(K);
                asked.recall = recall;
                must(znear_nearest(znear_live(index.get()), &asked, problem.queries[query], 1, results.get()));
                require(recall > 0.99 || results->exact_path == 0, "the exact path answered");
                std::copy_n(results->ids, K, ids);
            }};
}

Method hnsw(Problem &problem) {
    auto space = std::make_shared<hnswlib::L2Space>(problem.base.width);
    auto graph = std::make_shared<hnswlib::HierarchicalNSW<float>>(space.get(), problem.base.size(), 16, 64);
    for (size_t row = 0; row < problem.base.size(); row++) graph->addPoint(problem.base[row], row);
    return {"hnswlib",
            {10, 14, 20, 28, 40, 56, 80, 112, 160, 224, 320, 640},
            [&problem, space, graph](double ef, size_t query, size_t *ids) {
                graph->setEf(static_cast<size_t>(ef));
                for (auto found = graph->searchKnn(problem.asked[query], K); !found.empty(); found.pop())
                    *ids++ = found.top().second;
            }};
}

Method flann_forest(Problem &problem) {
    flann::Matrix<float> all(problem.base[0], problem.base.size(), problem.base.width);
    auto forest = std::make_shared<flann::Index<flann::L2<float>>>(all, flann::KDTreeIndexParams(8));
    forest->buildIndex();
    return {"FLANN",
            {256, 512, 1024, 2048, 4096, 8192, 16384, 32768},
            [&problem, forest](double checks, size_t query, size_t *ids) {
                float distances[K];
                flann::Matrix<size_t> found(ids, 1, K);
                flann::Matrix<float> from(problem.asked[query], 1, problem.base.width), far(distances, 1, K);
                forest->knnSearch(from, found, far, K, flann::SearchParams(static_cast<int>(checks)));
            }};
}

struct Trace {
    double recall = 0, time = 1e30;
};

// A point that ties with the true 10th counts.
void measure(Problem &problem, const Method &method, double setting, Trace &trace) {
    size_t count = problem.asked.size(), hits = 0;
    std::vector<size_t> ids(count * K);
    double time = seconds([&] {
        for (size_t query = 0; query < count; query++) method.search(setting, query, &ids[query * K]);
    });
    for (size_t i = 0; i < ids.size(); i++)
        hits += problem.squared(i / K, ids[i]) <= problem.tenth[i / K] * (1 + 1e-6F);
    trace = {static_cast<double>(hits) / static_cast<double>(ids.size()),
             std::min(trace.time, time * 1e9 / static_cast<double>(count))};
}

} // namespace

int main(int argc, char **argv) { // NOLINT(bugprone-exception-escape): any failure may end a benchmark.
    require(argc > 5, "usage: bench-vectors (l2 | cosine) WIDTH POINTS QUERIES METHOD...");
    int width = std::stoi(argv[2]);
    Problem problem{argv[1] == std::string("cosine"), Points(argv[3], width), Points(argv[4], width)};
    problem.solve();
    std::vector<Method> methods;
    for (int i = 5; i < argc; i++) {
        std::string name = argv[i];
        double time = seconds([&] {
            methods.push_back(name == "hnswlib" ? hnsw(problem)
                              : name == "FLANN" ? flann_forest(problem)
                                                : ours(problem, name));
        });
        std::printf("build\t%s\t%g\n", argv[i], time);
    }
    // The methods take turns, and each keeps its best time. Slow settings run once, and a peer goes no further after 2
    // ms.
    std::vector<std::vector<Trace>> traces(methods.size(), std::vector<Trace>(16));
    for (int round = 0; round < 3; round++)
        for (size_t m = 0; m < methods.size(); m++)
            for (size_t s = 0; s < methods[m].settings.size(); s++)
                if (round == 0 ? s == 0 || traces[m][s - 1].time < 2e6 || methods[m].settings[s - 1] < 1
                               : traces[m][s].time < 3e5)
                    measure(problem, methods[m], methods[m].settings[s], traces[m][s]);
    for (size_t m = 0; m < methods.size(); m++)
        for (size_t s = 0; s < methods[m].settings.size() && traces[m][s].recall > 0; s++)
            std::printf("trace\t%s\t%g\t%g\t%g\n", methods[m].name.c_str(), methods[m].settings[s], traces[m][s].recall,
                        traces[m][s].time);
}

// znear. The variant is a kind; the settings are `recall` or `checks`, and `batch` for all the queries in one call.
#include "engine.hpp"
#include "method.hpp"

namespace {

znear_config config_for(const Recipe &recipe) {
    znear_config config{};
    config.dimension = recipe.points.width;
    config.metric = recipe.cosine ? ZNEAR_COSINE : ZNEAR_L2;
    config.kind = recipe.variant.c_str();
    return config;
}

struct Znear : Method {
    Index index;
    Results results;
    znear_query query{};
    bool batch = false;
    const Points *queries = nullptr;

    explicit Znear(const Recipe &recipe) : index(settled_index(config_for(recipe), recipe.points)) {}

    void prepare(const Settings &settings, const Points &asked) override {
        query = query_for(K);
        if (settings.count("recall")) query.recall = settings.at("recall");
        if (settings.count("checks")) query.checks = static_cast<size_t>(settings.at("checks"));
        batch = settings.count("batch");
        queries = &asked;
    }

    void search(size_t count, int64_t *ids) override {
        size_t step = batch ? count : 1;
        for (size_t first = 0; first < count; first += step) {
            must(znear_nearest(znear_live(index.get()), &query, (*queries)[first], step, &results));
            require(results.count == step * K, "znear returned too few neighbours");
            std::copy_n(results.ids, results.count, &ids[first * K]);
        }
    }
};

} // namespace

std::unique_ptr<Method> new_znear(const Recipe &recipe) {
    return std::make_unique<Znear>(recipe);
}

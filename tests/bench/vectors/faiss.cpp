// faiss's inverted lists with fast-scan. The variant is "l2:" or "ip:", and then a description for its index factory.
// The settings are its own: `nprobe`, `k_factor` for the refinement, and `implem` for the scanning loop.
#include <faiss/IVFlib.h>
#include <faiss/IndexIVFFastScan.h>
#include <faiss/IndexRefine.h>
#include <faiss/index_factory.h>
#include <faiss/index_io.h>
#include <faiss/utils/utils.h>

#include "method.hpp"

namespace {

struct Faiss : Method {
    std::unique_ptr<faiss::Index> index;
    std::vector<float> queries;

    explicit Faiss(const Recipe &recipe) {
        recipe.obtain(
            faiss_version(), [&](const std::string &path) { index.reset(faiss::read_index(path.c_str())); },
            [&] { build(recipe); }, [&](const std::string &path) { faiss::write_index(index.get(), path.c_str()); });
    }

    void build(const Recipe &recipe) {
        auto metric = recipe.variant.substr(0, 3) == "ip:" ? faiss::METRIC_INNER_PRODUCT : faiss::METRIC_L2;
        auto count = static_cast<int64_t>(recipe.points.size());
        std::vector<float> points = floats_of(recipe.points, recipe.points.width);
        index.reset(faiss::index_factory(recipe.points.width, recipe.variant.substr(3).c_str(), metric));
        index->train(count, points.data());
        index->add(count, points.data());
    }

    void prepare(const Settings &settings, const Points &asked) override {
        auto &refined = dynamic_cast<faiss::IndexRefine &>(*index);
        auto &lists = dynamic_cast<faiss::IndexIVFFastScan &>(*faiss::ivflib::extract_index_ivf(refined.base_index));
        refined.k_factor = static_cast<float>(settings.at("k_factor"));
        lists.nprobe = std::min(lists.nlist, static_cast<size_t>(settings.at("nprobe")));
        lists.implem = static_cast<int>(settings.at("implem"));
        queries = floats_of(asked, asked.width);
    }

    void search(size_t count, int64_t *ids) override {
        float distances[K];
        for (size_t query = 0; query < count; query++)
            index->search(1, &queries[query * index->d], K, distances, &ids[query * K]);
    }
};

} // namespace

std::unique_ptr<Method> new_faiss(const Recipe &recipe) {
    return std::make_unique<Faiss>(recipe);
}

std::string faiss_version() {
    std::string options = faiss::get_compile_options();
    bool simd = options.find("AVX") != std::string::npos || options.find("NEON") != std::string::npos;
    return "faiss " + std::to_string(FAISS_VERSION_MAJOR) + "." + std::to_string(FAISS_VERSION_MINOR) + "." +
           std::to_string(FAISS_VERSION_PATCH) + (simd ? "" : ", no SIMD");
}

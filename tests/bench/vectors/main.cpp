// bench-vectors (l2 | cosine) WIDTH POINTS CACHE: times searches for the driver, which chooses and scores them.
// It first prints the builds of faiss and of BLAS, a line each, and then answers each line of input with one line:
//   build LIBRARY VARIANT                          -> SECONDS
//   search LIBRARY VARIANT QUERIES [NAME VALUE]... -> SECONDS ID...
#include <ctime>
#include <iomanip>
#include <iostream>
#include <sstream>

#include "method.hpp"

namespace {

const std::map<std::string, std::unique_ptr<Method> (*)(const Recipe &)> LIBRARIES = {
    {"znear", new_znear}, {"hnswlib", new_hnswlib}, {"faiss", new_faiss}, {"FLANN", new_flann}, {"BLAS", new_blas},
};

// The time of all the process's threads, and none that the core gave to other processes.
template <class Work> double processor_seconds(Work work) {
    std::clock_t start = std::clock();
    work();
    return static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC;
}

void search(Method &method, const Points &points, std::istream &request) {
    std::string path;
    request >> std::quoted(path);
    Points queries(path, points.width);
    Settings settings;
    for (std::string name; request >> name;) request >> settings[name];

    // Stored points warm the caches. The queries themselves would fetch just what they are about to need.
    Points warming = queries;
    warming.values.assign(points[0], points[0] + std::min(points.size(), queries.size() / 8 + 1) * points.width);
    std::vector<int64_t> ids(queries.size() * K, -1);
    method.prepare(settings, warming);
    method.search(warming.size(), ids.data());

    method.prepare(settings, queries);
    std::cout << processor_seconds([&] { method.search(queries.size(), ids.data()); });
    for (int64_t id : ids) std::cout << ' ' << id;
}

} // namespace

int main(int argc, char **argv) { // NOLINT(bugprone-exception-escape): any failure may end a benchmark.
    require(argc == 5, "usage: bench-vectors (l2 | cosine) WIDTH POINTS CACHE");
    Points points(argv[3], std::stoi(argv[2]));
    std::map<std::pair<std::string, std::string>, std::unique_ptr<Method>> methods;
    std::cout << faiss_version() << '\n' << blas_version() << std::endl;
    for (std::string line; std::getline(std::cin, line);) {
        std::istringstream request(line);
        std::string verb;
        std::string library;
        Recipe recipe{points, argv[1] == std::string("cosine"), "", argv[4]};
        request >> verb >> library >> recipe.variant;
        std::unique_ptr<Method> &method = methods[{library, recipe.variant}];
        if (verb == "build") {
            std::cout << processor_seconds([&] { method = LIBRARIES.at(library)(recipe); });
        } else {
            require(method != nullptr, "a search came before its build");
            search(*method, points, request);
        }
        std::cout << std::endl;
    }
}

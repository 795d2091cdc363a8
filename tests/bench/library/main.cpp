// bench-library CASE (geo | WIDTH) POINTS QUERIES [ARGUMENT...]: prints lines of work, our time and the peer's, in
// nanoseconds. `survey` takes a part, a kind and a metric, and `csv-queries` a file of queries and one for answers.
#include "workload.hpp"

int main(int argc, char **argv) {
    require(argc >= 5, "usage: bench-library CASE (geo | WIDTH) POINTS QUERIES [ARGUMENT...]");
    std::string name = argv[1], space = argv[2];
    int width = space == "geo" ? 2 : std::stoi(space);
    Workload work{space == "geo", Points(argv[3], width), Points(argv[4], width)};
    if (name == "knn")
        bench_knn(work, Contest::default_peer);
    else if (name == "knn-batch")
        bench_knn(work, Contest::batched);
    else if (name == "knn-best")
        bench_knn(work, Contest::tuned_peer);
    else if (name == "threads")
        bench_threads(work);
    else if (name == "insert")
        bench_insert(work);
    else if (name == "bulk-build")
        bench_bulk_build(work);
    else if (name == "batches")
        bench_batches(work);
    else if (name == "enumerate")
        bench_enumerate(work);
    else if (name == "churn")
        bench_churn(work);
    else if (name == "array" || name == "kdtree" || name == "voronoi")
        bench_kind_beside_peers(work, name);
    else if (name == "kinds")
        bench_kinds(work);
    else if (name == "curves")
        bench_curves(work);
    else if (name == "survey" && argc == 8)
        bench_survey(work, argv[5], argv[6], argv[7]);
    else if (name == "csv-queries" && argc == 7)
        answer_csv_queries(work, argv[5], argv[6]);
    else
        require(false, "no such case");
}

// Runs one part of the survey on one index.
#include "survey.hpp"

void bench_survey(const Workload &work, const std::string &part, const char *kind, const std::string &metric) {
    const std::map<std::string, decltype(&survey_points)> parts = {
        {"points", survey_points},     {"records", survey_records}, {"radius", survey_radius},
        {"polygons", survey_polygons}, {"zones", survey_zones},     {"watches", survey_watches}};
    const std::map<std::string, znear_metric> metrics = {{"l2", ZNEAR_L2},         {"l1", ZNEAR_L1},
                                                         {"linf", ZNEAR_LINF},     {"p3", ZNEAR_MINKOWSKI},
                                                         {"cosine", ZNEAR_COSINE}, {"geo", ZNEAR_GEO}};
    znear_config config = config_for(work, kind);
    config.metric = metrics.at(metric);
    config.p = metric == "p3" ? 3 : 0;
    parts.at(part)(work, config);
}

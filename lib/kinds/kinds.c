/* The list of kinds, and choosing among them. */
#include "kinds/kind.h"

/* The last two share a name. */
static const kind *const kinds[] = {&morton_kind, &array_kind,  &shifted_kind,      &kdtree_kind,     &voronoi_kind,
                                    &forest_kind, &kmeans_kind, &auto_vectors_kind, &auto_kdtree_kind};

const char *znear_kind_name(size_t which) {
    return which + 1 < COUNT_OF(kinds) ? kinds[which]->name : NULL;
}

const char *znear_default_kind(int dimension) {
    return dimension <= morton_kind.max_dimension ? morton_kind.name : auto_vectors_kind.name;
}

static znear_status refuse_rest(const char *name, const znear_tuning *rest) {
    const char *setting = rest->eps != 0       ? "eps"
                          : rest->facets != 0  ? "facets"
                          : rest->trees != 0   ? "trees"
                          : rest->variant != 0 ? "variant"
                          : rest->recall != 0  ? "recall"
                                               : NULL;
    return setting == NULL ? ZNEAR_OK : FAIL(ZNEAR_EINVAL, "an index of kind %s has no setting `%s`", name, setting);
}

znear_status auto_validate(znear_config *config, znear_tuning *taken) {
    taken->recall = config->tuning.recall != 0 ? config->tuning.recall : DEFAULT_RECALL;
    config->tuning.recall = 0;
    return taken->recall > 0 && taken->recall <= 1
               ? ZNEAR_OK
               : FAIL(ZNEAR_EINVAL, "the recall must be above 0 and at most 1, not %g", taken->recall);
}

static znear_status validate(const kind *kind, znear_config *config) {
    if (config->metric == ZNEAR_DOT && !kind->is_vectors)
        return FAIL(ZNEAR_EINVAL, "an index of kind %s cannot take the metric dot; auto, kmeans and forest do",
                    kind->name);
    if (config->dimension < 1 || config->dimension > kind->max_dimension)
        return FAIL(config->dimension < 1 ? ZNEAR_EINVAL : ZNEAR_ELIMIT,
                    "the dimension of an index of kind %s must be 1 to %d, not %d", kind->name, kind->max_dimension,
                    config->dimension);
    znear_config rest = *config;
    znear_tuning taken = {0};
    if (kind->validate != NULL) TRY(kind->validate(&rest, &taken));
    TRY(refuse_rest(kind->name, &rest.tuning));
    config->tuning = taken;
    return ZNEAR_OK;
}

znear_status kind_choose(znear_config *config, const kind **out) {
    if (config->metric == ZNEAR_GEO && config->dimension == 0) config->dimension = 2;
    const char *name = config->kind != NULL ? config->kind : znear_default_kind(config->dimension);
    if (config->metric == ZNEAR_DOT && (config->kind == NULL || strcmp(name, auto_vectors_kind.name) == 0))
        return validate(*out = &auto_vectors_kind, config);
    if (strcmp(name, auto_kdtree_kind.name) == 0) {
        bool suits_vectors = config->metric == ZNEAR_L2 || config->metric == ZNEAR_COSINE;
        int most = suits_vectors ? morton_kind.max_dimension : auto_kdtree_kind.max_dimension;
        return validate(*out = config->dimension <= most ? &auto_kdtree_kind : &auto_vectors_kind, config);
    }
    for (size_t i = 0; i < COUNT_OF(kinds); i++)
        if (strcmp(name, kinds[i]->name) == 0) return validate(*out = kinds[i], config);
    char list[128] = "";
    for (size_t i = 0, size = 0; znear_kind_name(i) != NULL; i++)
        size += (size_t)snprintf(list + size, sizeof list - size, "%s%s", i > 0 ? ", " : "", znear_kind_name(i));
    return FAIL(ZNEAR_EINVAL, "there is no index kind '%.32s'; the kinds are: %s", name, list);
}

bool znear_is_for_vectors(const znear_config *config) {
    znear_config completed = *config;
    const kind *chosen;
    return kind_choose(&completed, &chosen) == ZNEAR_OK && chosen->is_vectors;
}

training *training_new(uint64_t generation, size_t size) {
    training *made = allocate_large(sizeof *made + size);
    if (made != NULL) *made = (training){.holders = 1, .generation = generation, .size = size};
    return made;
}

void training_release(training *training) {
    if (training != NULL && atomic_fetch_sub(&training->holders, 1) == 1) znear_free(training);
}

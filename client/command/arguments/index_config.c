#include "arguments/index_config.h"

#include "base/column_names.h"
#include "base/values.h"

static const char *const metric_names[] = {"l2", "l1", "linf", "p", "cosine", "geo", "dot"};

static void parse_metric(const char *name, znear_client_config *config) {
    config->metric = ZNEAR_CLIENT_MINKOWSKI;
    if (name[0] == 'p' && read_double(znear_client_text_of(name + 1), &config->p)) return;
    for (config->metric = 0; config->metric < COUNT_OF(metric_names); config->metric++)
        if (config->metric != ZNEAR_CLIENT_MINKOWSKI && strcmp(name, metric_names[config->metric]) == 0) return;
    usage_error("--metric takes l2, l1, linf, pN such as p3, cosine or dot, not '%s'", name);
}

const char *describe_metric(const znear_client_config *config) {
    static char name[32];
    snprintf(name, sizeof name, "p%.15g", config->p);
    if (config->metric == ZNEAR_CLIENT_MINKOWSKI) return name;
    return config->metric < COUNT_OF(metric_names) ? metric_names[config->metric] : "other";
}

const char *describe_space(const znear_client_config *config) {
    static char description[64];
    if (config->metric == ZNEAR_CLIENT_GEO) return "geo";
    snprintf(description, sizeof description, "%zu-D %s", config->dimension, describe_metric(config));
    return description;
}

static znear_client_precision parse_precision(const char *name) {
    if (name == NULL || strcmp(name, "double") == 0) return ZNEAR_CLIENT_DOUBLE_PRECISION;
    if (strcmp(name, "single") == 0) return ZNEAR_CLIENT_SINGLE_PRECISION;
    usage_error("--precision takes single or double, not '%s'", name);
}

const char *describe_precision(const znear_client_config *config) {
    return config->precision == ZNEAR_CLIENT_SINGLE_PRECISION ? "single" : "double";
}

static znear_client_field parse_field(const char *given) {
    char *name = copy_text(znear_client_text_of(given)), *colon = strrchr(name, ':');
    bool indexed = colon != NULL && strcmp(colon, ":indexed") == 0;
    if (indexed) {
        *colon = '\0';
        colon = strrchr(name, ':');
    }
    for (znear_client_type type = ZNEAR_CLIENT_INT; colon != NULL && type <= ZNEAR_CLIENT_TEXT; type++)
        if (strcmp(colon + 1, type_name(type)) == 0) {
            *colon = '\0';
            return (znear_client_field){name, type, indexed};
        }
    usage_error("--field takes NAME:int, NAME:double or NAME:text, and then :indexed if you wish, not '%s'", given);
}

const char *const variant_names[] = {"rotation", "reflection", "axis"};

static znear_client_tuning tuning_from_options(const arguments *arguments) {
    znear_client_tuning tuning = {.eps = option_number(arguments, OPTION_EPS, 0),
                                  .facets = (uint32_t)MIN(option_count(arguments, OPTION_FACETS, 0), INT32_MAX),
                                  .trees = (uint32_t)MIN(option_count(arguments, OPTION_TREES, 0), INT32_MAX),
                                  .recall = option_share(arguments, OPTION_RECALL)};
    if ((arguments->present & WITH(EPS)) && tuning.eps == 0) usage_error("an index's --eps must be above 0");
    const char *variant = option_value(arguments, OPTION_VARIANT);
    while (variant != NULL && strcmp(variant, variant_names[tuning.variant]) != 0)
        if (++tuning.variant == COUNT_OF(variant_names))
            usage_error("--variant takes rotation, reflection or axis, not '%s'", variant);
    return tuning;
}

znear_client_config config_from_options(const arguments *arguments) {
    options_exclude(arguments, WITH(GEO) | WITH(DIM));
    options_exclude(arguments, WITH(GEO) | WITH(METRIC));
    znear_client_field *fields = allocate(arguments->option_count, sizeof *fields);
    znear_client_config config = {.dimension = option_count(arguments, OPTION_DIM, 0),
                                  .kind = option_value(arguments, OPTION_KIND),
                                  .fields = fields,
                                  .tuning = tuning_from_options(arguments),
                                  .precision = parse_precision(option_value(arguments, OPTION_PRECISION))};
    if (arguments->present & WITH(METRIC)) parse_metric(option_value(arguments, OPTION_METRIC), &config);
    if (arguments->present & WITH(GEO)) config.metric = ZNEAR_CLIENT_GEO;
    const char *ids = option_value(arguments, OPTION_IDS);
    config.text_ids = ids != NULL && strcmp(ids, "text") == 0;
    if (ids != NULL && !config.text_ids && strcmp(ids, "int") != 0)
        usage_error("--ids takes int or text, not '%s'", ids);
    for (size_t i = 0; i < arguments->option_count; i++)
        if (arguments->options[i].option == OPTION_FIELD)
            fields[config.field_count++] = parse_field(arguments->options[i].values[0]);
    return config;
}

/* ---- Overriding ---- */

static void override_space(znear_client_config *config, option_set present, const znear_client_config *stated) {
    bool leaves_globe = config->metric == ZNEAR_CLIENT_GEO && (present & WITH(DIM));
    if (leaves_globe || (present & (WITH(GEO) | WITH(METRIC)))) {
        config->metric = stated->metric;
        config->p = stated->p;
    }
    if (present & WITH(DIM)) config->dimension = stated->dimension;
    if (config->metric == ZNEAR_CLIENT_GEO) config->dimension = 2;
}

/* A default kind is chosen again for another space. A kind refuses the tuning of others, so that goes with it. */
static void override_kind(znear_client_config *config, const znear_client_config *old, option_set present,
                          const znear_client_config *stated) {
    bool is_default = strcmp(old->kind, "morton") == 0 || strcmp(old->kind, "auto") == 0;
    bool has_other_space = config->dimension != old->dimension || config->metric != old->metric;
    if ((present & WITH(KIND)) || (is_default && has_other_space)) config->kind = stated->kind;
    znear_client_tuning *tuning = &config->tuning;
    if (config->kind == NULL || strcmp(config->kind, old->kind) != 0) *tuning = stated->tuning;
    if (present & WITH(EPS)) tuning->eps = stated->tuning.eps;
    if (present & WITH(FACETS)) tuning->facets = stated->tuning.facets;
    if (present & WITH(TREES)) tuning->trees = stated->tuning.trees;
    if (present & WITH(VARIANT)) tuning->variant = stated->tuning.variant;
    if (present & WITH(RECALL)) tuning->recall = stated->tuning.recall;
}

znear_client_config config_override(const znear_client_config *old, const arguments *arguments,
                                    const znear_client_config *stated) {
    znear_client_config config = *old;
    override_space(&config, arguments->present, stated);
    override_kind(&config, old, arguments->present, stated);
    if (arguments->present & WITH(IDS)) config.text_ids = stated->text_ids;
    if (arguments->present & WITH(PRECISION)) config.precision = stated->precision;
    znear_client_field *fields = allocate(old->field_count + stated->field_count, sizeof *fields);
    config.fields = memcpy(fields, old->fields, old->field_count * sizeof *fields);
    for (size_t i = 0; i < stated->field_count; i++) {
        const znear_client_field *field = &stated->fields[i];
        const znear_client_field *known = config_field(&config, field->name);
        fields[known != NULL ? (size_t)(known - fields) : config.field_count++] = *field;
    }
    return config;
}

/* `znear export`: every point, in a form that loads back the same; and a note of what the form cannot hold. */
#include <unistd.h>

#include "arguments/filter.h"
#include "arguments/index_config.h"
#include "base/index_kind.h"
#include "base/progress.h"
#include "base/values.h"
#include "output/listing.h"
#include "output/npy.h"
#include "subcommands/subcommands.h"

/* What the exported rows reveal of the index's configuration. */
typedef struct coverage {
    size_t rows;
    bool *has_value; /* for each field that the index had at the start */
} coverage;

static void coverage_add(coverage *coverage, const target_index *target, const znear_client_reply *reply) {
    coverage->rows += reply->count;
    for (size_t i = 0; i < MIN(reply->column_count, target->index.config.field_count); i++)
        coverage->has_value[i] |=
            reply->columns[i].absent == NULL || memchr(reply->columns[i].absent, 0, reply->count) != NULL;
}

/* Prints the --field option that declares the field, quoted for a shell. */
static void print_field_option(FILE *options, const znear_client_field *field) {
    bool plain =
        field->name[strspn(field->name, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_.")] == '\0';
    fputs(plain ? " --field " : " --field '", options);
    for (const char *at = field->name; *at != '\0'; at++) *at == '\'' ? fputs("'\\''", options) : fputc(*at, options);
    fprintf(options, "%s:%s%s", plain ? "" : "'", type_name(field->type), field->indexed ? ":indexed" : "");
}

static void note_what_is_lost(const target_index *target, format format, const coverage *coverage) {
    const znear_client_config *config = &target->index.config;
    bool is_blank = coverage->rows == 0 && (format == FORMAT_JSON || format == FORMAT_GEOJSON);
    char *all;
    size_t size;
    FILE *options = open_memstream(&all, &size);
    if (options == NULL) fail("out of memory");
    bool needs_create = is_blank && format == FORMAT_JSON;
    if (needs_create) target->geo ? fputs(" --geo", options) : fprintf(options, " --dim %zu", config->dimension);
    if (!target->geo && config->metric != ZNEAR_CLIENT_L2) fprintf(options, " --metric %s", describe_metric(config));
    if (strcmp(config->kind, default_kind(config)) != 0) fprintf(options, " --kind %s", config->kind);
    if (config->precision != ZNEAR_CLIENT_DOUBLE_PRECISION)
        fprintf(options, " --precision %s", describe_precision(config));
    const znear_client_tuning *tuning = &config->tuning;
    if (tuning->eps != 0) fprintf(options, " --eps %.15g --facets %u", tuning->eps, tuning->facets);
    if (tuning->trees != 0 && (size_t)tuning->variant < COUNT_OF(variant_names))
        fprintf(options, " --trees %u --variant %s", tuning->trees, variant_names[tuning->variant]);
    if (tuning->recall != 0 && tuning->recall != 0.95) fprintf(options, " --recall %.15g", tuning->recall);
    if (config->text_ids && coverage->rows == 0 && format != FORMAT_NPY) fputs(" --ids text", options);
    for (size_t i = 0; i < config->field_count; i++) {
        const znear_client_field *field = &config->fields[i];
        bool shows_type =
            format == FORMAT_NPY || coverage->has_value[i] || (field->type == ZNEAR_CLIENT_TEXT && !is_blank);
        if (!shows_type || field->indexed) print_field_option(options, field);
    }
    if (fclose(options) != 0) fail("out of memory");
    if (size > 0)
        note("The file does not describe '%s' in full. For the same index, give `znear %s` these:%s", target->name,
             needs_create ? "create" : "load", all);
    free(all);
}

int run_export(const arguments *arguments) {
    format format = format_from_options(arguments, FORMAT_NPY);
    if (format == FORMAT_NPY && isatty(STDOUT_FILENO)) usage_error("a .npy file is not for a terminal; add > FILE.npy");
    target_index target = open_target(arguments);
    bool of_zones = target.index.config.zones;
    if (of_zones && format >= FORMAT_GEOJSON) fail("'%s' is a zone set; use --format json or csv", target.name);
    if (format == FORMAT_GEOJSON && !target.geo)
        fail("GeoJSON holds only longitudes and latitudes, and '%s' is %s; use --format json, csv or npy", target.name,
             describe_space(&target.index.config));
    listing listing = {&target, printer_of_format(format), .details = true, .reloadable = format != FORMAT_TABLE};
    npy_writer *npy = format == FORMAT_NPY ? npy_writer_new(&target) : NULL;
    coverage coverage = {.has_value = allocate(target.index.config.field_count, sizeof(bool))};

    znear_client_range everything = {.where = parse_filter(arguments, OPTION_WHERE),
                                     .select = listing_select(&listing)};
    znear_client_stream *stream;
    must(znear_client_stream_range(target.client, target.name, &everything, &stream));
    for (const znear_client_reply *reply; next_reply(stream, &reply);) {
        npy != NULL ? npy_writer_add(npy, reply) : listing_add(&listing, reply);
        coverage_add(&coverage, &target, reply);
        if (!printer_is_terminal(listing.printer)) progress_show("Saving", coverage.rows, target.index.points);
    }
    npy != NULL ? npy_writer_finish(npy) : listing_finish(&listing);
    if (format != FORMAT_TABLE && !of_zones) note_what_is_lost(&target, format, &coverage);
    free(coverage.has_value);
    return 0;
}

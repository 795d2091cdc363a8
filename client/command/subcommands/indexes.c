/* `znear create`, `drop`, `rename`, `alter`, `list`, `info` and `ping`. */
#include "arguments/index_config.h"
#include "base/clock.h"
#include "base/column_names.h"
#include "base/index_kind.h"
#include "base/values.h"
#include "output/printer.h"
#include "subcommands/subcommands.h"
#include "subcommands/target.h"

int run_create(const arguments *arguments) {
    znear_client_config config = config_from_options(arguments);
    if (config.dimension == 0 && config.metric != ZNEAR_CLIENT_GEO) usage_error("create needs --geo or --dim");
    must(znear_client_create(connect_to_server(arguments), arguments->words[0], &config, NULL));
    return 0;
}

int run_drop(const arguments *arguments) {
    must(znear_client_drop(connect_to_server(arguments), arguments->words[0], NULL));
    return 0;
}

int run_rename(const arguments *arguments) {
    znear_client_status status = znear_client_rename(connect_to_server(arguments), arguments->words[0],
                                                     arguments->words[1], arguments->present & WITH(REPLACE), NULL);
    if (status == ZNEAR_CLIENT_EXISTS) fail("%s; --replace drops it and takes its place", znear_client_error());
    must(status);
    return 0;
}

/* A name may itself hold an equals sign, so the old one is the longest that the index has. */
static znear_client_field_rename parse_field_rename(const char *given, const znear_client_config *config) {
    char *name = copy_text(znear_client_text_of(given)), *sign = strrchr(name, '=');
    if (sign == NULL) usage_error("--rename-field takes OLD=NEW, not '%s'", given);
    *sign = '\0';
    while (config_field(config, name) == NULL && strchr(name, '=') != NULL) *strrchr(name, '=') = '\0';
    return (znear_client_field_rename){name, given + strlen(name) + 1};
}

int run_alter(const arguments *arguments) {
    if (!(arguments->present & (WITH(FIELD) | WITH(DROP_FIELD) | WITH(RENAME_FIELD))))
        usage_error("alter needs --field, --drop-field or --rename-field");
    znear_client_config stated = config_from_options(arguments);
    target_index target = open_target(arguments);
    const char **drops = allocate(arguments->option_count, sizeof *drops);
    znear_client_field_rename *renames = allocate(arguments->option_count, sizeof *renames);
    znear_client_alteration alteration = {stated.fields, stated.field_count, .drops = drops, .renames = renames};
    for (const given_option *each = arguments->options; each != arguments->options + arguments->option_count; each++) {
        if (each->option == OPTION_DROP_FIELD) drops[alteration.drop_count++] = each->values[0];
        if (each->option == OPTION_RENAME_FIELD)
            renames[alteration.rename_count++] = parse_field_rename(each->values[0], &target.index.config);
    }
    must(znear_client_alter(target.client, target.name, &alteration, NULL));
    return 0;
}

int run_ping(const arguments *arguments) {
    znear_client *client = connect_to_server(arguments);
    double start = seconds_now();
    must(znear_client_ping(client, NULL));
    printf("pong in %.2f ms\n", (seconds_now() - start) * 1000);
    return 0;
}

static void print_fields(printer *printer, const znear_client_config *config) {
    char *all;
    size_t size;
    FILE *joined = open_memstream(&all, &size);
    if (joined == NULL) fail("out of memory");
    for (const znear_client_field *field = config->fields; field != config->fields + config->field_count; field++)
        fprintf(joined, "%s%s:%s%s", field != config->fields ? " " : "", field->name, type_name(field->type),
                field->indexed ? ":indexed" : "");
    if (fclose(joined) != 0) fail("out of memory");
    size > 0 ? print_text(printer, (text){all, size}) : print_absent(printer);
    free(all);
}

static const char *const polytope_columns[] = {"halfspaces", "eps", "facets", "leaves", "depth"};

static void print_polytope(printer *printer, const znear_client_index *index) {
    const znear_client_polytope_info *polytope = &index->polytope;
    if (!is_polytope(index)) {
        for (size_t i = 0; i < COUNT_OF(polytope_columns); i++) print_absent(printer);
        return;
    }
    print_int(printer, (int64_t)polytope->halfspaces);
    print_double(printer, polytope->eps);
    print_int(printer, polytope->facets);
    print_int(printer, (int64_t)polytope->leaves);
    print_int(printer, polytope->depth);
}

static const char *const method_columns[] = {"factor",    "recall",           "pending",      "method",
                                             "precision", "coordinate_bytes", "recall_asked", "audited"};

enum { METHOD_COLUMNS_IN_TABLE = 3 };

/* The method is a sentence, too wide for a table, so there it and what follows are printed below the rows instead. */
static void print_method(printer *printer, const znear_client_index *index) {
    print_rounded(printer, index->factor, -1);
    index->audited > 0 ? print_rounded(printer, index->recall, 3) : print_absent(printer);
    print_int(printer, (int64_t)index->pending);
    if (printer_is_table(printer)) return;
    print_text(printer, znear_client_text_of(index->method));
    print_text(printer, znear_client_text_of(describe_precision(&index->config)));
    print_int(printer, index->coordinate_bytes);
    index->audited > 0 ? print_rounded(printer, index->recall_asked, 3) : print_absent(printer);
    print_int(printer, (int64_t)index->audited);
}

static void print_below_table(const znear_client_index *index) {
    fputs("\nMethod: ", stdout);
    write_printable(stdout, znear_client_text_of(index->method));
    puts(".");
    if (!is_for_vectors(&index->config, index->config.dimension)) return;
    printf("Precision: %s; coordinates are stored as %s.\n", describe_precision(&index->config),
           index->coordinate_bytes == sizeof(double) ? "doubles" : "floats");
    if (index->audited == 0) return;
    printf("Recall: %.3f found and %.3f asked for, over %llu recent %s checked against the exact scan.\n",
           index->recall, index->recall_asked, (unsigned long long)index->audited,
           index->audited == 1 ? "query" : "queries");
}

static int print_indexes(printer *printer, const znear_client_index *indexes, size_t count, bool with_method) {
    static const char *const columns[] = {"name", "points", "space", "kind", "ids", "bytes", "fields"};
    for (size_t i = 0; i < COUNT_OF(columns); i++) printer_add_column(printer, columns[i]);
    bool any_polytope = false;
    for (size_t i = 0; i < count; i++) any_polytope |= is_polytope(&indexes[i]);
    for (size_t i = 0; any_polytope && i < COUNT_OF(polytope_columns); i++)
        printer_add_column(printer, polytope_columns[i]);
    size_t method_count = printer_is_table(printer) ? METHOD_COLUMNS_IN_TABLE : COUNT_OF(method_columns);
    for (size_t i = 0; with_method && i < method_count; i++) printer_add_column(printer, method_columns[i]);
    for (const znear_client_index *index = indexes; index != indexes + count; index++) {
        print_text(printer, znear_client_text_of(index->name));
        is_polytope(index) ? print_absent(printer) : print_int(printer, (int64_t)index->points);
        print_text(printer, znear_client_text_of(describe_space(&index->config)));
        print_text(printer, znear_client_text_of(index->config.zones ? "zones" : index->config.kind));
        is_polytope(index) ? print_absent(printer)
                           : print_text(printer, znear_client_text_of(index->config.text_ids ? "text" : "int"));
        print_int(printer, (int64_t)index->bytes);
        print_fields(printer, &index->config);
        if (any_polytope) print_polytope(printer, index);
        if (with_method) print_method(printer, index);
    }
    printer_finish(printer);
    if (with_method && printer_is_table(printer)) print_below_table(indexes);
    return 0;
}

int run_list(const arguments *arguments) {
    printer *printer = printer_new(arguments);
    const znear_client_reply *reply;
    must(znear_client_list(connect_to_server(arguments), &reply));
    return print_indexes(printer, reply->indexes, reply->index_count, false);
}

int run_info(const arguments *arguments) {
    printer *printer = printer_new(arguments);
    target_index target = open_target(arguments);
    return print_indexes(printer, &target.index, 1, !is_polytope(&target.index));
}

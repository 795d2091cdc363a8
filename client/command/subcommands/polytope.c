/* `znear polytope create`, `contains` and `shoot`. */
#include <limits.h>

#include "arguments/input_file.h"
#include "output/printer.h"
#include "subcommands/subcommands.h"
#include "subcommands/target.h"

enum { BATCH_BYTES = 4 << 20 };

int run_polytope_create(const arguments *arguments) {
    if (!(arguments->present & WITH(EPS))) usage_error("a polytope needs --eps, the distance within which it may err");
    znear_client_polytope polytope = {.eps = option_number(arguments, OPTION_EPS, 0),
                                      .facets = (uint32_t)MIN(option_count(arguments, OPTION_FACETS, 0), INT_MAX)};
    znear_client *client = connect_to_server(arguments);
    const file_scan *file = read_file(arguments, arguments->words[1], (destination){.every_column = true}, FOR_POINTS);
    if (file->points.dimension < 2) fail("a row of %s must be a1 ... ad b, for a·x <= b", file->table.name);
    row_batch all = batch_new(file, SIZE_MAX, SIZE_MAX);
    batch_fill(&all, &(size_t){0});
    polytope.dimension = file->points.dimension - 1;
    polytope.halfspaces = all.rows.points.values;
    polytope.count = all.rows.points.count;
    must(znear_client_create_polytope(client, arguments->words[0], &polytope, NULL));
    batch_release(&all);
    return 0;
}

/* Points to test or, if there is an origin, directions to shoot in. */
typedef struct polytope_queries {
    target_index target;
    znear_client_points origin;
    printer *printer;
} polytope_queries;

static void answer(const polytope_queries *asked, znear_client_points vectors, const uint32_t *numbers) {
    const target_index *target = &asked->target;
    const znear_client_reply *reply;
    bool shoots = asked->origin.count > 0;
    must(shoots ? znear_client_shoot(target->client, target->name, asked->origin, vectors, &reply)
                : znear_client_contains(target->client, target->name, vectors, &reply));
    if (reply->count != vectors.count || (shoots ? reply->halfspaces == NULL : reply->inside == NULL))
        fail("the server did not answer every query");
    for (size_t i = 0; i < reply->count; i++) {
        print_int(asked->printer, numbers[i]);
        if (shoots) print_rounded(asked->printer, reply->distances[i], -1);
        print_int(asked->printer, shoots ? reply->halfspaces[i] : reply->inside[i]);
    }
}

static void answer_file(const polytope_queries *asked, const arguments *arguments) {
    const file_scan *file = read_file(arguments, option_value(arguments, OPTION_QUERIES),
                                      (destination){asked->target.index.config}, FOR_POINTS);
    row_batch queries = batch_new(file, SIZE_MAX, BATCH_BYTES);
    for (size_t offset = 0; batch_fill(&queries, &offset);) answer(asked, queries.rows.points, queries.numbers);
    batch_release(&queries);
}

static int ask(const arguments *arguments, bool shoots) {
    size_t vector_word = shoots ? 2 : 1;
    bool from_file = arguments->present & WITH(QUERIES);
    if (from_file == (arguments->word_count > vector_word))
        usage_error("give either a %s or --queries", shoots ? "DIRECTION" : "POINT");
    options_require(arguments, READING, OPTION_QUERIES);
    polytope_queries asked = {open_target(arguments), .printer = printer_new(arguments)};
    if (!is_polytope(&asked.target.index)) fail("'%s' is an index of points, not a polytope", asked.target.name);
    printer_add_column(asked.printer, "query");
    if (shoots) {
        asked.origin = parse_point(&asked.target, arguments->words[1]);
        printer_add_column(asked.printer, "distance");
    }
    printer_add_column(asked.printer, shoots ? "halfspace" : "inside");
    if (from_file)
        answer_file(&asked, arguments);
    else
        answer(&asked, parse_point(&asked.target, arguments->words[vector_word]), &(uint32_t){0});
    printer_finish(asked.printer);
    return 0;
}

int run_polytope_contains(const arguments *arguments) {
    return ask(arguments, false);
}

int run_polytope_shoot(const arguments *arguments) {
    return ask(arguments, true);
}

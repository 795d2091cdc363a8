/* `znear watch`. */
#include <poll.h>
#include <signal.h>
#include <unistd.h>

#include "arguments/filter.h"
#include "output/event_listing.h"
#include "subcommands/regions.h"
#include "subcommands/subcommands.h"

enum { LOOK_MS = 250 };

static bool watches_nearest(const arguments *arguments) {
    return arguments->word_count == 2 || (arguments->present & WITH(NEAR_ID));
}

static void check_watch_options(const arguments *arguments) {
    option_set given = arguments->present;
    int places = (arguments->word_count == 2) + ((given & WITH(NEAR_ID)) != 0) + ((given & WITH(ZONES)) != 0) +
                 ((given & REGION) != 0);
    if (places > 1) usage_error("give at most one place to watch: a region, --zones, a POINT or --near-id");
    if ((given & (WITH(K) | WITH(WITHIN))) && !watches_nearest(arguments))
        usage_error("-k and --within go with a POINT or --near-id");
}

/* 0 leaves it to the server: all that are within reach, or ten. */
static uint64_t parse_k(const arguments *arguments) {
    const char *k = option_value(arguments, OPTION_K);
    if (k == NULL || strcmp(k, "all") != 0) return option_count(arguments, OPTION_K, 0);
    if (!(arguments->present & WITH(WITHIN))) usage_error("-k all needs --within");
    return 0;
}

static znear_client_watch_query parse_watch(const arguments *arguments, const target_index *target) {
    const given_option *near = option_given(arguments, OPTION_NEAR_ID);
    znear_client_watch_query query = {
        .region = parse_confine(arguments, target),
        .zones = option_value(arguments, OPTION_ZONES),
        .k = parse_k(arguments),
        .capped = arguments->present & WITH(WITHIN),
        .where = parse_filter(arguments, OPTION_WHERE),
        .select = {.points = true, .all_fields = true, .floats = target->index.coordinate_bytes == sizeof(float)},
        .moves = arguments->present & WITH(MOVES),
    };
    if (query.capped) query.within = option_distance(arguments, OPTION_WITHIN, target->index.config.metric);
    if (near != NULL) query.near_id = parse_ids(target, near->values, 1);
    if (arguments->word_count == 2) query.point = parse_point(target, arguments->words[1]);
    return query;
}

/* A quiet watch writes nothing, and so would outlive the reader of its pipe. */
static void end_if_output_is_closed(void) {
    struct pollfd output = {STDOUT_FILENO};
    if (poll(&output, 1, 0) <= 0) return;
    raise(SIGPIPE);
    fail("cannot write the output: it is closed");
}

int run_watch(const arguments *arguments) {
    check_watch_options(arguments);
    target_index target = open_target(arguments);
    event_listing listing = event_listing_new(&target, printer_new(arguments), watches_nearest(arguments));
    znear_client_watch_query query = parse_watch(arguments, &target);
    znear_client_watcher *watcher;
    must(znear_client_watch(target.client, target.name, &query, &watcher));
    znear_client_close(target.client);
    target.client = NULL;
    for (bool outage_noted = false;;) {
        const znear_client_part *part;
        znear_client_status status = znear_client_watcher_next(watcher, LOOK_MS, &part);
        if (status == ZNEAR_CLIENT_AGAIN) {
            end_if_output_is_closed();
        } else {
            must(status);
            event_listing_add(&listing, part);
        }
        const char *outage = znear_client_watcher_outage(watcher);
        if (outage != NULL && !outage_noted) note("%s; trying again", outage);
        outage_noted = outage != NULL;
    }
}

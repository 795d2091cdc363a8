/* ZRANGE and its like. An index is not kept in the order of Redis's scores. So a large key is first counted in boxes,
 * to find the span of scores that holds the answer, and only the boxes of that span are listed and sorted. */
#include <math.h>

#include "resp/commands/commands.h"
#include "resp/commands/listing.h"
#include "resp/score_window.h"

typedef struct score_bound {
    double score;
    bool excluded;
} score_bound;

typedef struct zrange {
    bool reversed, by_score, with_scores, limited;
    score_bound low, high;
    int64_t start, stop; /* ranks among the rows kept; a negative one counts from the end */
    bool flipped;        /* the rows are kept in the opposite order, and replied backward */
    bool reads_all;      /* the key cannot be read by boxes */
    bool rim_is_empty;   /* as counted with the first round */
    score_window window;
} zrange;

/* ---- The command ---- */

static bool read_bound(znear_text word, score_bound *bound, error *error) {
    bound->excluded = word.size > 0 && word.bytes[0] == '(';
    return word_to_double((znear_text){word.bytes + bound->excluded, word.size - bound->excluded}, &bound->score) ||
           FAIL(error, INVALID, "min or max is not a float");
}

static bool read_limit(const znear_text *words, zrange *range, error *error) {
    int64_t offset, count;
    if (!read_integer(words[0], &offset, error) || !read_integer(words[1], &count, error)) return false;
    bool is_empty = offset < 0 || count == 0;
    range->limited = true;
    range->start = is_empty ? 1 : offset;
    if (is_empty)
        range->stop = 0;
    else if (count < 0 || __builtin_add_overflow(offset, count - 1, &range->stop))
        range->stop = -1;
    return true;
}

static bool read_range_options(const resp_command *command, zrange *range, error *error) {
    const znear_text *words = command->words;
    bool is_general = command->spec->variant == 0;
    for (size_t at = 4; at < command->count; at++) {
        if (word_is(words[at], "withscores")) {
            range->with_scores = true;
        } else if (is_general && !range->reversed && word_is(words[at], "rev")) {
            range->reversed = true;
        } else if (is_general && !range->by_score && word_is(words[at], "byscore")) {
            range->by_score = true;
        } else if (is_general && word_is(words[at], "bylex")) {
            return FAIL(error, UNSUPPORTED, "znear does not support BYLEX, which needs all scores to be equal");
        } else if (at + 2 < command->count && word_is(words[at], "limit")) {
            if (!read_limit(words + at + 1, range, error)) return false;
            at += 2;
        } else {
            return FAIL_SYNTAX(error);
        }
    }
    return true;
}

static bool read_range(const resp_command *command, zrange *range, error *error) {
    const znear_text *ends = command->words + 2;
    int variant = command->spec->variant;
    *range = (zrange){.reversed = variant == RANGE_REVERSED, .by_score = variant == RANGE_BY_SCORE, .stop = -1};
    if (!read_range_options(command, range, error)) return false;
    if (range->by_score)
        return read_bound(ends[range->reversed], &range->low, error) &&
               read_bound(ends[!range->reversed], &range->high, error);
    if (range->limited)
        return FAIL(error, INVALID,
                    "syntax error, LIMIT is only supported in combination with either BYSCORE or BYLEX");
    return read_integer(ends[0], &range->start, error) && read_integer(ends[1], &range->stop, error);
}

/* ---- The reply ---- */

static bool is_in_range(const void *context, znear_text member, const resp_row *row) {
    (void)member;
    const zrange *range = context;
    return (range->low.excluded ? row->value > range->low.score : row->value >= range->low.score) &&
           (range->high.excluded ? row->value < range->high.score : row->value <= range->high.score);
}

static void reply_range(resp_client *client) {
    const zrange *range = client->task.state;
    const resp_writer *to = &client->writer;
    const row_list *list = &client->answer.list;
    if (client_reply_if_failed(client, client->task.command.words[1], NULL)) return;
    answer_sort(&client->answer);
    int64_t size = (int64_t)row_count(list);
    int64_t first = range->start < 0 ? MAX(range->start + size, 0) : range->start;
    int64_t last = range->stop < 0 ? range->stop + size : MIN(range->stop, size - 1);
    int64_t count = last >= first ? last - first + 1 : 0;
    bool in_pairs = range->with_scores && to->resp3;
    resp_array(to, (size_t)(range->with_scores && !in_pairs ? 2 * count : count));
    for (int64_t i = 0; i < count; i++) {
        const resp_row *row = rows_of(list) + (range->flipped ? last - i : first + i);
        if (in_pairs) resp_array(to, 2);
        resp_bulk(to, row_member(list, row));
        if (range->with_scores) resp_double(to, row->value);
    }
}

static bool descends(const zrange *range) {
    return range->reversed != range->flipped;
}

/* The rows that come before the range, and are not listed, number `passed`. */
static collector collector_for(const zrange *range, int64_t passed) {
    return (collector){.keeps = range->by_score ? is_in_range : NULL,
                       .context = range,
                       .order = descends(range) ? ORDER_DESCENDING : ORDER_ASCENDING,
                       .most = range->start >= 0 && range->stop >= 0 ? (size_t)(range->stop - passed) + 1 : 0};
}

/* ---- Reading by boxes ---- */

static void list_range(resp_client *client);

static void read_all(resp_client *client) {
    ((zrange *)client->task.state)->reads_all = true;
    client_describe(client, client->task.command.words[1], list_range);
}

/* The least whole score that is not below this one, or with `above` that is above it. */
static uint64_t whole_score(double score, bool above) {
    return (uint64_t)fmin(fmax(above ? floor(score) + 1 : ceil(score), 0), (double)REDIS_SCORES);
}

static score_span span_asked(const zrange *range) {
    if (!range->by_score) return (score_span){0, REDIS_SCORES};
    return (score_span){whole_score(range->low.score, range->low.excluded),
                        whole_score(range->high.score, !range->high.excluded)};
}

/* The boxes of the blocks, and then maybe those of the rim. NULL if memory ran out. */
static Znear__Regions *boxes_of(resp_client *client, const score_blocks *blocks, bool with_rim) {
    size_t count = blocks->count + (with_rim ? REDIS_RIM_BOXES : 0);

    struct {
        Znear__Regions regions;
        Znear__Points corners[2];
        double degrees[];
    } *made = client_allocate(client, sizeof *made + 4 * count * sizeof(double));

    if (made == NULL) return NULL;
    for (size_t i = 0; i < 2; i++)
        made->corners[i] = (Znear__Points){PROTOBUF_C_MESSAGE_INIT(&znear__points__descriptor), .n_lat = count,
                                           .lat = made->degrees + 2 * i * count, .n_lon = count,
                                           .lon = made->degrees + (2 * i + 1) * count};
    made->regions = (Znear__Regions)ZNEAR__REGIONS__INIT;
    Znear__Points *lows = made->regions.lows = &made->corners[0];
    Znear__Points *highs = made->regions.highs = &made->corners[1];
    geo_box rim[REDIS_RIM_BOXES];
    if (with_rim) redis_rim(rim);
    for (size_t i = 0; i < count; i++) {
        geo_box box = i < blocks->count ? redis_box_of_scores(blocks->spans[i].low, blocks->spans[i].high - 1)
                                        : rim[i - blocks->count];
        lows->lat[i] = box.low.lat;
        lows->lon[i] = box.low.lon;
        highs->lat[i] = box.high.lat;
        highs->lon[i] = box.high.lon;
    }
    return &made->regions;
}

static int64_t rows_passed(const zrange *range) {
    return range->start - (int64_t)range->window.first.rank;
}

/* Members may have left the span since it was counted. A short reply would look like the end of the key. */
static void reply_window(resp_client *client) {
    zrange *range = client->task.state;
    score_span asked = span_asked(range);
    score_span listed = score_window_span(&range->window);
    bool has_more = descends(range) ? listed.low > asked.low : listed.high < asked.high;
    bool is_short = row_count(&client->answer.list) < collector_for(range, rows_passed(range)).most;
    if (!client->answer.failed && has_more && is_short) return read_all(client);
    if (range->stop >= 0) range->stop -= rows_passed(range);
    range->start -= rows_passed(range);
    reply_range(client);
}

static void list_window(resp_client *client) {
    zrange *range = client->task.state;
    score_blocks blocks;
    score_blocks_of(score_window_span(&range->window), &blocks);
    if (blocks.count == 0) return reply_window(client);
    Znear__Regions *boxes = boxes_of(client, &blocks, false);
    if (boxes == NULL) return client_lacks_memory(client);
    list_members(client, boxes, collector_for(range, rows_passed(range)), reply_window);
}

static void take_counts(resp_client *client);

static void count_boxes(resp_client *client) {
    zrange *range = client->task.state;
    score_window_plan(&range->window);
    if (range->window.counted.count == 0 && range->rim_is_empty) return list_window(client);
    Znear__Regions *boxes = boxes_of(client, &range->window.counted, !range->rim_is_empty);
    Znear__Range *total = client_allocate(client, sizeof *total);
    if (boxes == NULL || total == NULL) return client_lacks_memory(client);
    *total = (Znear__Range)ZNEAR__RANGE__INIT;
    total->regions = boxes;
    total->aggregate = ZNEAR__RANGE__AGGREGATE__COUNT;
    client_ask(client, OP(RANGE), client->task.command.words[1], take_counts)->range = total;
}

static void take_counts(resp_client *client) {
    zrange *range = client->task.state;
    const row_list *list = &client->answer.list;
    size_t blocks = range->window.counted.count;
    if (client->answer.failed) return reply_range(client);
    if (!range->rim_is_empty && first_row_of(list, blocks + REDIS_RIM_BOXES) > first_row_of(list, blocks))
        return read_all(client);
    range->rim_is_empty = true;
    size_t counts[MOST_SCORE_BLOCKS];
    for (size_t i = 0; i < blocks; i++) counts[i] = first_row_of(list, i + 1) - first_row_of(list, i);
    score_window_narrow(&range->window, counts);
    count_boxes(client);
}

/* ---- Starting ---- */

static void list_range(resp_client *client) {
    enum { SMALL_KEY = 1000 };

    zrange *range = client->task.state;
    const key_info *key = &client->answer.key;
    if (client_reply_unless_geo(client)) return;
    if (range->stop >= 0 && range->start > range->stop) return reply_range(client);
    bool is_whole_key = !range->by_score && range->start == 0 && range->stop < 0;
    if (range->reads_all || key->has_scores || key->size <= SMALL_KEY || range->start < 0 || is_whole_key)
        return list_members(client, NULL, collector_for(range, 0), reply_range);
    score_window_begin(&range->window, span_asked(range), descends(range), (uint64_t)range->start, range->stop);
    count_boxes(client);
}

void start_zrange(resp_client *client) {
    zrange *range = client->task.state = client_allocate(client, sizeof *range);
    error error;
    if (range == NULL) return client_lacks_memory(client);
    if (!read_range(&client->task.command, range, &error)) return client_reply_error(client, &error);
    if (range->start < 0 && range->stop < 0) {
        int64_t start = range->start;
        range->start = -(range->stop + 1);
        range->stop = -(start + 1);
        range->flipped = true;
    }
    client_describe(client, client->task.command.words[1], list_range);
}

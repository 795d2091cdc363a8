/* ZCARD, ZRANGE and ZSCAN. An index is not kept in the order of Redis's scores, so the last two read the whole key from
 * one snapshot, and keep just the rows that they need. */
#include <xxhash.h>

#include "digits.h"
#include "resp/commands/commands.h"

static void reply_size(resp_client *client) {
    if (!client_reply_unless_geo(client)) resp_integer(&client->writer, (int64_t)client->answer.key.size);
}

void start_zcard(resp_client *client) {
    client_describe(client, client->task.command.words[1], reply_size);
}

/* After client_describe(). */
static void list_members(resp_client *client, collector collector, resp_step *next) {
    static const ProtobufCBinaryData score = {sizeof SCORE_FIELD - 1, (uint8_t *)SCORE_FIELD};

    struct {
        Znear__Range range;
        Znear__Select select;
    } *made = client_allocate(client, sizeof *made);

    if (made == NULL) return client_lacks_memory(client);
    made->select = (Znear__Select)ZNEAR__SELECT__INIT;
    made->select.points = true;
    made->select.n_fields = client->answer.key.has_scores;
    made->select.fields = (ProtobufCBinaryData *)&score;
    made->range = (Znear__Range)ZNEAR__RANGE__INIT;
    made->range.select = &made->select;
    client->task.is_large |= client->answer.key.size > STREAM_ROWS;
    client_ask(client, OP(RANGE), client->task.command.words[1], next)->range = &made->range;
    client->answer.collector = collector;
    client->answer.collector.wants_scores = true;
}

/* ---- ZRANGE ---- */

typedef struct score_bound {
    double score;
    bool excluded;
} score_bound;

typedef struct zrange {
    bool reversed, by_score, with_scores, limited;
    score_bound low, high;
    int64_t start, stop; /* ranks among the rows kept; a negative one counts from the end */
    bool flipped;        /* the rows are kept in the opposite order, and replied backward */
} zrange;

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

static void list_range(resp_client *client) {
    zrange *range = client->task.state;
    if (client_reply_unless_geo(client)) return;
    if (range->start < 0 && range->stop < 0) {
        int64_t start = range->start;
        range->start = -(range->stop + 1);
        range->stop = -(start + 1);
        range->flipped = true;
    }
    collector collector = {.keeps = range->by_score ? is_in_range : NULL, .context = range};
    collector.order = range->reversed != range->flipped ? ORDER_DESCENDING : ORDER_ASCENDING;
    collector.most = range->start >= 0 && range->stop >= 0 ? (size_t)range->stop + 1 : 0;
    list_members(client, collector, reply_range);
}

void start_zrange(resp_client *client) {
    zrange *range = client->task.state = client_allocate(client, sizeof *range);
    error error;
    if (range == NULL) return client_lacks_memory(client);
    if (!read_range(&client->task.command, range, &error)) return client_reply_error(client, &error);
    client_describe(client, client->task.command.words[1], list_range);
}

/* ---- ZSCAN ----
 *
 * A page has the members whose hashes lie in an interval, and the cursor is where the next interval starts. So a member
 * that is there throughout comes exactly once, however it moves, and the server keeps nothing between pages. */

static const uint64_t HASHES = UINT64_C(1) << 32;

typedef struct zscan {
    scan_options options;
    uint64_t end; /* of the interval */
} zscan;

static bool is_on_page(const void *context, znear_text member, const resp_row *row) {
    (void)row;
    const zscan *scan = context;
    uint64_t hash = XXH3_64bits(member.bytes, member.size) % HASHES;
    return hash >= scan->options.cursor && hash < scan->end && glob_matches(&scan->options.match, member);
}

static void reply_page(resp_client *client) {
    const zscan *scan = client->task.state;
    const row_list *list = &client->answer.list;
    const resp_writer *to = &client->writer;
    char digits[DIGITS_ROOM];
    if (client_reply_if_failed(client, client->task.command.words[1], NULL)) return;
    resp_array(to, 2);
    resp_bulk(to, (znear_text){digits, digits_of_unsigned(scan->end % HASHES, digits)});
    resp_array(to, row_count(list) * (scan->options.no_scores ? 1 : 2));
    for (size_t i = 0; i < row_count(list); i++) {
        resp_bulk(to, row_member(list, &rows_of(list)[i]));
        if (!scan->options.no_scores) resp_double(&(resp_writer){to->out}, rows_of(list)[i].value); /* never a double */
    }
}

/* Each page reads the whole key, so pages are few and large. */
static void list_page(resp_client *client) {
    enum { LEAST_PAGE_ROWS = 100000, FEW_PAGES = 16, LARGEST_ROW_BYTES = sizeof(resp_row) + ZNEAR_MAX_ID_BYTES };

    zscan *scan = client->task.state;
    if (client_reply_unless_geo(client)) return;
    uint64_t size = client->answer.key.size;
    uint64_t rows = MAX(MAX(scan->options.count, LEAST_PAGE_ROWS), size / FEW_PAGES);
    rows = MAX(MIN(rows, client_answer_limit(client) / LARGEST_ROW_BYTES / 8 * 7), 1);
    uint64_t width = size <= rows ? HASHES : HASHES * rows / size + 1;
    scan->end = MIN(MIN(scan->options.cursor, HASHES) + width, HASHES);
    client->task.is_large |= size * strlen(scan->options.match.pattern) > STREAM_ROWS; /* Matching may be slow. */
    list_members(client, (collector){.keeps = is_on_page, .context = scan}, reply_page);
}

void start_zscan(resp_client *client) {
    const resp_command *command = &client->task.command;
    zscan *scan = client->task.state = client_allocate(client, sizeof *scan);
    error error;
    if (scan == NULL) return client_lacks_memory(client);
    if (!read_scan_options(command->words + 2, command->count - 2, false, &scan->options, &error))
        return client_reply_error(client, &error);
    client_describe(client, command->words[1], list_page);
}

/* ZCARD and ZSCAN, and the listing of a key's members. */
#include "resp/commands/listing.h"

#include <xxhash.h>

#include "digits.h"
#include "resp/commands/commands.h"

static void reply_size(resp_client *client) {
    if (!client_reply_unless_geo(client)) resp_integer(&client->writer, (int64_t)client->answer.key.size);
}

void start_zcard(resp_client *client) {
    client_describe(client, client->task.command.words[1], reply_size);
}

void list_members(resp_client *client, Znear__Regions *regions, collector collector, resp_step *next) {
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
    made->range.regions = regions;
    client->task.is_large |= regions == NULL && client->answer.key.size > STREAM_ROWS;
    client_ask(client, OP(RANGE), client->task.command.words[1], next)->range = &made->range;
    client->answer.collector = collector;
    client->answer.collector.wants_scores = true;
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
    list_members(client, NULL, (collector){.keeps = is_on_page, .context = scan}, reply_page);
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

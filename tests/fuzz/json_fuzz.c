/* Lines of "METHOD URL BODY", each translated and answered. Every answer must come to an end and be lines
 * of JSON objects, and every index must stay valid. */
#include <locale.h>

#include "fuzz/conversation.h"
#include "http/json/arguments.h"
#include "http/json/translate.h"

typedef struct answer {
    json_sink_state state;
    bytes text;
    reader reader;
} answer;

static znear_text cut(znear_text *rest, char separator) {
    const char *found = rest->size > 0 ? memchr(rest->bytes, separator, rest->size) : NULL;
    znear_text piece = {rest->bytes, found != NULL ? (size_t)(found - rest->bytes) : rest->size};
    size_t taken = piece.size + (found != NULL);
    *rest = (znear_text){rest->bytes + taken, rest->size - taken};
    return piece;
}

static void keep_text(const bytes *replies, void *context) {
    answer *answer = context;
    bytes_append(&answer->text, replies->data, replies->size);
}

static void parse_lines(void *context) {
    answer *answer = context;
    for (znear_text rest = {(const char *)answer->text.data, answer->text.size}; rest.size > 0;)
        read_body(&answer->reader, cut(&rest, '\n'));
}

static void ask(znear_text line, arena *arena, struct arena *scratch) {
    char method[8], allowed[ALLOWED_ROOM];
    znear_text word = cut(&line, ' '), url = cut(&line, ' '), path = cut(&url, '?');
    snprintf(method, sizeof method, "%.*s", TEXT_ARGS(word));
    api_request request = {.method = method_named(method), .query = url, .body = line, .looked_up = true};
    if (!route_find(&request, path, allowed)) return;

    error error;
    answer answer = {.reader = {arena, scratch, &error}};
    translated translated;
    size_t budget = 2000 + 64 * line.size; /* Small enough that it sometimes runs out. */
    arena_reset(arena, budget);
    arena_reset(scratch, budget);
    bool good = translate(&request, &open_service()->database->catalog, arena, scratch, &translated, &error);
    arena_reset(scratch, SIZE_MAX); /* The request must not need it. */
    if (good) {
        session session;
        session_init(&session, open_service(), &json_format, steady_us());
        session.sink.state = &answer.state;
        answer.state.answer.form = translated.form;
        session_submit(&session, translated.request, translated.size, arena);
        converse(&(frame_reader){&session}, keep_text, &answer);
    } else {
        json_answer_fail(&answer.state.answer, &error, &answer.text);
    }
    arena_reset(arena, SIZE_MAX);
    bool goes_on = good && layout_is_of_watch(translated.form.layout); /* until its client leaves */
    require(goes_on || (answer.state.answer.ended && answer.text.size > 0));
    require(reader_run(&answer.reader, parse_lines, &answer));
    bytes_release(&answer.text);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static arena arena, scratch;
    if (arena.budget == 0) setlocale(LC_CTYPE, "C.UTF-8");
    for (znear_text rest = {(const char *)data, size}; rest.size > 0;) ask(cut(&rest, '\n'), &arena, &scratch);
    check_and_drop_indexes();
    return 0;
}

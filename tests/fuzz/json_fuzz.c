/* Lines of "METHOD URL BODY", each translated, answered and rendered. Every answer must come to an end and be lines
 * of JSON objects, and every index must stay valid. */
#include <locale.h>

#include "fuzz/conversation.h"
#include "http/json/arguments.h"
#include "http/json/translate.h"

typedef struct answer {
    rendering rendering;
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

static void render(const bytes *replies, void *context) {
    answer *answer = context;
    render_replies(&answer->rendering, replies, 1 << 20, answer->reader.arena, &answer->text);
}

static void parse_lines(void *context) {
    answer *answer = context;
    for (znear_text rest = {(const char *)answer->text.data, answer->text.size}; rest.size > 0;)
        read_body(&answer->reader, cut(&rest, '\n'));
}

static void ask(znear_text line, arena *arena) {
    char method[8], allowed[ALLOWED_ROOM];
    znear_text word = cut(&line, ' '), url = cut(&line, ' '), path = cut(&url, '?');
    snprintf(method, sizeof method, "%.*s", TEXT_ARGS(word));
    api_request request = {.method = method_named(method), .query = url, .body = line, .looked_up = true};
    if (!route_find(&request, path, allowed)) return;

    error error;
    answer answer = {.reader = {arena, &error}};
    bytes frames = {0};
    arena_reset(arena, 2000 + 64 * line.size); /* Small enough that it sometimes runs out. */
    if (translate(&request, &open_service()->database->catalog, arena, &frames, &answer.rendering.form, &error))
        converse(frames.data, frames.size, render, &answer);
    else
        render_error(&answer.rendering, &error, &answer.text);
    arena_reset(arena, SIZE_MAX);
    require(answer.rendering.ended && answer.text.size > 0 && reader_run(&answer.reader, parse_lines, &answer));
    bytes_release(&frames);
    bytes_release(&answer.text);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static arena arena;
    if (arena.budget == 0) setlocale(LC_CTYPE, "C.UTF-8");
    for (znear_text rest = {(const char *)data, size}; rest.size > 0;) ask(cut(&rest, '\n'), &arena);
    check_and_drop_indexes();
    return 0;
}

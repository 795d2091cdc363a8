/* Any bytes as a Redis client's side of a conversation, in pieces whose size the first byte gives. The replies must be
 * well formed, every command must get exactly one, and every index must stay valid. */
#include "fuzz/conversation.h"
#include "resp/parser.h"
#include "resp/resp_protocol.h"

static size_t count_replies(const bytes *replies) {
    size_t count = 0;
    size_t owed = 0; /* values that the latest reply still lacks */
    for (size_t at = 0; at < replies->size;) {
        const char *line = (const char *)replies->data + at;
        const char *end = memchr(line, '\n', replies->size - at);
        require(end != NULL && end - line >= 2 && memchr(line, '\r', (size_t)(end - line)) == end - 1);
        require(*line != '\0' && strchr("+-:,_$=*~%", *line) != NULL);
        at += (size_t)(end - line) + 1;
        if (owed > 0)
            owed--;
        else
            count++;
        long length = strchr("$=*~%", *line) != NULL ? strtol(line + 1, NULL, 10) : -1;
        if (length < 0) continue;
        if (*line == '$' || *line == '=') {
            at += (size_t)length + 2;
            require(at <= replies->size && memcmp(replies->data + at - 2, "\r\n", 2) == 0);
        } else {
            owed += (size_t)length * (*line == '%' ? 2 : 1);
        }
    }
    require(owed == 0);
    return count;
}

/* From the input in one piece. A malformed command counts, and is the last. */
static size_t count_commands(const uint8_t *data, size_t size) {
    bytes input = {0};
    resp_parser parser = {0};
    resp_parsed parsed;
    size_t count = 0;
    bytes_append(&input, data, size);
    for (size_t at = 0; at < size; at += parsed.size) {
        resp_parse_state state = resp_parse(&parser, (char *)input.data + at, size - at, MAX_FRAME_BYTES, &parsed);
        count += state == RESP_WHOLE ? parsed.count > 0 : state != RESP_PARTIAL;
        if (state != RESP_WHOLE) break;
    }
    bytes_release(&parser.words);
    bytes_release(&input);
    return count;
}

static void run_until_idle(void *reader, session *session, bytes *replies) {
    static workspace workspace;
    do {
        if (resp_protocol.run(reader, &workspace) == NEEDS_THREAD) resp_protocol.run_off_loop(reader);
        finish_writes(session, &workspace);
        bytes_append(replies, session->output.data, session->output.size);
        session->output.size = 0;
    } while (!resp_protocol.is_idle(reader));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    if (size == 0) return 0;
    size_t piece = data[0] < 128 ? 1 + (size_t)data[0] : size;
    session session;
    bytes replies = {0};
    void *reader = calloc(1, resp_protocol.reader_size);
    require(reader != NULL);
    session_init(&session, open_service(), resp_protocol.format, steady_us());
    session.last_input = session.started;
    bytes *input = resp_protocol.open(reader, &session);
    for (size_t at = 1; at < size && !session.closing; at += piece) {
        bytes_append(input, data + at, MIN(piece, size - at));
        run_until_idle(reader, &session, &replies);
    }
    size_t answered = count_replies(&replies);
    size_t asked = count_commands(data + 1, size - 1);
    bool may_have_quit = replies.size >= 5 && memcmp(replies.data + replies.size - 5, "+OK\r\n", 5) == 0;
    require(answered == asked || (answered < asked && session.closing && may_have_quit));

    resp_protocol.destroy(reader);
    session_destroy(&session);
    free(reader);
    bytes_release(&replies);
    check_and_drop_indexes();
    return 0;
}

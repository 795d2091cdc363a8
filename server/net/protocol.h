/* What a port speaks. A connection has the socket, TLS, the limits and the threads. Its protocol has a reader, which
 * turns the connection's input into requests for its session, and a format, which turns the replies into bytes.
 *
 * The functions are called on the connection's loop, and never while run_off_loop() is under way. The connection sends
 * whatever is in session->output. Once session->closing is set or the input has ended, it closes when the reader is
 * idle. Its own last errors (the server is stopping, too little memory) reach the format as errors with the id 0. */
#pragma once

#include "api/session.h"

typedef struct protocol {
    const char *name; /* for the log */
    const char *alpn; /* the name that TLS agrees on with a client that asks; may be NULL */
    const reply_format *format;
    size_t reader_size;

    /* The reader starts as zeros, does not move, and lasts as long as the session, so it may be the sink's state.
     * Returns the buffer to which the connection appends its input, or NULL if memory ran out. */
    bytes *(*open)(void *reader, session *session);
    void (*destroy)(void *reader); /* also after open() has failed */

    /* Takes whole requests from the input while session_is_ready(), and ends with session_run(). It is called after
     * input, sent output and finished writes, and should give way after TURN_US. */
    session_need (*run)(void *reader, workspace *workspace);
    void (*run_off_loop)(void *reader); /* on another thread, after run() returned NEEDS_THREAD */

    bool (*wants_input)(const void *reader); /* This is what bounds the input. */
    bool (*is_idle)(const void *reader);     /* the session is, and no whole request waits for it */
    void (*tick)(void *reader, int64_t now); /* calls session_tick(), and limits the time for a request half sent */
    size_t (*footprint)(const void *reader); /* with the session's */

    /* What a client is told when the server has all its connections. */
    void (*write_refusal)(bytes *out, const error *error);

    /* ---- The rest may be NULL ---- */

    /* Memory is short: refuses the large request that is coming in. If it returns false, the connection is closed. */
    bool (*refuse_large)(void *reader, const error *error);

    /* Before up to BATCH_QUERIES readers of this protocol are run, answers their like queries in one batch. */
    void (*pool_queries)(void *const *readers, size_t count, workspace *workspace);

    /* The server is stopping. This is called before each run from then on, and the reader sets session->closing when it
     * has finished. Without it the connection takes no more requests, and closes once its writes are answered. */
    void (*stop)(void *reader);

    /* While a request is off the loop, the connection sends `probe_byte` to learn whether a client that has stopped
     * sending is gone. This then makes the next output follow on from that byte. Without it no byte is sent. */
    void (*complete_probe)(bytes *output);
    uint8_t probe_byte;
} protocol;

/* Reads no bytes: a front end gives its session decoded requests, with session_submit(). It has no format. */
extern const protocol decoded_requests;

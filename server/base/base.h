/* What every part of the daemon needs: errors that a client can be told, the log on standard error, and clocks. */
#pragma once

#include <pthread.h>
#include <sys/param.h>

#include "base/log.h"
#include "frame.h"
#include "znear_host.h"

#define COUNT_OF(array) (sizeof(array) / sizeof(__typeof__(*(array))))

/* The arguments of "%.*s" for a znear_text. */
#define TEXT_ARGS(text) (int)MIN((text).size, (size_t)128), (text).bytes

#define CODE(name) ZNEAR__ERROR__CODE__##name

typedef struct error {
    Znear__Error__Code code;
    char message[600];
    bool not_ready; /* another node of the cluster, or a later try, may do better */
} error;

__attribute__((cold, format(printf, 3, 4))) void set_error(error *error, Znear__Error__Code code, const char *format,
                                                           ...);

/* Fills in the error, and is false. */
#define FAIL(error, name, ...) (set_error(error, CODE(name), __VA_ARGS__), false)
#define NO_MEMORY_MESSAGE "the server is out of memory"
#define FAIL_MEMORY(error) FAIL(error, NO_MEMORY, NO_MEMORY_MESSAGE)
#define LATE_MESSAGE "the request ran out of time"
#define FAIL_TIMEOUT(error) FAIL(error, TIMEOUT, LATE_MESSAGE)

/* A refusal after which a client should try again, elsewhere if it can. */
static inline bool mark_not_ready(error *error) {
    error->not_ready = true;
    return false;
}

#define FAIL_FOR_NOW(error, ...) (FAIL(error, UNAVAILABLE, __VA_ARGS__) || mark_not_ready(error))

/* For an arena that has failed: for its budget, or for lack of memory. It is false. */
static inline bool refuse_decoding(const arena *arena, error *error) {
    return arena->lacked_memory ? FAIL_MEMORY(error)
                                : FAIL(error, LIMIT, "the request takes too much memory to decode");
}

/* Whether the engine's call succeeded; if not, its complaint is the error. A stopped search is a TIMEOUT. */
bool check_status(znear_status status, error *error);

/* Neither 0 nor UINT64_MAX. */
uint64_t random_id(void);

/* Microseconds from no particular moment. */
int64_t steady_us(void);

/* As pthread_cond_wait(), until a time by steady_us() at the latest. */
void cond_wait_until(pthread_cond_t *condition, pthread_mutex_t *lock, int64_t time);

/* znear_clock(), but never less than has been given to wall_reached(), as a cluster does with the time of its log. */
int64_t wall_ms(void);
void wall_reached(int64_t time);

/* Bytewise, as indexes and text ids are ordered. */
static inline int compare_names(znear_text a, znear_text b) {
    int order = a.size > 0 && b.size > 0 ? memcmp(a.bytes, b.bytes, MIN(a.size, b.size)) : 0;
    return order != 0 ? order : (a.size > b.size) - (a.size < b.size);
}

static inline znear_text text_of_binary(ProtobufCBinaryData binary) {
    return (znear_text){(const char *)binary.data, binary.len};
}

static inline ProtobufCBinaryData binary_of_text(znear_text text) {
    return binary_of(text.bytes, text.size);
}

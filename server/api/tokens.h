/* Who may do what. The token file has a line for each token: TOKEN [read-only] [name=LABEL] [indexes=PATTERN,...]. */
#pragma once

#include <stdatomic.h>

#include "base/name_patterns.h"

typedef enum rights { RIGHTS_NONE, RIGHTS_READ, RIGHTS_WRITE } rights;

enum { MAX_LABEL_BYTES = 64 };

/* All that is kept of a token. */
typedef struct credential {
    uint8_t digest[32];
} credential;

/* What a token allows. It never changes, and its holders keep it past a reload. */
typedef struct grant {
    atomic_size_t holders;
    rights rights;
    char label[MAX_LABEL_BYTES + 1]; /* for the log: its name, or else its line */
    size_t patterns_size;
    char patterns[];
} grant;

typedef struct tokens {
    bool required;
    _Atomic uint64_t generation; /* counts the times they were replaced */
    pthread_mutex_t lock;
    bytes lines;
} tokens;

#define TOKENS_NONE                                                                                                    \
    { .lock = PTHREAD_MUTEX_INITIALIZER }

/* Replaces the tokens by those in the text of a token file or, if that is faulty, keeps them. */
bool tokens_parse(tokens *tokens, const char *text, size_t size, error *error);
bool tokens_load(tokens *tokens, const char *path, error *error);
void tokens_destroy(tokens *tokens);

credential credential_of(znear_text token);

/* Replaces *held, which may be NULL, by the token's grant, or by NULL if there is none or none is needed. It takes the
 * same time whichever token matches, and however nearly. */
rights tokens_look_up(tokens *tokens, const credential *credential, grant **held);

/* Accepts NULL. */
void grant_release(grant *grant);

bool grants_cover_the_same(const grant *a, const grant *b);

/* The indexes that it covers. Accepts NULL. */
static inline znear_text grant_patterns(const grant *grant) {
    return grant != NULL ? (znear_text){grant->patterns, grant->patterns_size} : EVERY_NAME;
}

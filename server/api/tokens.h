/* Who may do what. The token file has a line for each token: the token, and after it `read-only` if it is. */
#pragma once

#include <stdatomic.h>

#include "base/base.h"

typedef enum rights { RIGHTS_NONE, RIGHTS_READ, RIGHTS_WRITE } rights;

/* All that is kept of a token. */
typedef struct credential {
    uint8_t digest[32];
} credential;

typedef struct tokens {
    bool required;
    _Atomic uint64_t generation; /* counts the times they were replaced */
    pthread_mutex_t lock;
    bytes grants;
} tokens;

#define TOKENS_NONE                                                                                                    \
    { .lock = PTHREAD_MUTEX_INITIALIZER }

/* Replaces the tokens by those in the text of a token file or, if that is faulty, keeps them. */
bool tokens_parse(tokens *tokens, const char *text, size_t size, error *error);
bool tokens_load(tokens *tokens, const char *path, error *error);
void tokens_destroy(tokens *tokens);

credential credential_of(znear_text token);

/* Takes the same time whichever token matches, and however nearly. */
rights tokens_rights(tokens *tokens, const credential *credential);

/* The table of commands: all that the reader, transactions and COMMAND need to know about each. */
#pragma once

#include "resp/client.h"

/* What MULTI does with a command. */
typedef enum transaction_role {
    TX_ALONE,    /* it may be the only command, unless it has a list of several keys */
    TX_JOINS,    /* any number of these, on one key, become one write */
    TX_CONTROLS, /* it is not queued */
    TX_REFUSED,
} transaction_role;

typedef struct command_spec {
    const char *name; /* in lower case */
    resp_step *start;
    int arity;               /* its words with its name; if negative, at least so many */
    int first_key, last_key; /* places among the words: 0 for none, and -1 for the last */
    transaction_role role;
    bool writes;
    bool before_auth; /* it needs no token */
    int variant;      /* tells apart the commands that share a first step */
} command_spec;

extern const command_spec command_specs[];
extern const size_t command_spec_count;

/* NULL if there is none. */
const command_spec *command_find(znear_text name);

static inline bool command_has_its_words(const resp_command *command) {
    int arity = command->spec->arity;
    return arity < 0 ? command->count >= (size_t)-arity : command->count == (size_t)arity;
}

/* Begins the task of the command that client_peek() gave: queues it, refuses it, or takes its first step. */
void command_start(resp_client *client);

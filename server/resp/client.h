/* One client of the Redis port, as its commands see it.
 *
 * A command is carried out in steps. A step reads the last answer, writes replies, and may leave one request for the
 * session, with the step that is to follow it. Steps never call the session, so they may run on any thread. The steps
 * from a command's first to its last are a task, and a client has one task at a time. A task may take on the commands
 * that follow its first, to serve them with fewer requests. */
#pragma once

#include "api/session.h"
#include "resp/answer.h"
#include "resp/parser.h"
#include "resp/words.h"
#include "resp/writer.h"

struct resp_client;

typedef void resp_step(struct resp_client *client);

typedef struct resp_command {
    const struct command_spec *spec; /* NULL if there is no such command */
    const znear_text *words;         /* the array lasts until client_peek(), and the texts until the task ends */
    size_t count;
} resp_command;

/* Commands that wait. The bytes stay where they are while a task is under way. */
typedef struct command_queue {
    bytes bytes;
    size_t taken;
} command_queue;

typedef enum transaction_state { NO_TRANSACTION, QUEUEING, EXECUTING } transaction_state;

typedef struct transaction {
    transaction_state state;
    command_queue queue;
    size_t count;
    bool doomed;      /* a command was refused, so EXEC will be */
    bool only_writes; /* all so far can join one write to `key` */
    bytes key, member;
} transaction;

typedef struct resp_task {
    resp_command command; /* its first */
    size_t commands;      /* how many it has taken */
    bool is_large;        /* it runs off the loop */
    void *state;          /* the command's own, in `memory` */
    arena memory;

    resp_step *next; /* NULL if there is no task */
    Znear__Request request;
    bool has_request;                  /* it is for the session to take */
    bool pipelines;                    /* `next` does not wait for the outcome of this write */
    size_t joined;                     /* other commands that this write stands for */
    const struct request_batch *batch; /* the queries that this one stands for; may be NULL */

    /* Unless NULL, gets each reply that has no rows, in place of the answer. It does not outlast the task. */
    void (*take_message)(struct resp_client *client, const Znear__Reply *reply, const error *error);
} resp_task;

typedef struct resp_client {
    session *session;
    resp_writer writer;
    uint64_t id;
    bytes name;

    bytes input; /* the connection appends to it */
    command_queue received;
    resp_parser parser;
    size_t most_command_bytes;
    resp_parse_state upcoming_state; /* RESP_PARTIAL until the next command has been parsed */
    resp_parsed parsed;
    resp_command upcoming;

    transaction transaction;
    resp_task task;
    answer answer;
    row_list kept_rows;   /* those of an earlier answer, while the task makes further requests */
    size_t most_searches; /* in the next batch; fewer after one has failed */
    bool awaits_input;    /* all the whole commands that were received have been taken */
    bool off_loop;
} resp_client;

/* ---- Taking commands ---- */

/* The next command, if all of it has come and it is well formed. Otherwise NULL, and `upcoming_state` says why. */
const resp_command *client_peek(resp_client *client);

/* The same, if `start` is its first step and it may join the present task. */
const resp_command *client_peek_like(resp_client *client, resp_step *start);

/* Makes that command one of the task's. */
void client_take(resp_client *client);

/* Takes the task's next step. If that leaves no other, the task has ended. */
void client_step(resp_client *client);

/* ---- Requests ---- */

/* Zeroed memory that lasts for the task. NULL if there is none. */
void *client_allocate(resp_client *client, size_t size);

/* Begins a request, and clears the answer. The caller adds the operation's message. */
Znear__Request *client_ask(resp_client *client, Znear__Request__OpCase operation, znear_text key, resp_step *next);

/* For an operation whose message is empty. */
void client_ask_plain(resp_client *client, Znear__Request__OpCase operation, znear_text key, resp_step *next);

/* Makes a geo key, with SCORE_FIELD or without. */
Znear__Request *client_ask_create(resp_client *client, znear_text key, bool has_scores, resp_step *next);

/* Asks for an `info`. Unless the answer has failed, answer.key then describes the key, even if it is missing. */
void client_describe(resp_client *client, znear_text key, resp_step *next);

/* Asks for the members' positions and, if it is to be `scored`, their scores. False if memory ran out. */
bool client_look_up(resp_client *client, znear_text key, const znear_text *members, size_t count, bool scored,
                    resp_step *next);

/* After that: the row of the member at this place in the list, or NULL if it or the key is missing. */
const resp_row *client_found(const resp_client *client, size_t which, znear_text member);

/* Moves the answer's rows to `kept_rows`, where pointers to them stay valid. */
void client_keep_rows(resp_client *client);

/* The most that the rows of one answer may take. */
size_t client_answer_limit(const resp_client *client);

/* ---- Replies ---- */

static inline void client_reply_error(resp_client *client, const error *error) {
    resp_error(&client->writer, error);
}

#define REFUSE(client, name, ...) client_refuse(client, CODE(name), __VA_ARGS__)

__attribute__((cold, format(printf, 3, 4))) void client_refuse(resp_client *client, Znear__Error__Code code,
                                                               const char *format, ...);

/* Replies so to each of the task's commands, none of which has had a reply or an effect. */
void client_lacks_memory(resp_client *client);

/* Whether the answer has failed for another reason than a missing key. If so, it replies with the error, or with
 * WRONGTYPE if a further request shows that to be the cause, and then `next` follows unless it is NULL. */
bool client_reply_if_failed(resp_client *client, znear_text key, resp_step *next);

/* After client_describe(): whether the key could not be described, or is not a geo key. If so, it replies. */
bool client_reply_unless_geo(resp_client *client);

/* Ends the connection, once its output is sent. */
void client_close(resp_client *client);

void transaction_end(transaction *transaction);

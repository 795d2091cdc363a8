/* The first step of each command. The table's `variant` tells apart the commands that share one. */
#pragma once

#include "resp/command_table.h"

#define WRONG_ARITY "wrong number of arguments for '%s' command"

/* write.c. DEL is a write only in a transaction. */
enum { WRITE_GEOADD, WRITE_ZREM, WRITE_DEL };

resp_step start_write;

/* The words from which a GEOADD has its members, and the options before those. */
typedef struct add_options {
    bool only_new, only_existing, counts_changes;
    size_t first_word;
} add_options;

add_options read_add_options(const resp_command *command);

/* search.c */
enum { SEARCH_HAS_KEYWORDS = 1, SEARCH_BY_MEMBER = 2, SEARCH_MAY_STORE = 4 };

resp_step start_search;

/* store.c: replaces the key by one with these rows of the answer, and replies with their number. Unless
 * `score_unit` is 0, their distances in that unit become their scores. */
void store_rows(resp_client *client, znear_text key, const resp_row *rows, size_t count, double score_unit);

/* lookup.c */
enum { LOOKUP_GEOPOS, LOOKUP_GEODIST, LOOKUP_GEOHASH, LOOKUP_ZSCORE, LOOKUP_ZMSCORE };

resp_step start_lookup;

/* listing.c */
enum { RANGE_REVERSED = 1, RANGE_BY_SCORE };

resp_step start_zcard, start_zrange, start_zscan;

/* keys.c */
enum { RENAME_REPLACES = 1 };

enum { LIST_SCAN, LIST_KEYS, LIST_DBSIZE };

resp_step start_del, start_exists, start_type, start_rename, start_key_list;

/* transaction.c */
#define NOT_ATOMIC "znear cannot make this transaction atomic: "

resp_step start_multi, start_exec, start_discard, start_unwatch;
resp_step transaction_queue;

/* connection.c */
resp_step start_ping, start_echo, start_auth, start_hello, start_select, start_client, start_quit;

/* server_info.c. Clients choose their commands by the version, and this is the one whose replies we give. */
#define REDIS_VERSION "7.0.0"

resp_step start_info, start_config, start_command;

static inline void refuse_subcommand(resp_client *client) {
    const resp_command *command = &client->task.command;
    REFUSE(client, UNSUPPORTED, "unknown subcommand or wrong number of arguments for '%.*s', as znear supports '%s'",
           TEXT_ARGS(command->words[1]), command->spec->name);
}

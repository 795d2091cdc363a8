#include "resp/command_table.h"

#include "resp/commands/commands.h"

const command_spec command_specs[] = {
    {"geoadd", start_write, -5, 1, 1, TX_JOINS, .writes = true, .variant = WRITE_GEOADD},
    {"geosearch", start_search, -6, 1, 1, .variant = SEARCH_HAS_KEYWORDS},
    {"zrem", start_write, -3, 1, 1, TX_JOINS, .writes = true, .variant = WRITE_ZREM},
    {"georadius", start_search, -6, 1, 1, .writes = true, .variant = SEARCH_MAY_STORE},
    {"georadius_ro", start_search, -6, 1, 1},
    {"georadiusbymember", start_search, -5, 1, 1, .writes = true, .variant = SEARCH_BY_MEMBER | SEARCH_MAY_STORE},
    {"georadiusbymember_ro", start_search, -5, 1, 1, .variant = SEARCH_BY_MEMBER},
    {"geosearchstore", start_search, -7, 1, 2, TX_REFUSED, .writes = true,
     .variant = SEARCH_HAS_KEYWORDS | SEARCH_MAY_STORE},

    {"geopos", start_lookup, -2, 1, 1, .variant = LOOKUP_GEOPOS},
    {"geodist", start_lookup, -4, 1, 1, .variant = LOOKUP_GEODIST},
    {"geohash", start_lookup, -2, 1, 1, .variant = LOOKUP_GEOHASH},
    {"zscore", start_lookup, 3, 1, 1, .variant = LOOKUP_ZSCORE},
    {"zmscore", start_lookup, -3, 1, 1, .variant = LOOKUP_ZMSCORE},

    {"zcard", start_zcard, 2, 1, 1},
    {"zrange", start_zrange, -4, 1, 1},
    {"zrevrange", start_zrange, -4, 1, 1, .variant = RANGE_REVERSED},
    {"zrangebyscore", start_zrange, -4, 1, 1, .variant = RANGE_BY_SCORE},
    {"zscan", start_zscan, -3, 1, 1},

    {"del", start_del, -2, 1, -1, TX_JOINS, .writes = true, .variant = WRITE_DEL},
    {"unlink", start_del, -2, 1, -1, TX_JOINS, .writes = true, .variant = WRITE_DEL},
    {"exists", start_exists, -2, 1, -1},
    {"type", start_type, 2, 1, 1},
    {"rename", start_rename, 3, 1, 2, .writes = true, .variant = RENAME_REPLACES},
    {"renamenx", start_rename, 3, 1, 2, .writes = true},
    {"scan", start_key_list, -2, .variant = LIST_SCAN},
    {"keys", start_key_list, 2, .variant = LIST_KEYS},
    {"dbsize", start_key_list, 1, .variant = LIST_DBSIZE},

    {"multi", start_multi, 1, .role = TX_CONTROLS},
    {"exec", start_exec, 1, .role = TX_CONTROLS},
    {"discard", start_discard, 1, .role = TX_CONTROLS},
    {"unwatch", start_unwatch, 1},

    {"ping", start_ping, -1},
    {"echo", start_echo, 2},
    {"auth", start_auth, -2, .role = TX_REFUSED, .before_auth = true},
    {"hello", start_hello, -1, .role = TX_REFUSED, .before_auth = true},
    {"select", start_select, 2},
    {"client", start_client, -2},
    {"quit", start_quit, -1, .role = TX_CONTROLS, .before_auth = true},
    {"info", start_info, -1},
    {"config", start_config, -2},
    {"command", start_command, -1},
};

const size_t command_spec_count = COUNT_OF(command_specs);

const command_spec *command_find(znear_text name) {
    for (const command_spec *each = command_specs; each != command_specs + command_spec_count; each++)
        if (word_is(name, each->name)) return each;
    return NULL;
}

static bool check(const resp_client *client, const resp_command *command, error *error) {
    const command_spec *spec = command->spec;
    if (spec == NULL)
        return FAIL(error, UNSUPPORTED,
                    "unknown command '%.*s', which znear does not support; COMMAND LIST has those "
                    "that it does",
                    TEXT_ARGS(command->words[0]));
    if (!command_has_its_words(command)) return FAIL(error, INVALID, WRONG_ARITY, spec->name);
    return spec->before_auth || client->session->rights != RIGHTS_NONE ||
           FAIL(error, UNAUTHENTICATED, "Authentication required.");
}

void command_start(resp_client *client) {
    const resp_command *command = &client->task.command;
    transaction *transaction = &client->transaction;
    error error;
    if (!check(client, command, &error)) {
        client_reply_error(client, &error);
        transaction->doomed = transaction->state == QUEUEING;
    } else if (transaction->state == QUEUEING && command->spec->role != TX_CONTROLS) {
        transaction_queue(client);
    } else if (transaction->state == EXECUTING && transaction->count > 1) {
        start_write(client);
    } else {
        command->spec->start(client);
    }
}

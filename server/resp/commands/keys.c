/* Commands on whole keys. An index stays when its last member goes, but like Redis these then say that it is missing.
 */
#include "resp/commands/commands.h"

static const char *type_name(key_info key) {
    return !key.exists ? "none" : key.type == KEY_GEO ? "zset" : "znear-index";
}

static void reply_type(resp_client *client) {
    if (client->answer.failed) return client_reply_error(client, &client->answer.error);
    resp_status(&client->writer, type_name(client->answer.key));
}

void start_type(resp_client *client) {
    client_describe(client, client->task.command.words[1], reply_type);
}

/* ---- EXISTS and DEL ---- */

typedef struct key_walk {
    bool deletes;
    size_t at; /* among the words */
    int64_t count;
    bool existed;
} key_walk;

static resp_step visit_key;

static void count_key(resp_client *client) {
    key_walk *walk = client->task.state;
    const answer *answer = &client->answer;
    bool failed = answer->failed && answer->error.code != CODE(NOT_FOUND);
    if (failed && walk->deletes && walk->count > 0)
        return REFUSE(client, OUTCOME_UNKNOWN, "only some of the keys were deleted: %.400s", answer->error.message);
    if (failed) return client_reply_error(client, &answer->error);
    walk->count += walk->existed && !answer->failed;
    walk->at++;
    visit_key(client);
}

static void take_description(resp_client *client) {
    key_walk *walk = client->task.state;
    walk->existed = client->answer.key.exists;
    if (walk->deletes && !client->answer.failed && client->answer.key.type != KEY_MISSING)
        client_ask_plain(client, OP(DROP), client->task.command.words[walk->at], count_key);
    else
        count_key(client);
}

static void visit_key(resp_client *client) {
    const key_walk *walk = client->task.state;
    const resp_command *command = &client->task.command;
    if (walk->at == command->count) return resp_integer(&client->writer, walk->count);
    client_describe(client, command->words[walk->at], take_description);
}

static void walk_keys(resp_client *client, bool deletes) {
    key_walk *walk = client->task.state = client_allocate(client, sizeof *walk);
    if (walk == NULL) return client_lacks_memory(client);
    *walk = (key_walk){deletes, .at = 1};
    visit_key(client);
}

void start_exists(resp_client *client) {
    walk_keys(client, false);
}

/* As in Redis, one forbidden key keeps all of them. */
void start_del(resp_client *client) {
    const resp_command *command = &client->task.command;
    error error;
    for (size_t at = 1; at < command->count; at++) {
        Znear__Request drop = {.op_case = OP(DROP), .index = binary_of_text(command->words[at])};
        if (!session_covers(client->session, &drop, &error)) return client_reply_error(client, &error);
    }
    walk_keys(client, true);
}

/* ---- RENAME and RENAMENX ---- */

static bool always_replaces(const resp_client *client) {
    return client->task.command.spec->variant == RENAME_REPLACES;
}

static void reply_rename(resp_client *client) {
    const answer *answer = &client->answer;
    if (answer_failed_with(answer, CODE(NOT_FOUND)))
        REFUSE(client, NOT_FOUND, "no such key");
    else if (answer->failed && answer->error.code != CODE(EXISTS))
        client_reply_error(client, &answer->error);
    else if (always_replaces(client))
        resp_status(&client->writer, "OK");
    else
        resp_integer(&client->writer, !answer->failed);
}

static void ask_rename(resp_client *client, bool replace) {
    const znear_text *words = client->task.command.words;
    Znear__Rename *rename = client_allocate(client, sizeof *rename);
    if (rename == NULL) return client_lacks_memory(client);
    *rename = (Znear__Rename)ZNEAR__RENAME__INIT;
    rename->to = binary_of_text(words[2]);
    rename->replace = replace;
    client_ask(client, OP(RENAME), words[1], reply_rename)->rename = rename;
}

static void take_destination(resp_client *client) {
    key_info key = client->answer.key;
    if (client->answer.failed) return client_reply_error(client, &client->answer.error);
    ask_rename(client, key.type == KEY_GEO && !key.exists);
}

static void take_source(resp_client *client) {
    if (client->answer.failed)
        client_reply_error(client, &client->answer.error);
    else if (!client->answer.key.exists)
        REFUSE(client, NOT_FOUND, "no such key");
    else if (always_replaces(client))
        ask_rename(client, true);
    else
        client_describe(client, client->task.command.words[2], take_destination);
}

void start_rename(resp_client *client) {
    client_describe(client, client->task.command.words[1], take_source);
}

/* ---- SCAN, KEYS and DBSIZE. There are few enough indexes for one page. ---- */

static bool is_listed(const scan_options *options, const Znear__Index *index) {
    key_info key = key_info_of(index);
    return key.exists && options->cursor == 0 && glob_matches(&options->match, text_of_binary(index->name)) &&
           (options->type.bytes == NULL || word_is(options->type, type_name(key)));
}

static void write_keys(resp_client *client, const Znear__Reply *reply, const error *error) {
    const scan_options *options = client->task.state;
    const resp_writer *to = &client->writer;
    int variant = client->task.command.spec->variant;
    if (error != NULL) return client_reply_error(client, error);
    const Znear__Indexes *list = reply->indexes;
    size_t count = 0;
    for (size_t i = 0; i < list->n_indexes; i++) count += is_listed(options, list->indexes[i]);
    if (variant == LIST_DBSIZE) return resp_integer(to, (int64_t)count);
    if (variant == LIST_SCAN) {
        resp_array(to, 2);
        resp_string(to, "0");
    }
    resp_array(to, count);
    for (size_t i = 0; i < list->n_indexes; i++)
        if (is_listed(options, list->indexes[i])) resp_bulk(to, text_of_binary(list->indexes[i]->name));
}

static void end_key_list(resp_client *client) {
    (void)client;
}

static bool read_key_options(const resp_command *command, scan_options *options, error *error) {
    int variant = command->spec->variant;
    if (variant == LIST_SCAN) return read_scan_options(command->words + 1, command->count - 1, true, options, error);
    return read_glob(variant == LIST_KEYS ? command->words[1] : znear_text_of("*"), &options->match, error);
}

void start_key_list(resp_client *client) {
    scan_options *options = client->task.state = client_allocate(client, sizeof *options);
    error error;
    if (options == NULL) return client_lacks_memory(client);
    if (!read_key_options(&client->task.command, options, &error)) return client_reply_error(client, &error);
    client_ask_plain(client, OP(LIST), (znear_text){0}, end_key_list);
    client->task.take_message = write_keys;
}

/* Commands about the connection itself: its token, its version of the protocol, its name, and whether it is alive. */
#include "resp/commands/commands.h"

static void reply_ping(resp_client *client) {
    const resp_command *command = &client->task.command;
    if (client->answer.failed)
        client_reply_error(client, &client->answer.error);
    else if (command->count == 2)
        resp_bulk(&client->writer, command->words[1]);
    else
        resp_status(&client->writer, "PONG");
}

void start_ping(resp_client *client) {
    if (client->task.command.count > 2) return REFUSE(client, INVALID, WRONG_ARITY, "ping");
    client_ask_plain(client, OP(PING), (znear_text){0}, reply_ping);
}

void start_echo(resp_client *client) {
    resp_bulk(&client->writer, client->task.command.words[1]);
}

void start_quit(resp_client *client) {
    resp_status(&client->writer, "OK");
    client_close(client);
}

void start_select(resp_client *client) {
    int64_t database;
    error error;
    if (!read_integer(client->task.command.words[1], &database, &error)) return client_reply_error(client, &error);
    if (database != 0) return REFUSE(client, UNSUPPORTED, "DB index is out of range: znear has only database 0");
    resp_status(&client->writer, "OK");
}

/* ---- Names ---- */

static bool check_name(znear_text name, error *error) {
    enum { MAX_NAME_BYTES = 1024 };

    for (size_t i = 0; i < name.size; i++)
        if ((uint8_t)name.bytes[i] <= ' ' || (uint8_t)name.bytes[i] > '~')
            return FAIL(error, INVALID, "Client names cannot contain spaces, newlines or special characters.");
    return name.size <= MAX_NAME_BYTES || FAIL(error, LIMIT, "a client's name has at most %d bytes", MAX_NAME_BYTES);
}

static void set_name(resp_client *client, znear_text name) {
    bytes_release(&client->name);
    bytes_append(&client->name, name.bytes, name.size);
}

void start_client(resp_client *client) {
    const resp_writer *to = &client->writer;
    const znear_text *words = client->task.command.words;
    size_t count = client->task.command.count;
    error error;
    if (count == 2 && word_is(words[1], "id")) {
        resp_integer(to, (int64_t)client->id);
    } else if (count == 2 && word_is(words[1], "getname")) {
        if (client->name.size == 0) return resp_null(to);
        resp_bulk(to, (znear_text){(const char *)client->name.data, client->name.size});
    } else if (count == 3 && word_is(words[1], "setname")) {
        if (!check_name(words[2], &error)) return client_reply_error(client, &error);
        set_name(client, words[2]);
        resp_status(to, "OK");
    } else if (count == 4 && word_is(words[1], "setinfo")) {
        resp_status(to, "OK");
    } else {
        refuse_subcommand(client);
    }
}

/* ---- AUTH and HELLO. The password is the token, and the user's name is ignored. ---- */

typedef struct greeting {
    Znear__Hello hello;
    bool resp3;
    znear_text token, name; /* their bytes are NULL if they are not given */
} greeting;

static void authenticate(resp_client *client, greeting *given, resp_step *next) {
    given->hello = (Znear__Hello)ZNEAR__HELLO__INIT;
    given->hello.protocol = PROTOCOL_VERSION;
    given->hello.token = binary_of_text(given->token);
    client_ask(client, OP(HELLO), (znear_text){0}, next)->hello = &given->hello;
}

static bool reply_if_refused(resp_client *client) {
    if (answer_failed_with(&client->answer, CODE(UNAUTHENTICATED)))
        REFUSE(client, UNSPECIFIED, "WRONGPASS invalid username-password pair or user is disabled.");
    else if (client->answer.failed)
        client_reply_error(client, &client->answer.error);
    return client->answer.failed;
}

static void reply_auth(resp_client *client) {
    if (!reply_if_refused(client)) resp_status(&client->writer, "OK");
}

void start_auth(resp_client *client) {
    const resp_command *command = &client->task.command;
    if (command->count > 3) return REFUSE(client, INVALID, "syntax error");
    greeting *given = client_allocate(client, sizeof *given);
    if (given == NULL) return client_lacks_memory(client);
    given->token = command->words[command->count - 1];
    authenticate(client, given, reply_auth);
}

static bool read_greeting(const resp_command *command, greeting *given, error *error) {
    const znear_text *words = command->words;
    int64_t version;
    if (command->count == 1) return true;
    if (!word_to_integer(words[1], &version))
        return FAIL(error, INVALID, "Protocol version is not an integer or out of range");
    if (version != 2 && version != 3) return FAIL(error, UNSPECIFIED, "NOPROTO unsupported protocol version");
    given->resp3 = version == 3;
    for (size_t at = 2; at < command->count; at++) {
        if (at + 2 < command->count && word_is(words[at], "auth"))
            given->token = words[at += 2];
        else if (at + 1 < command->count && word_is(words[at], "setname"))
            given->name = words[++at];
        else
            return FAIL(error, INVALID, "Syntax error in HELLO option '%.*s'", TEXT_ARGS(words[at]));
    }
    return check_name(given->name, error);
}

static void write_property(const resp_writer *to, const char *name, const char *value) {
    resp_string(to, name);
    resp_string(to, value);
}

static void reply_hello(resp_client *client) {
    const greeting *given = client->task.state;
    resp_writer *to = &client->writer;
    if (reply_if_refused(client)) return;
    if (given->name.bytes != NULL) set_name(client, given->name);
    to->resp3 = given->resp3;
    resp_map(to, 7);
    write_property(to, "server", "znear");
    write_property(to, "version", REDIS_VERSION);
    resp_string(to, "proto");
    resp_integer(to, to->resp3 ? 3 : 2);
    resp_string(to, "id");
    resp_integer(to, (int64_t)client->id);
    write_property(to, "mode", "standalone");
    write_property(to, "role", "master");
    resp_string(to, "modules");
    resp_array(to, 0);
}

void start_hello(resp_client *client) {
    greeting *given = client->task.state = client_allocate(client, sizeof *given);
    error error;
    if (given == NULL) return client_lacks_memory(client);
    given->resp3 = client->writer.resp3;
    if (!read_greeting(&client->task.command, given, &error))
        client_reply_error(client, &error);
    else if (given->token.bytes != NULL)
        authenticate(client, given, reply_hello);
    else if (client->session->rights == RIGHTS_NONE)
        REFUSE(client, UNAUTHENTICATED, "HELLO must be called with the client already authenticated, or with AUTH");
    else
        reply_hello(client);
}

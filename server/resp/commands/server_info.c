/* INFO, CONFIG GET and COMMAND, with what clients look for in them as they connect. */
#include <stdio.h>

#include "resp/commands/commands.h"

static bool names_section(const resp_command *command, const char *section) {
    for (const znear_text *word = command->words + 1; word != command->words + command->count; word++)
        if (word_is(*word, section) || word_is(*word, "all") || word_is(*word, "default") ||
            word_is(*word, "everything"))
            return true;
    return command->count == 1;
}

void start_info(resp_client *client) {
    char server[128];
    snprintf(server, sizeof server, "# Server\r\nredis_version:%s\r\nredis_mode:standalone\r\nznear_version:%s\r\n",
             REDIS_VERSION, znear_version());
    const char *const sections[][2] = {
        {"server", server},
        {"persistence", "# Persistence\r\nloading:0\r\n"},
        {"replication", "# Replication\r\nrole:master\r\nconnected_slaves:0\r\n"},
        {"cluster", "# Cluster\r\ncluster_enabled:0\r\n"},
    };
    char text[2 * sizeof server + 64];
    size_t size = 0;
    for (size_t i = 0; i < COUNT_OF(sections); i++)
        if (names_section(&client->task.command, sections[i][0]))
            size += (size_t)snprintf(text + size, sizeof text - size, "%s%s", size > 0 ? "\r\n" : "", sections[i][1]);
    resp_verbatim(&client->writer, (znear_text){text, size});
}

void start_config(resp_client *client) {
    const resp_command *command = &client->task.command;
    if (command->count < 3 || !word_is(command->words[1], "get")) return refuse_subcommand(client);
    const char *const settings[][2] = {
        {"appendonly", database_is_durable(client->session->service->database) ? "yes" : "no"},
        {"databases", "1"},
        {"maxmemory-policy", "noeviction"},
        {"save", ""},
        {"timeout", "0"},
    };
    unsigned wanted = 0; /* a bit for each setting */
    for (size_t at = 2; at < command->count; at++) {
        glob glob;
        error error;
        if (!read_glob(command->words[at], &glob, &error)) return client_reply_error(client, &error);
        for (size_t i = 0; i < COUNT_OF(settings); i++)
            wanted |= (unsigned)glob_matches(&glob, znear_text_of(settings[i][0])) << i;
    }
    resp_map(&client->writer, (size_t)__builtin_popcount(wanted));
    for (size_t i = 0; i < COUNT_OF(settings); i++) {
        if ((wanted >> i & 1) == 0) continue;
        resp_string(&client->writer, settings[i][0]);
        resp_string(&client->writer, settings[i][1]);
    }
}

static void describe_command(const resp_writer *to, const command_spec *spec) {
    enum { EMPTY_LISTS = 4 }; /* categories, tips, key specifications and subcommands */

    if (spec == NULL) return resp_null(to);
    bool has_keys = spec->first_key > 0;
    resp_array(to, 6 + EMPTY_LISTS);
    resp_string(to, spec->name);
    resp_integer(to, spec->arity);
    resp_set(to, has_keys);
    if (has_keys) resp_status(to, spec->writes ? "write" : "readonly");
    resp_integer(to, spec->first_key);
    resp_integer(to, spec->last_key);
    resp_integer(to, has_keys);
    for (int i = 0; i < EMPTY_LISTS; i++) resp_set(to, 0);
}

void start_command(resp_client *client) {
    const resp_writer *to = &client->writer;
    const znear_text *words = client->task.command.words;
    size_t count = client->task.command.count;
    if (count == 1 || (count == 2 && word_is(words[1], "info"))) {
        resp_array(to, command_spec_count);
        for (size_t i = 0; i < command_spec_count; i++) describe_command(to, &command_specs[i]);
    } else if (word_is(words[1], "info")) {
        resp_array(to, count - 2);
        for (size_t at = 2; at < count; at++) describe_command(to, command_find(words[at]));
    } else if (count == 2 && word_is(words[1], "list")) {
        resp_array(to, command_spec_count);
        for (size_t i = 0; i < command_spec_count; i++) resp_string(to, command_specs[i].name);
    } else if (count == 2 && word_is(words[1], "count")) {
        resp_integer(to, (int64_t)command_spec_count);
    } else {
        refuse_subcommand(client);
    }
}

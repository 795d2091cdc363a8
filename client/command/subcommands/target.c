#include "subcommands/target.h"

#include <errno.h>

#include "base/values.h"

static const char *setting(const arguments *arguments, option option, const char *variable) {
    const char *value = option_given(arguments, option) != NULL ? option_value(arguments, option) : getenv(variable);
    return value != NULL && *value != '\0' ? value : NULL;
}

/* Returns the first token in the file, which may be in the format of the server's token file. */
static char *read_token(const char *path) {
    FILE *file = fopen(path, "re");
    if (file == NULL) fail("cannot read %s: %s", path, strerror(errno));
    char *line = NULL;
    for (size_t capacity = 0; getline(&line, &capacity, file) >= 0;) {
        char *token = strtok(line + (strncmp(line, "\xef\xbb\xbf", 3) == 0 ? 3 : 0), " \t\r\n");
        if (token == NULL || *token == '#') continue;
        fclose(file);
        return token;
    }
    fail("%s holds no token", path);
}

znear_client *connect_to_server(const arguments *arguments) {
    const char *token_file = setting(arguments, OPTION_TOKEN_FILE, "ZNEAR_TOKEN_FILE");
    znear_client_options options = {
        .token = token_file != NULL ? read_token(token_file) : NULL,
        .tls_ca = setting(arguments, OPTION_TLS_CA, "ZNEAR_TLS_CA"),
        .insecure = arguments->present & WITH(INSECURE),
        .stale = arguments->present & WITH(STALE),
    };
    if (arguments->present & WITH(TIMEOUT))
        options.timeout_ms = (uint32_t)MIN(option_milliseconds(arguments, OPTION_TIMEOUT), INT32_MAX);
    znear_client *client;
    const char *servers = setting(arguments, OPTION_SERVER, "ZNEAR_SERVER");
    znear_client_status status = znear_client_connect(servers, &options, &client);
    if (status == ZNEAR_CLIENT_UNAVAILABLE && servers == NULL)
        fail("%s; start zneard, or name it with --server", znear_client_error());
    if (status == ZNEAR_CLIENT_UNAUTHENTICATED) fail("%s; see --token-file and --tls-ca", znear_client_error());
    must(status);
    return client;
}

bool find_target(const arguments *arguments, target_index *found) {
    *found = (target_index){.client = connect_to_server(arguments), .name = arguments->words[0]};
    const znear_client_reply *reply;
    znear_client_status status = znear_client_info(found->client, found->name, &reply);
    if (status == ZNEAR_CLIENT_NOT_FOUND) return false;
    must(status);
    if (reply->index_count != 1) fail("the server did not describe the index");

    /* The reply lasts only until the next one. */
    znear_client_config *config = &found->index.config;
    found->index = reply->indexes[0];
    found->index.name = found->name;
    znear_client_field *fields = allocate(config->field_count, sizeof *fields);
    for (size_t i = 0; i < config->field_count; i++) {
        fields[i] = config->fields[i];
        fields[i].name = copy_text(znear_client_text_of(fields[i].name));
    }
    config->fields = fields;
    config->kind = copy_text(znear_client_text_of(config->kind));
    found->index.method = copy_text(znear_client_text_of(found->index.method));
    found->geo = config->metric == ZNEAR_CLIENT_GEO;
    return true;
}

target_index open_target(const arguments *arguments) {
    target_index found;
    if (!find_target(arguments, &found)) fail("%s", znear_client_error());
    return found;
}

znear_client_points parse_point(const target_index *target, const char *word) {
    double *values = allocate(strlen(word), sizeof *values);
    size_t count = 0;
    for (const char *at = word;; at++) {
        at += strspn(at, " ");
        size_t size = strcspn(at, ", ");
        bool read = read_double((text){at, size}, &values[count++]);
        at += size + strspn(at + size, " ");
        if (!read || (*at != ',' && *at != '\0'))
            usage_error("'%s' is not a point; write %s", word,
                        target->geo ? "lat,lon, like 48.85,2.35" : "finite numbers with commas between them");
        if (*at == '\0') break;
    }
    if (count != target->index.config.dimension)
        fail("the point %s has %zu coordinates, but '%s' has %zu", word, count, target->name,
             target->index.config.dimension);
    return (znear_client_points){values, 1, count, target->geo};
}

znear_client_ids parse_ids(const target_index *target, const char *const *words, size_t count) {
    text *texts = allocate(count, sizeof *texts);
    for (size_t i = 0; i < count; i++) texts[i] = znear_client_text_of(words[i]);
    if (target->index.config.text_ids) return (znear_client_ids){.texts = texts, .count = count};
    uint64_t *numbers = allocate(count, sizeof *numbers);
    for (size_t i = 0; i < count; i++)
        if (!read_id(texts[i], &numbers[i])) fail("'%s' has integer ids, and '%s' is not one", target->name, words[i]);
    free(texts);
    return (znear_client_ids){.numbers = numbers, .count = count};
}

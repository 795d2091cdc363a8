#include "options.h"

#include <ctype.h>
#include <errno.h>
#include <getopt.h>
#include <stdio.h>

#include "address.h"
#include "cluster/cluster.h"
#include "digits.h"

typedef struct option_spec {
    const char *name;
    const char *argument; /* NULL for a switch; N, PID, SIZE and SECONDS are numbers */
    size_t offset;
    const char *help;
    bool once; /* an action, which a configuration file must not repeat at every start */
} option_spec;

#define AT(member) offsetof(options, member)

static const option_spec specs[] = {
    {"listen", "HOST:PORT", AT(listen),
     "address for the binary protocol, or unix:PATH; port 0 picks one (" DEFAULT_ADDRESS ")"},
    {"grpc", "HOST:PORT", AT(grpc), "also serve gRPC on this address (off)"},
    {"http", "HOST:PORT", AT(http), "also serve the JSON API, the explorer, health checks and metrics (off)"},
    {"resp", "HOST:PORT", AT(resp), "also serve Redis's GEO commands on this address (off)"},
    {"data", "DIR", AT(data), "folder for the write-ahead log and snapshots (./znear-data)"},
    {"memory-only", NULL, AT(memory_only), "keep nothing on disk: all data is lost when the server stops"},
    {"threads", "N", AT(threads), "number of event loops (one per usable core)"},
    {"max-memory", "SIZE", AT(max_memory), "memory limit for indexes, like 200M or 4G (65% of the machine or cgroup)"},
    {"token-file", "FILE", AT(token_file),
     "require a token; each line is TOKEN [read-only] [name=LABEL] [indexes=A,B*]"},
    {"tls-cert", "FILE", AT(tls_cert), "serve TLS with this PEM certificate chain"},
    {"tls-key", "FILE", AT(tls_key), "the certificate's private key; SIGHUP reloads both, and the tokens"},
    {"insecure", NULL, AT(insecure), "allow clients or NATS beyond loopback without credentials or TLS"},
    {"max-connections", "N", AT(max_connections), "limit on open client connections (10000)"},
    {"client-memory", "SIZE", AT(client_memory),
     "memory limit for all connections' buffers and streams (a fifth of --max-memory)"},
    {"pinned-memory", "SIZE", AT(pinned_memory),
     "limit on old data that streams keep alive in an index (a quarter of --max-memory)"},
    {"request-timeout", "SECONDS", AT(request_timeout), "time limit for one reply or one write (60)"},
    {"idle-timeout", "SECONDS", AT(idle_timeout),
     "time limit for an unread stream or reply, or a half-sent request (300)"},
    {"snapshot-after", "SIZE", AT(snapshot_after), "minimum growth of the log that triggers a snapshot (32M)"},
    {"cluster", "URLS", AT(cluster), "join a cluster through these NATS servers: nats://HOST:PORT,..."},
    {"shard", "I/N", AT(shard), "in a cluster, hold shard I of N, counting from 0 (0/1)"},
    {"cluster-name", "NAME", AT(cluster_name), "prefix of the cluster's NATS streams and subjects (znear)"},
    {"cluster-credentials", "FILE", AT(cluster_credentials), "NATS login: USER:PASSWORD, a token, or a .creds file"},
    {"cluster-system-credentials", "FILE", AT(cluster_system_credentials),
     "login to NATS's system account, to check that it fsyncs every write"},
    {"cluster-timeout", "SECONDS", AT(cluster_timeout),
     "how long to wait for NATS at startup, or while it rejects this node (60)"},
    {"cluster-ca", "FILE", AT(cluster_ca), "use TLS to NATS, and trust these CA certificates"},
    {"log-copies", "N", AT(log_copies), "JetStream replicas of each stream that this node creates (3)"},
    {"allow-unsynced-log", NULL, AT(allow_unsynced_log),
     "accept NATS servers that do not fsync every write, or cannot be checked"},
    {"log-level", "LEVEL", AT(log_level), "debug, info, warning or error (info)"},
    {"log-format", "FORMAT", AT(log_format), "text or json (text)"},
    {"slow-ms", "N", AT(slow_ms), "log requests that take at least this many milliseconds (1000)"},
    {"parent", "PID", AT(parent), "stop when this process, which must be the parent, exits", true},
    {"config", "FILE", AT(config), "read options from `name = value` lines; the command line overrides them", true},
    {"restore", "FILE", AT(restore), "load a backup into an empty data folder or cluster, then serve", true},
    {"repair", "DIR", AT(repair), "salvage this damaged folder into an empty --data folder, then exit", true},
    {"version", NULL, AT(version), "print the version", true},
    {"help", NULL, AT(help), "print this help", true},
};

static const char *argument_of(const option_spec *spec) {
    return spec->argument != NULL ? spec->argument : "";
}

/* The manual page is made from this text, and takes two spaces as the start of a description. */
void options_print_help(void) {
    size_t width = 0;
    for (const option_spec *spec = specs; spec != specs + COUNT_OF(specs); spec++)
        width = MAX(width, strlen(spec->name) + strlen(argument_of(spec)));
    puts("Usage: zneard [OPTION]...");
    puts("Serves nearest-neighbour queries on points that move. Defaults are in parentheses.\n");
    for (const option_spec *spec = specs; spec != specs + COUNT_OF(specs); spec++)
        printf("  --%s %-*s  %s\n", spec->name, (int)(width - strlen(spec->name)), argument_of(spec), spec->help);
}

static bool takes(const option_spec *spec, const char *argument) {
    return spec->argument != NULL && strcmp(spec->argument, argument) == 0;
}

static bool takes_text(const option_spec *spec) {
    return spec->argument != NULL && !takes(spec, "N") && !takes(spec, "PID") && !takes(spec, "SIZE") &&
           !takes(spec, "SECONDS");
}

static bool parse_number(const option_spec *spec, const char *value, uint64_t *number, error *error) {
    static const char units[] = "KMGT";
    size_t digits = strspn(value, "0123456789");
    const char *end = value + digits;
    bool size = takes(spec, "SIZE");
    bool is_number = digits_to_unsigned(value, digits, number);
    const char *unit = size && *end != '\0' ? strchr(units, *end & ~0x20) : NULL;
    int shift = unit != NULL && *unit != '\0' ? 10 * (int)(unit - units + 1) : 0;
    bool process = takes(spec, "PID");
    uint64_t most = size ? UINT64_C(1) << 60 >> shift : process ? INT32_MAX : 1000000;
    if (!is_number || end[shift > 0] != '\0' || *number == 0 || *number > most)
        return FAIL(error, INVALID, "%s takes %s, not '%s'", spec->name,
                    size      ? "a size like 200M or 4G"
                    : process ? "a process id"
                              : "a whole number from 1 to 1000000",
                    value);
    *number <<= shift;
    return true;
}

/* `value` is NULL for a switch on the command line. */
static bool set_option(options *options, const option_spec *spec, const char *value, error *error) {
    if (value == NULL) value = "true";
    void *member = (char *)options + spec->offset;
    if (spec->argument == NULL) {
        *(bool *)member = strcmp(value, "true") == 0;
        return *(bool *)member || strcmp(value, "false") == 0 ||
               FAIL(error, INVALID, "%s takes true or false", spec->name);
    }
    if (!takes_text(spec)) return parse_number(spec, value, member, error);
    if (*value == '\0') return FAIL(error, INVALID, "%s takes a %s, not nothing", spec->name, spec->argument);
    free(*(char **)member);
    *(char **)member = strdup(value);
    return *(char **)member != NULL || FAIL_MEMORY(error);
}

static bool read_arguments(options *options, int argc, char **argv, error *error) {
    struct option table[COUNT_OF(specs) + 1] = {0};
    for (size_t i = 0; i < COUNT_OF(specs); i++)
        table[i] = (struct option){specs[i].name, specs[i].argument != NULL, NULL, 256 + (int)i};
    optind = opterr = 0;
    for (int found; (found = getopt_long(argc, argv, "+:h", table, NULL)) != -1;) {
        if (found == '?' || found == ':')
            return FAIL(error, INVALID, found == '?' ? "there is no option %s" : "%s needs a value",
                        argv[MAX(optind - 1, 1)]);
        if (found == 'h') options->help = true;
        if (found != 'h' && !set_option(options, &specs[found - 256], optarg, error)) return false;
    }
    return optind == argc || FAIL(error, INVALID, "'%s' is not an option", argv[optind]);
}

static char *trim(char *text) {
    while (isspace((unsigned char)*text)) text++;
    for (char *end = strchr(text, '\0'); end != text && isspace((unsigned char)end[-1]);) *--end = '\0';
    return text;
}

/* An INI file's line: `name = value` or `name: value`, a comment after # or ;, or a section's name, which is ignored.
 */
static bool read_setting(options *options, char *line, error *error) {
    for (char *mark = line; (mark = strchr(mark, ';')) != NULL; mark++)
        if (mark == line || isspace((unsigned char)mark[-1])) {
            *mark = '\0';
            break;
        }
    char *value = trim(line);
    if (*value == '\0' || *value == '#' || (*value == '[' && strchr(value, ']') != NULL)) return true;
    const char *name = trim(strsep(&value, "=:"));
    if (value == NULL) return FAIL(error, INVALID, "expected `name = value`");
    for (const option_spec *spec = specs; spec != specs + COUNT_OF(specs); spec++)
        if (strcmp(spec->name, name) == 0 && !spec->once) return set_option(options, spec, trim(value), error);
    return FAIL(error, INVALID, "there is no setting '%s'", name);
}

static bool read_config(options *options, error *error) {
    static const char byte_order_mark[] = "\xef\xbb\xbf";
    FILE *file = fopen(options->config, "re");
    char *line = NULL;
    size_t capacity = 0;
    bool good = true;
    for (int number = 1; file != NULL && good && getline(&line, &capacity, file) >= 0; number++) {
        struct error cause;
        size_t mark = strncmp(line, byte_order_mark, strlen(byte_order_mark)) == 0 ? strlen(byte_order_mark) : 0;
        good = read_setting(options, line + mark, &cause) ||
               FAIL(error, INVALID, "%s, line %d: %s", options->config, number, cause.message);
    }
    if (file == NULL || ferror(file))
        good = FAIL(error, INVALID, "cannot read %s: %s", options->config, strerror(errno));
    if (file != NULL) fclose(file);
    free(line);
    return good;
}

static bool read_shard(options *options, error *error) {
    const char *text = options->shard != NULL ? options->shard : "0/1";
    char *slash, *end = NULL;
    options->shard_number = strtoull(text, &slash, 10);
    if (slash != text && *slash == '/') options->shard_count = strtoull(slash + 1, &end, 10);
    return (end != NULL && *end == '\0' && options->shard_number < options->shard_count &&
            options->shard_count <= MAX_SHARDS) ||
           FAIL(error, INVALID, "shard takes I/N, with N from 1 to %d and I from 0 to N-1, not '%s'", MAX_SHARDS, text);
}

static bool check_cluster(options *options, error *error) {
    static const char allowed[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-";
    const char *name = options->cluster_name;
    if (options->cluster == NULL)
        return (options->shard == NULL && name == NULL && options->cluster_credentials == NULL &&
                options->cluster_system_credentials == NULL && options->cluster_timeout == 0 &&
                options->cluster_ca == NULL && options->log_copies == 0 && !options->allow_unsynced_log) ||
               FAIL(error, INVALID, "--shard and the other options of a cluster need --cluster");
    if (options->repair != NULL) return FAIL(error, INVALID, "--repair is for the folder of a single server");
    if (name != NULL && (strlen(name) > 48 || name[strspn(name, allowed)] != '\0'))
        return FAIL(error, INVALID, "cluster-name takes up to 48 letters, digits and _ - characters");
    if (options->log_copies > 5) return FAIL(error, INVALID, "log-copies takes at most 5");
    return read_shard(options, error);
}

static bool is_host_and_port(const char *text) {
    address parsed;
    bool is_path = address_parse_any(text, strlen(text), &parsed) && address_is_unix(&parsed);
    return !is_path && strchr(text, ':') != NULL && strrchr(text, '\0')[-1] != ']';
}

bool options_read(options *options, int argc, char **argv, error *error) {
    *options = (struct options){0};
    if (!read_arguments(options, argc, argv, error)) return false;
    if (options->config != NULL && !(read_config(options, error) && read_arguments(options, argc, argv, error)))
        return false;
    if (options->memory_only && (options->data != NULL || options->restore != NULL || options->repair != NULL))
        return FAIL(error, INVALID, "--memory-only has no data folder to name, restore or repair");
    if (options->restore != NULL && options->repair != NULL)
        return FAIL(error, INVALID, "give --restore or --repair, not both");
    if (!log_set_level(options->log_level))
        return FAIL(error, INVALID, "log-level takes debug, info, warning or error, not '%s'", options->log_level);
    if (!log_set_format(options->log_format))
        return FAIL(error, INVALID, "log-format takes text or json, not '%s'", options->log_format);
    if (options->grpc != NULL && !is_host_and_port(options->grpc))
        return FAIL(error, INVALID, "grpc takes HOST:PORT, not '%s'", options->grpc);
    if (options->http != NULL && !is_host_and_port(options->http))
        return FAIL(error, INVALID, "http takes HOST:PORT, not '%s'", options->http);
    if (options->resp != NULL && !is_host_and_port(options->resp))
        return FAIL(error, INVALID, "resp takes HOST:PORT, not '%s'", options->resp);
    if (!check_cluster(options, error)) return false;
    if (options->threads > 1024) return FAIL(error, INVALID, "threads takes at most 1024");
    return (options->tls_cert == NULL) == (options->tls_key == NULL) ||
           FAIL(error, INVALID, "--tls-cert and --tls-key go together");
}

void options_release(options *options) {
    for (const option_spec *spec = specs; spec != specs + COUNT_OF(specs); spec++)
        if (takes_text(spec)) free(*(char **)((char *)options + spec->offset));
}

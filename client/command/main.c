/* znear: the command-line client. */
#include <errno.h>
#include <locale.h>
#include <unistd.h>

#include "arguments/index_config.h"
#include "arguments/input_file.h"
#include "base/progress.h"
#include "subcommands/subcommands.h"

#define CONNECTING (WITH(SERVER) | WITH(TOKEN_FILE) | WITH(TLS_CA) | WITH(INSECURE) | WITH(STALE) | WITH(TIMEOUT))
#define CREATING                                                                                                       \
    (WITH(GEO) | WITH(DIM) | WITH(METRIC) | WITH(IDS) | WITH(FIELD) | WITH(KIND) | WITH(PRECISION) | TUNING)
#define CREATING_ZONES (WITH(GEO) | WITH(DIM) | WITH(METRIC) | WITH(IDS) | WITH(FIELD))
#define WRITING (WITH(TTL) | WITH(IF) | WITH(IF_NEWER) | BINDING)
#define APPROXIMATING (WITH(RECALL) | WITH(CHECKS) | WITH(STATS))
#define SEARCHING (REGION | WITH(EPS) | WITH(WHERE) | BINDING | WITH(FORMAT))
#define TOTALLING (WITH(COUNT) | WITH(ANY) | WITH(SUM) | WITH(MIN) | WITH(MAX) | WITH(DELETE))

typedef struct command {
    const char *name, *words, *purpose;
    command_function *run;
    size_t least_words, most_words;
    option_set options;
} command;

static command_function run_version, run_help;

static const command commands[] = {
    {"create", "NAME (--geo | --dim D)", "make an empty index", run_create, 1, 1, CREATING},
    {"load", "NAME FILE", "add the points in a file or redis://HOST/KEY, making the index if need be", run_load, 2, 2,
     CREATING | READING | WITH(ID) | WITH(APPEND) | WITH(REPLACE)},
    {"put", "NAME ID POINT [FIELD=VALUE...]", "insert a point, or replace it whole", run_put, 3, SIZE_MAX,
     WRITING | WITH(IF_ABSENT)},
    {"update", "NAME ID [POINT] [FIELD=VALUE...]", "change what is given, and keep the rest", run_update, 2, SIZE_MAX,
     WRITING | WITH(UNSET) | WITH(UPSERT)},
    {"claim", "NAME POINT FIELD=VALUE...", "update the nearest match, or k of them, and print them", run_claim, 2,
     SIZE_MAX, REGION | WITH(WHERE) | BINDING | WITH(K) | WITH(WITHIN) | WITH(TTL) | WITH(UNSET) | WITH(FORMAT)},
    {"get", "NAME ID...", "print points", run_get, 2, SIZE_MAX, WITH(FORMAT)},
    {"delete", "NAME ID...", "remove points", run_delete, 2, SIZE_MAX, WITH(IF) | BINDING},
    {"nearest", "NAME (POINT | --queries FILE)", "print the k nearest points", run_nearest, 1, 2,
     SEARCHING | APPROXIMATING | WITH(QUERIES) | READING | WITH(JOIN) | WITH(NEAR_ID) | WITH(K) | WITH(WITHIN) |
         WITH(PAGED) | WITH(AFTER) | WITH(FULL)},
    {"stream", "NAME POINT", "print every point, nearest first", run_stream, 1, 2,
     SEARCHING | APPROXIMATING | WITH(NEAR_ID) | WITH(LIMIT) | WITH(WITHIN) | WITH(AFTER)},
    {"graph", "NAME", "print the k nearest other points of every point", run_graph, 1, 1,
     SEARCHING | APPROXIMATING | WITH(K) | WITH(WITHIN) | WITH(FULL)},
    {"pairs", "NAME --within R", "print every two points that are close, once", run_pairs, 1, 1,
     REGION | WITH(WITHIN) | WITH(WHERE) | BINDING | WITH(FORMAT)},
    {"range", "NAME (--ball POINT | --box LOW HIGH | --polygon FILE | --zones SET)",
     "print, count, total or delete the points in a region", run_range, 1, 1,
     SEARCHING | TOTALLING | WITH(QUERIES) | READING | WITH(FULL) | WITH(GRID) | WITH(ZONES) | WITH(ZONES_WHERE)},
    {"export", "NAME", "print every point, in a form that loads back", run_export, 1, 1,
     WITH(WHERE) | BINDING | WITH(FORMAT)},
    {"watch", "NAME [REGION | --zones SET | POINT]", "print the points that enter and exit, as they do", run_watch, 1,
     2,
     REGION | WITH(ZONES) | WITH(NEAR_ID) | WITH(K) | WITH(WITHIN) | WITH(WHERE) | BINDING | WITH(MOVES) |
         WITH(FORMAT)},
    {"zones create", "SET (--geo | --dim D)", "make an empty zone set", run_zones_create, 1, 1, CREATING_ZONES},
    {"zones load", "SET FILE [--radius R]", "add GeoJSON polygons, or points as balls, making the set if need be",
     run_zones_load, 2, 2, CREATING_ZONES | READING | WITH(ID) | WITH(APPEND) | WITH(REPLACE) | WITH(RADIUS)},
    {"zones put", "SET ID (--ball POINT | --box LOW HIGH | --polygon FILE) [FIELD=VALUE...]",
     "insert a zone, or replace it whole", run_zones_put, 2, SIZE_MAX,
     CREATING_ZONES | WRITING | WITH(IF_ABSENT) | WITH(BALL) | WITH(RADIUS) | WITH(BOX) | WITH(POLYGON)},
    {"zones delete", "SET ID...", "remove zones", run_zones_delete, 2, SIZE_MAX, WITH(IF) | BINDING},
    {"zones locate", "SET (POINT | --queries FILE)", "print the zones that hold points", run_zones_locate, 1, 2,
     WITH(QUERIES) | READING | WITH(JOIN) | WITH(FULL) | WITH(WHERE) | BINDING | WITH(FORMAT)},
    {"polytope create", "NAME FILE --eps E", "build a polytope from rows a1 ... ad b, for a.x <= b",
     run_polytope_create, 2, 2, WITH(EPS) | WITH(FACETS) | (READING & ~WITH(SKIP_BAD))},
    {"polytope contains", "NAME (POINT | --queries FILE)", "print whether points are inside", run_polytope_contains, 1,
     2, WITH(QUERIES) | READING | WITH(FORMAT)},
    {"polytope shoot", "NAME ORIGIN (DIRECTION | --queries FILE)", "print where rays leave", run_polytope_shoot, 2, 3,
     WITH(QUERIES) | READING | WITH(FORMAT)},
    {"list", "", "print the indexes, zone sets and polytopes", run_list, 0, 0, WITH(FORMAT)},
    {"info", "NAME", "describe an index or a polytope", run_info, 1, 1, WITH(FORMAT)},
    {"rename", "OLD NEW", "give an index, a zone set or a polytope another name", run_rename, 2, 2, WITH(REPLACE)},
    {"alter", "NAME", "add, index, rename and drop fields, all or none", run_alter, 1, 1,
     WITH(FIELD) | WITH(DROP_FIELD) | WITH(RENAME_FIELD)},
    {"drop", "NAME", "remove an index and its points, or a polytope", run_drop, 1, 1, 0},
    {"ping", "", "check that the server answers", run_ping, 0, 0, 0},
    {"backup", "FILE", "save a consistent copy of every index, for zneard --restore", run_backup, 1, 1, 0},
    {"bench", "[NAME]", "time queries on an index, or queries and moves on a scratch one", run_bench, 0, 1,
     WITH(K) | WITH(WHERE) | BINDING | WITH(POINTS) | WITH(CONNECTIONS) | WITH(PIPELINE) | WITH(SECONDS) |
         WITH(FORMAT)},
    {"version", "", "print the version", run_version, 0, 0, 0},
    {"help", "[COMMAND]", "print this, or a command's options", run_help, 0, 2, 0},
};

/* The commands that share a first word lie side by side. A second word may choose one of them. */
typedef struct command_group {
    const command *first, *end;
    size_t words_taken;
} command_group;

static bool is_in_group(const command *command, const char *word) {
    size_t size = strcspn(command->name, " ");
    return strlen(word) == size && strncmp(command->name, word, size) == 0;
}

static command_group find_commands(const arguments *arguments) {
    const command *first = commands, *all_end = commands + COUNT_OF(commands);
    while (first != all_end && !is_in_group(first, arguments->words[0])) first++;
    if (first == all_end) usage_error("there is no command '%s'; see `znear help`", arguments->words[0]);
    const command *end = first;
    for (; end != all_end && is_in_group(end, arguments->words[0]); end++) {
        const char *space = strchr(end->name, ' ');
        if (space != NULL && arguments->word_count > 1 && strcmp(space + 1, arguments->words[1]) == 0)
            return (command_group){end, end + 1, 2};
    }
    return (command_group){first, end, 1};
}

static void print_usage(command_group group) {
    option_set options = CONNECTING;
    for (const command *command = group.first; command != group.end; command++)
        printf("%s znear %s %s", command == group.first ? "Usage:" : ";", command->name, command->words);
    for (const command *command = group.first; command != group.end; command++) {
        printf("%c%c%s.", command == group.first ? '\n' : ' ', command->purpose[0] & ~0x20, command->purpose + 1);
        options |= command->options;
    }
    puts("\n");
    options_print_help(options);
}

static int run_version(const arguments *arguments) {
    (void)arguments;
    puts("znear " ZNEAR_VERSION);
    return 0;
}

static int run_help(const arguments *arguments) {
    if (arguments->word_count > 0) {
        print_usage(find_commands(arguments));
        return 0;
    }
    puts("Usage: znear COMMAND ...\nAsks a znear server what is nearest. A POINT is x,y,... or lat,lon.\n");
    for (const command *command = commands; command != commands + COUNT_OF(commands); command++) {
        enum { COLUMN = 47 };

        int width = printf("  %-7s %s", command->name, command->words);
        printf("%s%*s%s\n", width < COLUMN ? "" : "\n", width < COLUMN ? COLUMN - width : COLUMN, "", command->purpose);
    }
    puts("\nEvery command takes:");
    options_print_help(CONNECTING | WITH(HELP));
    return 0;
}

static int run(arguments *arguments) {
    if (arguments->present & WITH(HELP)) return run_help(arguments);
    if (arguments->word_count == 0) {
        run_help(arguments);
        return EXIT_USAGE;
    }
    command_group found = find_commands(arguments);
    if (found.end - found.first > 1)
        usage_error("%1$s needs a second word; see `znear help %1$s`", arguments->words[0]);
    const command *command = found.first;
    arguments->words += found.words_taken;
    arguments->word_count -= found.words_taken;
    option_set foreign = arguments->present & ~(command->options | CONNECTING);
    if (foreign != 0)
        usage_error("%s has no option %s; see `znear help %s`", command->name, option_spelling(first_option(foreign)),
                    command->name);
    if (arguments->word_count < command->least_words || arguments->word_count > command->most_words)
        usage_error("usage: znear %s %s", command->name, command->words);
    return command->run(arguments);
}

int main(int argc, char **argv) {
    setlocale(LC_CTYPE, "C.UTF-8");
    arguments arguments = arguments_read(argc, argv);
    int status = run(&arguments);
    progress_clear();
    if (fflush(stdout) != 0 || ferror(stdout)) fail("cannot write the output: %s", strerror(errno));
    _exit(status); /* What a command allocates once is left for the system to take back. */
}

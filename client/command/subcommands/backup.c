/* `znear backup`: saves the server's backup stream to a file or a pipe. */
#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <sys/stat.h>
#include <unistd.h>

#include "subcommands/subcommands.h"
#include "subcommands/target.h"

/* Returns NULL, or what went wrong. */
static const char *receive_backup(znear_client *client, FILE *file, size_t *size) {
    znear_client_stream *stream;
    const znear_client_reply *reply;
    znear_client_status status = znear_client_stream_backup(client, &stream);
    while (status == ZNEAR_CLIENT_OK && (status = znear_client_stream_next(stream, &reply)) == ZNEAR_CLIENT_OK) {
        if (fwrite(reply->data.bytes, 1, reply->data.size, file) != reply->data.size) return strerror(errno);
        *size += reply->data.size;
    }
    return status != ZNEAR_CLIENT_END ? znear_client_error() : fflush(file) != 0 ? strerror(errno) : NULL;
}

static bool sync_folder_of(const char *path) {
    int folder = open(dirname(copy_text(znear_client_text_of(path))), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return folder >= 0 && fsync(folder) == 0;
}

/* An earlier backup of that name is replaced only by a whole one. */
static const char *save_backup(znear_client *client, const char *path, size_t *size) {
    char *unfinished;
    if (asprintf(&unfinished, "%s.XXXXXX", path) < 0) fail("out of memory");
    int descriptor = mkostemp(unfinished, O_CLOEXEC);
    if (descriptor < 0) return strerror(errno);
    FILE *file = fdopen(descriptor, "w");
    const char *error = file != NULL ? receive_backup(client, file, size) : strerror(errno);
    if (error == NULL && (fsync(descriptor) != 0 || rename(unfinished, path) != 0 || !sync_folder_of(path)))
        error = strerror(errno);
    if (error != NULL) unlink(unfinished);
    return error;
}

int run_backup(const arguments *arguments) {
    const char *path = arguments->words[0];
    struct stat status;
    bool piped = strcmp(path, "-") == 0;
    if (piped && isatty(STDOUT_FILENO)) usage_error("a backup is not for a terminal; name a file, or use a pipe");
    if (!piped && stat(path, &status) == 0 && !S_ISREG(status.st_mode))
        usage_error("%s is not a plain file; - writes to standard output", path);
    znear_client *client = connect_to_server(arguments);
    size_t size = 0;
    const char *error = piped ? receive_backup(client, stdout, &size) : save_backup(client, path, &size);
    if (error != NULL) fail("cannot back up to %s: %s", path, error);
    note("Saved %zu bytes.", size);
    return 0;
}

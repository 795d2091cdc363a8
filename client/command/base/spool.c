#include "base/spool.h"

#include <assert.h>
#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

enum { MEMORY_BYTES = 1 << 20 };

/* /var/tmp comes first, since /tmp is often memory. */
static const char *folder(void) {
    const char *given = getenv("TMPDIR");
    return given != NULL && *given != '\0' ? given : access("/var/tmp", W_OK) == 0 ? "/var/tmp" : "/tmp";
}

static FILE *open_nameless_file(void) {
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/znear-XXXXXX", folder());
    int descriptor = mkostemp(path, O_CLOEXEC);
    if (descriptor < 0) return NULL;
    unlink(path);
    return fdopen(descriptor, "w+");
}

static void spill(spool *spool) {
    if (spool->error == 0 && spool->file == NULL && (spool->file = open_nameless_file()) == NULL) spool->error = errno;
    if (spool->file != NULL && spool->error == 0 &&
        (fwrite(spool->bytes, 1, spool->size, spool->file) != spool->size || fflush(spool->file) != 0))
        spool->error = errno;
    spool->file_size += spool->size;
    spool->size = 0;
}

void spool_make_room(spool *spool, size_t size) {
    assert(!spool->mapped); /* Nothing is written after spool_finish(). */
    if (spool->size >= MEMORY_BYTES) spill(spool);
    spool->bytes = grow_array(spool->bytes, &spool->capacity, spool->size + size + 1, 1);
}

bool spool_finish(spool *spool) {
    if (spool->file != NULL) spill(spool);
    if (spool->file == NULL || spool->error != 0) return spool->error == 0;
    void *all = mmap(NULL, spool->file_size, PROT_READ, MAP_SHARED, fileno(spool->file), 0);
    if (all == MAP_FAILED) {
        spool->error = errno;
        return false;
    }
    free(spool->bytes);
    spool->bytes = all;
    spool->size = spool->file_size;
    spool->mapped = true;
    return true;
}

void spool_drop_pages(const spool *spool) {
    if (spool->mapped) madvise(spool->bytes, spool->size, MADV_DONTNEED);
}

const char *spool_error(const spool *spool) {
    static char message[512];
    snprintf(message, sizeof message, "cannot keep the rows in %s: %s; set TMPDIR to a folder with room", folder(),
             strerror(spool->error));
    return message;
}

void spool_release(spool *spool) {
    if (spool->mapped)
        munmap(spool->bytes, spool->size);
    else
        free(spool->bytes);
    if (spool->file != NULL) fclose(spool->file);
    *spool = (struct spool){0};
}

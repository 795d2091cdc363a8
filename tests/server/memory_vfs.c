#include "server/memory_vfs.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>

enum { MAX_FILES = 4096, NAME_BYTES = 64, SECTOR = 512 };

typedef struct memory_file {
    char name[NAME_BYTES], synced_name[NAME_BYTES]; /* empty for none */
    bytes contents, synced;
} memory_file;

typedef struct memory_vfs {
    vfs vfs;
    pthread_mutex_t lock;
    mishap mishap;
    size_t calls_left;
    bool struck;
    int count;
    memory_file *files; /* has room for MAX_FILES, which is left untouched, since a test makes thousands of folders */
} memory_vfs;

static memory_vfs *enter(vfs *vfs) {
    memory_vfs *self = (memory_vfs *)vfs;
    pthread_mutex_lock(&self->lock);
    return self;
}

static int leave(memory_vfs *self, int errnum) {
    pthread_mutex_unlock(&self->lock);
    return errnum;
}

/* The error that a changing call meets, or 0. */
static int meet(memory_vfs *self, bool grows) {
    bool strikes = self->mishap != MISHAP_NONE && !self->struck && self->calls_left-- == 0;
    self->struck |= strikes;
    if (self->mishap == MISHAP_FULL_DISK) return self->struck && grows ? ENOSPC : 0;
    return (self->mishap == MISHAP_ONCE ? strikes : self->struck) ? EIO : 0;
}

static int find(const memory_vfs *self, const char *name) {
    for (int file = 0; file < self->count; file++)
        if (strcmp(self->files[file].name, name) == 0) return file;
    return -1;
}

/* reallocarray() is not among the calls that support/scarcity.h fails, and the disk is not memory. */
static void resize(bytes *contents, size_t size) {
    if (size >= contents->capacity) contents->data = reallocarray(contents->data, contents->capacity = 2 * size + 1, 1);
    if (size > contents->size) memset(contents->data + contents->size, 0, size - contents->size);
    contents->size = size;
}

static void assign(bytes *to, const bytes *from) {
    resize(to, from->size);
    if (from->size > 0) memcpy(to->data, from->data, from->size);
}

static void set_name(char *to, const char *name) {
    snprintf(to, NAME_BYTES, "%.63s", name);
}

static int add_file(memory_vfs *self, const char *name) {
    if (self->count == MAX_FILES) abort();
    self->files[self->count] = (memory_file){0};
    set_name(self->files[self->count].name, name);
    return self->count++;
}

static int memory_list(vfs *vfs, bytes *names) {
    memory_vfs *self = enter(vfs);
    for (int file = self->count - 1; file >= 0; file--)
        bytes_append(names, self->files[file].name, strlen(self->files[file].name) + 1);
    return leave(self, 0);
}

static int memory_open(vfs *vfs, const char *name, int flags, int *file) {
    memory_vfs *self = enter(vfs);
    int errnum = flags & O_CREAT ? meet(self, true) : 0;
    *file = errnum == 0 ? find(self, name) : -1;
    if (errnum != 0 || !(flags & O_CREAT)) return leave(self, errnum != 0 ? errnum : *file < 0 ? ENOENT : 0);
    if (*file < 0) *file = add_file(self, name);
    self->files[*file].contents.size = 0;
    return leave(self, 0);
}

static int memory_size(vfs *vfs, int file, uint64_t *size) {
    memory_vfs *self = enter(vfs);
    *size = self->files[file].contents.size;
    return leave(self, 0);
}

static int memory_read(vfs *vfs, int file, void *data, size_t size, uint64_t offset) {
    memory_vfs *self = enter(vfs);
    const bytes *contents = &self->files[file].contents;
    if (offset + size > contents->size) return leave(self, EIO);
    if (size > 0) memcpy(data, contents->data + offset, size);
    return leave(self, 0);
}

static int memory_write(vfs *vfs, int file, const void *data, size_t size, uint64_t offset) {
    memory_vfs *self = enter(vfs);
    bytes *contents = &self->files[file].contents;
    bool was_dead = self->mishap == MISHAP_DEAD && self->struck;
    int errnum = meet(self, offset + size > contents->size);
    if (errnum != 0) size = was_dead ? 0 : size / 2;
    if (size == 0) return leave(self, errnum);
    resize(contents, MAX(contents->size, offset + size));
    memcpy(contents->data + offset, data, size);
    return leave(self, errnum);
}

static int memory_truncate(vfs *vfs, int file, uint64_t size) {
    memory_vfs *self = enter(vfs);
    int errnum = meet(self, false);
    if (errnum == 0) resize(&self->files[file].contents, size);
    return leave(self, errnum);
}

static int memory_sync(vfs *vfs, int file) {
    memory_vfs *self = enter(vfs);
    int errnum = meet(self, false);
    if (errnum == 0) assign(&self->files[file].synced, &self->files[file].contents);
    return leave(self, errnum);
}

static void memory_close(vfs *vfs, int file) {
    (void)vfs;
    (void)file;
}

/* `to` is empty for a removal. */
static int memory_rename(vfs *vfs, const char *from, const char *to) {
    memory_vfs *self = enter(vfs);
    int errnum = meet(self, false), file = find(self, from), replaced = *to != '\0' ? find(self, to) : -1;
    if (errnum != 0 || file < 0) return leave(self, errnum != 0 ? errnum : ENOENT);
    if (replaced >= 0) set_name(self->files[replaced].name, "");
    set_name(self->files[file].name, to);
    return leave(self, 0);
}

static int memory_remove(vfs *vfs, const char *name) {
    return memory_rename(vfs, name, "");
}

static int memory_sync_names(vfs *vfs) {
    memory_vfs *self = enter(vfs);
    int errnum = meet(self, false);
    for (int file = 0; errnum == 0 && file < self->count; file++)
        memcpy(self->files[file].synced_name, self->files[file].name, NAME_BYTES);
    return leave(self, errnum);
}

static void memory_free(vfs *vfs) {
    memory_vfs *self = (memory_vfs *)vfs;
    for (int file = 0; file < self->count; file++) {
        bytes_release(&self->files[file].contents);
        bytes_release(&self->files[file].synced);
    }
    free(self->files);
    free(self);
}

vfs *memory_vfs_new(void) {
    memory_vfs *self = calloc(1, sizeof *self);
    self->vfs =
        (vfs){"memory",    memory_list,  memory_open,   memory_size,   memory_read,       memory_write, memory_truncate,
              memory_sync, memory_close, memory_rename, memory_remove, memory_sync_names, memory_free};
    self->files = malloc(MAX_FILES * sizeof *self->files);
    pthread_mutex_init(&self->lock, NULL);
    return &self->vfs;
}

void memory_vfs_plan(vfs *vfs, mishap mishap, size_t calls) {
    memory_vfs *self = enter(vfs);
    self->mishap = mishap;
    self->calls_left = calls;
    self->struck = false;
    leave(self, 0);
}

bool memory_vfs_was_struck(vfs *vfs) {
    memory_vfs *self = enter(vfs);
    return leave(self, self->struck);
}

static void tear(bytes *found, const memory_file *file, randomness *random) {
    assign(found, &file->synced);
    size_t sizes[] = {file->synced.size, file->contents.size, random_below(random, file->contents.size + 1)};
    size_t size = sizes[random_below(random, COUNT_OF(sizes))], odds = 1 + random_below(random, 3);
    resize(found, MAX(size, MIN(file->synced.size, file->contents.size)));
    for (size_t at = 0, end = MIN(found->size, file->contents.size); at < end; at += SECTOR)
        if (one_in(random, odds)) memcpy(found->data + at, file->contents.data + at, MIN(SECTOR, end - at));
}

vfs *memory_vfs_remains(vfs *vfs, randomness *power_loss) {
    memory_vfs *self = enter(vfs), *copy = (memory_vfs *)memory_vfs_new();
    for (const memory_file *file = self->files; file != self->files + self->count; file++) {
        const char *name = power_loss != NULL && one_in(power_loss, 2) ? file->synced_name : file->name;
        if (*name == '\0' || find(copy, name) >= 0) continue;
        memory_file *found = &copy->files[add_file(copy, name)];
        set_name(found->synced_name, power_loss != NULL ? name : file->synced_name);
        power_loss != NULL ? tear(&found->contents, file, power_loss) : assign(&found->contents, &file->contents);
        assign(&found->synced, power_loss != NULL ? &found->contents : &file->synced);
    }
    leave(self, 0);
    return &copy->vfs;
}

bytes *memory_vfs_file(vfs *vfs, const char *prefix) {
    memory_vfs *self = (memory_vfs *)vfs;
    for (int file = 0; file < self->count; file++)
        if (strncmp(self->files[file].name, prefix, strlen(prefix)) == 0) return &self->files[file].contents;
    return NULL;
}

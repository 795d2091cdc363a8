#include "cluster/archive.h"

#include <errno.h>
#include <inttypes.h>
#include <sys/resource.h>

#include "base/metrics.h"
#include "cluster/streams.h"
#include "disk/recovery.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

enum { STORE_WAIT_MS = 5000, STORE_PATIENCE_US = 20000000 }; /* The latter outlasts an election. */

/* The snapshot is the ledger's state and then a dump. */
typedef struct manifest {
    uint64_t format, id;
    uint64_t position;    /* in the log */
    uint64_t first_piece; /* a sequence in the stream of snapshots */
    uint64_t state_bytes, state_checksum, total_bytes;
} manifest;

typedef struct part_head {
    uint64_t id, offset;
} part_head;

static label subject_of(const bus *bus, const char *what) {
    return bus_subject(bus, "snapshots.%zu.%s", bus->options->shard, what);
}

static label archive_name(const bus *bus) {
    return stream_name(bus, STREAM_SNAPSHOTS, bus->options->shard);
}

/* *sequence is 0, and the manifest all zeros, if there is none. */
static bool read_manifest(const bus *bus, manifest *found, uint64_t *sequence, error *error) {
    natsMsg *message = NULL;
    jsErrCode code = 0;
    bytes rest;
    *found = (manifest){0};
    *sequence = 0;
    natsStatus status =
        js_GetLastMsg(&message, bus->jetstream, archive_name(bus).text, subject_of(bus, "manifest").text, NULL, &code);
    if (status != NATS_OK) return code == JSNoMessageFoundErr || bus_did(status, "look for a snapshot", error);
    bool known = message_open(message, found, sizeof *found, &rest) && log_format_is_known(found->format);
    *sequence = natsMsg_GetSequence(message);
    natsMsg_Destroy(message);
    return known || FAIL(error, UNSUPPORTED, "the snapshot has a format that znear %s cannot read", znear_version());
}

/* ---- Saving ---- */

static natsStatus store(const bus *bus, const char *what, const bytes *message, jsPubOptions options,
                        uint64_t *sequence) {
    jsPubAck *receipt = NULL;
    options.MaxWait = STORE_WAIT_MS;
    natsStatus status = js_Publish(&receipt, bus->jetstream, subject_of(bus, what).text, message->data,
                                   (int)message->size, &options, NULL);
    if (status == NATS_OK) *sequence = receipt->Sequence;
    jsPubAck_Destroy(receipt);
    return status;
}

/* A piece that is stored twice is skipped by its offset when loading. */
static bool store_pieces(archive *archive, manifest *made, const bytes *body, error *error) {
    bytes message = {0};
    bool good = !body->failed || FAIL_MEMORY(error);
    for (size_t at = 0, size; good && at < body->size; at += size, made->total_bytes += size) {
        part_head head = {made->id, made->total_bytes};
        size = bus_cut_piece(archive->bus, &message, &head, sizeof head, body, at);
        uint64_t sequence = 0;
        natsStatus status = message.failed ? NATS_NO_MEMORY : NATS_TIMEOUT;
        for (int64_t until = steady_us() + STORE_PATIENCE_US;
             !message.failed && !*archive->closing && steady_us() < until; pause_briefly())
            if ((status = store(archive->bus, "piece", &message, (jsPubOptions){0}, &sequence)) == NATS_OK) break;
        good = bus_did(status, "store a piece", error);
        if (made->first_piece == 0) made->first_piece = sequence;
    }
    bytes_release(&message);
    return good;
}

static bool store_dump(archive *archive, manifest *made, error *error) {
    bytes piece = {0};
    bool good = archive->dump != NULL || FAIL_MEMORY(error);
    for (bool ended = false; good && !ended; piece.size = 0)
        good = dump_next(archive->dump, &piece, &ended, error) && store_pieces(archive, made, &piece, error);
    bytes_release(&piece);
    return good;
}

static bool save(archive *archive, error *error) {
    const bus *bus = archive->bus;
    const bytes *state = &archive->state;
    manifest before, made = {LOG_FORMAT, random_id(), archive->position, .state_bytes = state->size,
                             .state_checksum = XXH3_64bits(state->data, state->size)};
    uint64_t sequence;
    int64_t start = steady_us();
    if (!read_manifest(bus, &before, &sequence, error)) return false;
    if (before.position >= made.position) return true;
    jsPubOptions unless_overtaken = {.ExpectLastSubjectSeq = sequence, .ExpectNoMessage = sequence == 0};
    if (!store_pieces(archive, &made, state, error) || !store_dump(archive, &made, error) ||
        !bus_did(store(bus, "manifest", &(bytes){(uint8_t *)&made, sizeof made}, unless_overtaken, &sequence),
                 "store the manifest", error))
        return false;
    archive->latest_bytes = made.total_bytes;
    histogram_add(&disk_counters.snapshots, steady_us() - start, 1);
    disk_counters.snapshot_bytes = made.total_bytes;
    disk_counters.snapshot_time_ms = (uint64_t)wall_ms();
    /* The log keeps its stretch since the snapshot before, so that a node a little behind need not load this one. */
    if (!stream_trim(bus, STREAM_SNAPSHOTS, made.first_piece, archive->closing, error) ||
        !stream_trim(bus, STREAM_LOG, before.position, archive->closing, error))
        return false;
    log_info("stored a snapshot of %" PRIu64 " bytes at message %" PRIu64, made.total_bytes, made.position);
    return true;
}

static void end_saving(archive *archive) {
    dump_free(archive->dump);
    bytes_release(&archive->state);
    archive->saving = false;
}

static void *save_in_background(void *context) {
    archive *archive = context;
    error error;
    setpriority(PRIO_PROCESS, (id_t)gettid(), 10); /* Linux gives each thread its own. */
    if (!save(archive, &error) && !*archive->closing) {
        count_up(&disk_counters.snapshot_failures, 1);
        log_at(LEVEL_ERROR, "a snapshot failed, so the log is kept: %s", error.message);
    }
    end_saving(archive);
    return NULL;
}

void archive_start_saving(archive *archive, const ledger *ledger) {
    error error;
    if (archive->saving) return;
    thread_join(&archive->thread);
    archive->saving = true;
    archive->position = ledger->mark.position;
    ledger_save(ledger, &archive->state);
    archive->dump = dump_new(ledger->catalog, 0, ledger->mark.time, (znear_watch){0});
    if (!thread_start(&archive->thread, save_in_background, archive, &error)) end_saving(archive);
}

void archive_finish(archive *archive) {
    thread_join(&archive->thread);
}

/* ---- Loading ---- */

/* The snapshot as a folder with one file, the dump, that can be read only forwards. */
typedef struct download {
    vfs vfs;
    archive *archive;
    manifest manifest;
    uint64_t next_piece, end; /* sequences */
    bytes window;
    uint64_t window_offset;
} download;

static int fetch_piece(download *self) {
    const bus *bus = self->archive->bus;
    natsMsg *message = NULL;
    jsOptions waiting = {.Wait = STORE_WAIT_MS};
    part_head head;
    bytes piece;
    if (*self->archive->closing) return ECANCELED;
    if (self->next_piece >= self->end ||
        js_GetMsg(&message, bus->jetstream, archive_name(bus).text, self->next_piece++, &waiting, NULL) != NATS_OK)
        return EIO;
    if (message_open(message, &head, sizeof head, &piece) && head.id == self->manifest.id &&
        head.offset == self->window_offset + self->window.size)
        bytes_append(&self->window, piece.data, piece.size);
    natsMsg_Destroy(message);
    return self->window.failed ? ENOMEM : 0;
}

static int fetch(download *self, void *data, size_t size, uint64_t offset) {
    int errnum = offset < self->window_offset ? ESPIPE : 0;
    while (errnum == 0 && self->window_offset + self->window.size < offset + size) errnum = fetch_piece(self);
    if (errnum != 0 || size == 0) return errnum;
    bytes_drop_front(&self->window, offset - self->window_offset);
    self->window_offset = offset;
    memcpy(data, self->window.data, size);
    return 0;
}

static int open_dump(vfs *vfs, const char *name, int flags, int *file) {
    (void)vfs;
    (void)name;
    (void)flags;
    return *file = 0;
}

static int size_dump(vfs *vfs, int file, uint64_t *size) {
    (void)file;
    const manifest *manifest = &((download *)vfs)->manifest;
    *size = manifest->total_bytes - manifest->state_bytes;
    return 0;
}

static int read_dump(vfs *vfs, int file, void *data, size_t size, uint64_t offset) {
    (void)file;
    download *self = (download *)vfs;
    return fetch(self, data, size, self->manifest.state_bytes + offset);
}

static void close_dump(vfs *vfs, int file) {
    (void)vfs;
    (void)file;
}

static bool fetch_state(download *self, bytes *state, error *error) {
    size_t size = self->manifest.state_bytes;
    int errnum = bytes_room(state, size) == NULL ? ENOMEM : fetch(self, state->data, size, 0);
    if (errnum == 0 && XXH3_64bits(state->data, size) != self->manifest.state_checksum) errnum = EBADMSG;
    state->size = size;
    return errnum == 0 || file_error(&self->vfs, "read", "state", errnum, error);
}

bool archive_load_newer(archive *archive, ledger *ledger, error *error) {
    label name = archive_name(archive->bus);
    download self = {{name.text, .open = open_dump, .size = size_dump, .read = read_dump, .close = close_dump},
                     archive};
    if (!read_manifest(archive->bus, &self.manifest, &self.end, error)) return false;
    if (self.manifest.position <= ledger->mark.position) return true;
    self.next_piece = self.manifest.first_piece;
    catalog loaded;
    bytes state = {0};
    bool done = (catalog_init(&loaded) || FAIL_MEMORY(error)) && fetch_state(&self, &state, error) &&
                recover_backup(&self.vfs, "dump", &loaded, &(int64_t){0}, error) &&
                ledger_load(ledger, state, &loaded, error);
    catalog_destroy(&loaded);
    bytes_release(&state);
    bytes_release(&self.window);
    if (done) archive->latest_bytes = self.manifest.total_bytes;
    if (done) log_info("loaded the snapshot at message %" PRIu64, self.manifest.position);
    return done;
}

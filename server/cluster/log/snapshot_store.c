#include "cluster/log/snapshot_store.h"

#include <errno.h>
#include <inttypes.h>
#include <sys/resource.h>

#include "base/metrics.h"
#include "cluster/nats/streams.h"
#include "disk/recovery.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

enum { STORE_WAIT_MS = 5000, STORE_RETRY_US = 20000000 }; /* The retries outlast an election in NATS. */

/* Describes a stored snapshot, whose bytes are what shard_state_save() wrote and then a dump of the catalog. */
typedef struct manifest {
    uint64_t format, id;
    uint64_t position;    /* in the log */
    uint64_t first_piece; /* a sequence in the stream of snapshots */
    uint64_t state_bytes, state_checksum, total_bytes;
} manifest;

typedef struct snapshot_piece_head {
    uint64_t id, offset;
} snapshot_piece_head;

static nats_name subject_of(const nats_client *nats, const char *what) {
    return cluster_subject(nats, "snapshots.%zu.%s", nats->options->shard, what);
}

static nats_name snapshot_stream(const nats_client *nats) {
    return jetstream_name(nats, JETSTREAM_SNAPSHOTS, nats->options->shard);
}

/* *sequence is 0, and the manifest all zeros, if there is none. */
static bool read_manifest(const nats_client *nats, manifest *found, uint64_t *sequence, error *error) {
    natsMsg *message = NULL;
    jsErrCode code = 0;
    bytes rest;
    *found = (manifest){0};
    *sequence = 0;
    natsStatus status = js_GetLastMsg(&message, nats->jetstream, snapshot_stream(nats).text,
                                      subject_of(nats, "manifest").text, NULL, &code);
    if (status != NATS_OK) return code == JSNoMessageFoundErr || check_nats(status, "look for a snapshot", error);
    bool known = message_open(message, found, sizeof *found, &rest) && log_format_is_known(found->format);
    *sequence = natsMsg_GetSequence(message);
    natsMsg_Destroy(message);
    return known || FAIL(error, UNSUPPORTED, "the snapshot has a format that znear %s cannot read", znear_version());
}

/* ---- Saving ---- */

static natsStatus publish(const nats_client *nats, const char *what, const bytes *message, jsPubOptions options,
                          uint64_t *sequence) {
    jsPubAck *receipt = NULL;
    options.MaxWait = STORE_WAIT_MS;
    natsStatus status = js_Publish(&receipt, nats->jetstream, subject_of(nats, what).text, message->data,
                                   (int)message->size, &options, NULL);
    if (status == NATS_OK) *sequence = receipt->Sequence;
    jsPubAck_Destroy(receipt);
    return status;
}

/* A piece that is stored twice is skipped by its offset when loading. */
static bool store_pieces(snapshot_store *snapshots, manifest *made, const bytes *body, error *error) {
    bytes message = {0};
    bool good = !body->failed || FAIL_MEMORY(error);
    for (size_t at = 0, size; good && at < body->size; at += size, made->total_bytes += size) {
        snapshot_piece_head head = {made->id, made->total_bytes};
        size = message_fill(snapshots->nats, &message, &head, sizeof head, body, at);
        uint64_t sequence = 0;
        natsStatus status = message.failed ? NATS_NO_MEMORY : NATS_TIMEOUT;
        for (int64_t until = steady_us() + STORE_RETRY_US;
             !message.failed && !*snapshots->closing && steady_us() < until; pause_briefly())
            if ((status = publish(snapshots->nats, "piece", &message, (jsPubOptions){0}, &sequence)) == NATS_OK) break;
        good = check_nats(status, "store a piece", error);
        if (made->first_piece == 0) made->first_piece = sequence;
    }
    bytes_release(&message);
    return good;
}

static bool store_dump(snapshot_store *snapshots, manifest *made, error *error) {
    bytes piece = {0};
    bool good = snapshots->dump != NULL || FAIL_MEMORY(error);
    for (bool ended = false; good && !ended; piece.size = 0)
        good = dump_next(snapshots->dump, &piece, &ended, error) && store_pieces(snapshots, made, &piece, error);
    bytes_release(&piece);
    return good;
}

static bool save(snapshot_store *snapshots, error *error) {
    const nats_client *nats = snapshots->nats;
    const bytes *state = &snapshots->state;
    manifest before, made = {LOG_FORMAT, random_id(), snapshots->position, .state_bytes = state->size,
                             .state_checksum = XXH3_64bits(state->data, state->size)};
    uint64_t sequence;
    int64_t start = steady_us();
    if (!read_manifest(nats, &before, &sequence, error)) return false;
    if (before.position >= made.position) return true;
    jsPubOptions unless_overtaken = {.ExpectLastSubjectSeq = sequence, .ExpectNoMessage = sequence == 0};
    if (!store_pieces(snapshots, &made, state, error) || !store_dump(snapshots, &made, error) ||
        !check_nats(publish(nats, "manifest", &(bytes){(uint8_t *)&made, sizeof made}, unless_overtaken, &sequence),
                    "store the manifest", error))
        return false;
    snapshots->latest_bytes = made.total_bytes;
    histogram_add(&disk_counters.snapshots, steady_us() - start, 1);
    disk_counters.snapshot_bytes = made.total_bytes;
    disk_counters.snapshot_time_ms = (uint64_t)wall_ms();
    /* Trim the log only up to the previous snapshot, so that a node a little behind need not load this one. */
    if (!jetstream_trim(nats, JETSTREAM_SNAPSHOTS, made.first_piece, snapshots->closing, error) ||
        !jetstream_trim(nats, JETSTREAM_LOG, before.position, snapshots->closing, error))
        return false;
    log_info("stored a snapshot of %" PRIu64 " bytes at message %" PRIu64, made.total_bytes, made.position);
    return true;
}

static void end_saving(snapshot_store *snapshots) {
    dump_free(snapshots->dump);
    bytes_release(&snapshots->state);
    snapshots->saving = false;
}

static void *save_in_background(void *context) {
    snapshot_store *snapshots = context;
    error error;
    setpriority(PRIO_PROCESS, (id_t)gettid(), 10); /* On Linux this lowers the priority of this thread alone. */
    if (!save(snapshots, &error) && !*snapshots->closing) {
        count_up(&disk_counters.snapshot_failures, 1);
        log_at(LEVEL_ERROR, "a snapshot failed, so the log is kept: %s", error.message);
    }
    end_saving(snapshots);
    return NULL;
}

void snapshot_store_start_saving(snapshot_store *snapshots, const shard_state *shard_state) {
    error error;
    if (snapshots->saving) return;
    thread_join(&snapshots->thread);
    snapshots->saving = true;
    snapshots->position = shard_state->progress.position;
    shard_state_save(shard_state, &snapshots->state);
    snapshots->dump = dump_new_with_staged(shard_state->catalog, 0, shard_state->progress.time);
    if (!thread_start(&snapshots->thread, save_in_background, snapshots, &error)) end_saving(snapshots);
}

void snapshot_store_finish(snapshot_store *snapshots) {
    thread_join(&snapshots->thread);
}

/* ---- Loading ---- */

/* The snapshot as a VFS with one file, the dump, that can be read only forwards. */
typedef struct snapshot_download {
    vfs vfs;
    snapshot_store *snapshots;
    manifest manifest;
    uint64_t next_piece, end; /* sequences in the stream of snapshots */
    bytes window;
    uint64_t window_offset;
} snapshot_download;

static int fetch_piece(snapshot_download *self) {
    const nats_client *nats = self->snapshots->nats;
    natsMsg *message = NULL;
    jsOptions waiting = {.Wait = STORE_WAIT_MS};
    snapshot_piece_head head;
    bytes piece;
    if (*self->snapshots->closing) return ECANCELED;
    if (self->next_piece >= self->end ||
        js_GetMsg(&message, nats->jetstream, snapshot_stream(nats).text, self->next_piece++, &waiting, NULL) != NATS_OK)
        return EIO;
    if (message_open(message, &head, sizeof head, &piece) && head.id == self->manifest.id &&
        head.offset == self->window_offset + self->window.size)
        bytes_append(&self->window, piece.data, piece.size);
    natsMsg_Destroy(message);
    return self->window.failed ? ENOMEM : 0;
}

static int fetch(snapshot_download *self, void *data, size_t size, uint64_t offset) {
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
    const manifest *manifest = &((snapshot_download *)vfs)->manifest;
    *size = manifest->total_bytes - manifest->state_bytes;
    return 0;
}

static int read_dump(vfs *vfs, int file, void *data, size_t size, uint64_t offset) {
    (void)file;
    snapshot_download *self = (snapshot_download *)vfs;
    return fetch(self, data, size, self->manifest.state_bytes + offset);
}

static void close_dump(vfs *vfs, int file) {
    (void)vfs;
    (void)file;
}

static bool fetch_state(snapshot_download *self, bytes *state, error *error) {
    size_t size = self->manifest.state_bytes;
    int errnum = bytes_room(state, size) == NULL ? ENOMEM : fetch(self, state->data, size, 0);
    if (errnum == 0 && XXH3_64bits(state->data, size) != self->manifest.state_checksum) errnum = EBADMSG;
    state->size = size;
    return errnum == 0 || file_error(&self->vfs, "read", "state", errnum, error);
}

bool snapshot_store_load_newer(snapshot_store *snapshots, shard_state *shard_state, error *error) {
    nats_name name = snapshot_stream(snapshots->nats);
    snapshot_download self = {{name.text, .open = open_dump, .size = size_dump, .read = read_dump, .close = close_dump},
                              snapshots};
    if (!read_manifest(snapshots->nats, &self.manifest, &self.end, error)) return false;
    if (self.manifest.position <= shard_state->progress.position) return true;
    self.next_piece = self.manifest.first_piece;
    catalog loaded;
    bytes state = {0};
    bool done = (catalog_init(&loaded) || FAIL_MEMORY(error)) && fetch_state(&self, &state, error) &&
                recover_backup(&self.vfs, "dump", &loaded, &(int64_t){0}, error) &&
                shard_state_load(shard_state, self.manifest.format, state, &loaded, error);
    catalog_destroy(&loaded);
    bytes_release(&state);
    bytes_release(&self.window);
    if (done) snapshots->latest_bytes = self.manifest.total_bytes;
    if (done) log_info("loaded the snapshot at message %" PRIu64, self.manifest.position);
    return done;
}

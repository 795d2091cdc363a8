#include "cluster/log/snapshot_store.h"

#include <errno.h>
#include <inttypes.h>
#include <sys/resource.h>

#include "base/metrics.h"
#include "cluster/log/manifest.h"
#include "cluster/nats/streams.h"
#include "disk/recovery.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

enum { STORE_RETRY_US = 20000000 }; /* outlasts an election in NATS */

enum { FULL_RETRY_US = 1000000 }; /* long enough for the reserve to be released */

/* ---- Saving ---- */

#define NO_ROOM "JetStream's store has no room for it"

static natsStatus publish(snapshot_store *snapshots, const char *what, const bytes *message, jsPubOptions options,
                          uint64_t *sequence, jsErrCode *code) {
    const nats_client *nats = snapshots->nats;
    jsPubAck *receipt = NULL;
    *code = 0;
    options.MaxWait = SNAPSHOT_WAIT_MS;
    nats_session *session = nats_hold(nats);
    natsStatus status = js_Publish(&receipt, session->jetstream, snapshot_subject(nats, what).text, message->data,
                                   (int)message->size, &options, code);
    nats_release(session);
    if (status == NATS_OK) *sequence = receipt->Sequence;
    jsPubAck_Destroy(receipt);
    return status;
}

static bool store_piece(snapshot_store *snapshots, const bytes *message, uint64_t *sequence, error *error) {
    natsStatus status = NATS_TIMEOUT;
    bool is_full = false;
    for (int64_t until = steady_us() + STORE_RETRY_US; !*snapshots->closing && steady_us() < until; pause_briefly()) {
        jsErrCode code;
        status = publish(snapshots, "piece", message, (jsPubOptions){0}, sequence, &code);
        is_full = store_reserve_note_refusal(snapshots->reserve, code);
        if (status == NATS_OK) break;
        if (is_full) until = MIN(until, steady_us() + FULL_RETRY_US);
    }
    if (status == NATS_OK) bytes_append(&snapshots->pieces, sequence, sizeof *sequence);
    return is_full ? FAIL(error, UNAVAILABLE, NO_ROOM) : check_nats(status, "store a piece", error);
}

/* A piece that is stored twice is skipped by its offset when loading. */
static bool store_pieces(snapshot_store *snapshots, manifest *made, const bytes *body, error *error) {
    bytes message = {0};
    bool good = !body->failed || FAIL_MEMORY(error);
    for (size_t at = 0, size; good && at < body->size; at += size, made->total_bytes += size) {
        snapshot_piece_head head = {made->id, made->total_bytes};
        size = message_fill(snapshots->nats, &message, &head, sizeof head, body, at);
        uint64_t sequence = 0;
        good = message.failed ? FAIL_MEMORY(error) : store_piece(snapshots, &message, &sequence, error);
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

/* On success *standing is this manifest, or that of another save which came first or has followed. NATS's own answer
 * does not tell, since it can take a void manifest, or seem to fail and store one. `pieces` is emptied unless they are
 * certainly not needed. */
static bool store_manifest(snapshot_store *snapshots, const manifest *made, const manifest *before,
                           uint64_t last_sequence, manifest *standing, error *error) {
    jsPubOptions unless_overtaken = {.ExpectLastSubjectSeq = last_sequence, .ExpectNoMessage = last_sequence == 0};
    jsErrCode code;
    natsStatus status = publish(snapshots, "manifest", &(bytes){(uint8_t *)made, sizeof *made}, unless_overtaken,
                                &(uint64_t){0}, &code);
    /* A message that the leader failed to store may still be in its followers. */
    if (store_reserve_note_refusal(snapshots->reserve, code) && code != JSStreamStoreFailedErr)
        return FAIL(error, UNAVAILABLE, NO_ROOM);
    bool has_read = manifest_read(snapshots->nats, standing, &(uint64_t){0}, error);
    bool is_known = has_read && standing->position > before->position;
    if (!is_known || standing->id == made->id) snapshots->pieces.size = 0;
    if (is_known || !has_read) return is_known;
    return check_nats(status, "store the manifest", error) && FAIL_FOR_NOW(error, "its manifest does not show");
}

static bool trim_behind(snapshot_store *snapshots, const manifest *made, const manifest *before, error *error) {
    /* Trim the log only up to the previous snapshot, so that a node a little behind need not load this one. */
    uint64_t covered = snapshots->reserve->is_full ? made->position : before->position;
    return jetstream_trim(snapshots->nats, JETSTREAM_SNAPSHOTS, made->first_piece, snapshots->closing, error) &&
           jetstream_trim(snapshots->nats, JETSTREAM_LOG, covered, snapshots->closing, error);
}

/* Leaves in `pieces` those that no snapshot will need. Being overtaken by another node's save is no failure. */
static bool save(snapshot_store *snapshots, error *error) {
    const bytes *state = &snapshots->state;
    manifest before, standing;
    manifest made = {LOG_FORMAT, random_id(), snapshots->position, .state_bytes = state->size,
                     .state_checksum = XXH3_64bits(state->data, state->size)};
    uint64_t sequence;
    int64_t start = steady_us();
    if (!manifest_read(snapshots->nats, &before, &sequence, error)) return false;
    if (before.position >= made.position) return true;
    if (!store_pieces(snapshots, &made, state, error) || !store_dump(snapshots, &made, error) ||
        !store_manifest(snapshots, &made, &before, sequence, &standing, error))
        return false;
    if (standing.id != made.id) {
        /* An older snapshot may still hold what was deleted to make room. */
        if (standing.position < made.position) snapshots->reserve->has_shrunk = true;
        return true;
    }
    snapshots->latest_bytes = made.total_bytes;
    histogram_add(&disk_counters.snapshots, steady_us() - start, 1);
    disk_counters.snapshot_bytes = made.total_bytes;
    disk_counters.snapshot_time_ms = (uint64_t)wall_ms();
    if (!trim_behind(snapshots, &made, &before, error)) return false;
    snapshots->has_saved = true;
    log_info("stored a snapshot of %" PRIu64 " bytes at message %" PRIu64, made.total_bytes, made.position);
    return true;
}

bool snapshot_store_trim_log(snapshot_store *snapshots, error *error) {
    manifest latest;
    return manifest_read(snapshots->nats, &latest, &(uint64_t){0}, error) &&
           jetstream_trim(snapshots->nats, JETSTREAM_LOG, latest.position, snapshots->closing, error);
}

/* Gives back the room of a save that does not count, latest piece first. What is left goes with the next that does. */
static void remove_pieces(snapshot_store *snapshots) {
    const uint64_t *sequences = (const uint64_t *)snapshots->pieces.data;
    int64_t until = steady_us() + STORE_RETRY_US;
    for (size_t left = snapshots->pieces.size / sizeof *sequences; left > 0 && !*snapshots->closing;) {
        if (jetstream_remove(snapshots->nats, JETSTREAM_SNAPSHOTS, sequences[left - 1], &(error){0}))
            left--;
        else if (steady_us() < until)
            pause_briefly();
        else
            return;
    }
}

static void end_saving(snapshot_store *snapshots) {
    bytes_release(&snapshots->pieces);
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
    remove_pieces(snapshots);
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
    natsMsg *message;
    snapshot_piece_head head;
    bytes piece;
    if (*self->snapshots->closing) return ECANCELED;
    if (self->next_piece >= self->end) return EIO;
    if (!snapshot_get_message(self->snapshots->nats, self->next_piece++, &message, &(error){0})) return EIO;
    /* The pieces of another save that failed may have been removed from among this one's. */
    if (message == NULL) return 0;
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
    nats_name name = jetstream_name(snapshots->nats, JETSTREAM_SNAPSHOTS, snapshots->nats->options->shard);
    snapshot_download self = {{name.text, .open = open_dump, .size = size_dump, .read = read_dump, .close = close_dump},
                              snapshots};
    if (!manifest_read(snapshots->nats, &self.manifest, &self.end, error)) return false;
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

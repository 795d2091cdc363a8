/* Streams one backup made of the shards' own: all of shard 0's, which has every definition, and then the others'
 * points. It is an ordinary backup, with no trace of the shards. Their snapshots are taken in one cut. */
#include "api/access.h"
#include "cluster/read/shard_cursors.h"
#include "cluster/write/catalog_sync.h"
#include "cluster/write/cut.h"
#include "disk/format.h"

typedef struct backup {
    shard_cursors cursors;
    shard_call *listings; /* of each shard's indexes, for their id counters */
    size_t shard;         /* the shard whose pieces are being forwarded */
    bool spent;           /* that shard's latest piece has been forwarded, so the next must be fetched */
    uint64_t offset, sections;
} backup;

static void backup_free(stream_source *source) {
    backup *self = (backup *)source;
    fanout_free(self->cursors.node, self->listings);
    shard_cursors_free(source);
}

/* Raises the index's id counter to the highest in any shard, and has it store doubles if any does. Indexes come in
 * order of name, in the backup and in the listings. */
static void cover_all_shards(backup *self, mutation *created, arena *arena) {
    FOR_EACH_SHARD (shard, all_shards(self->cursors.node)) {
        definition taken;
        const mutation *listed = &taken.create;
        for (bytes *listing = &self->listings[shard].body, rest = *listing;
             definition_take(&rest, arena, &taken) && compare_names(listed->index, created->index) <= 0;
             *listing = rest)
            if (compare_names(listed->index, created->index) == 0) {
                created->config.next_id = MAX(created->config.next_id, listed->config.next_id);
                created->config.stores_doubles |= listed->config.stores_doubles;
            }
    }
}

static bool pass_section(backup *self, const section_head *head, const uint8_t *body, arena *arena, bytes *out) {
    mutation mutation;
    bool ends = head->type == SECTION_END;
    if (ends && self->shard + 1 < self->cursors.node->options.shards) return true;
    if (!ends && !mutation_decode(body, head->size, arena, &mutation)) return false;
    if (!ends && self->shard > 0 && mutation.type != MUTATION_WRITE) return true;
    if (!ends && mutation.type == MUTATION_CREATE) cover_all_shards(self, &mutation, arena);
    size_t start = section_begin(out);
    if (!ends) mutation_encode(&mutation, out);
    section_seal(out, start, head->type, self->sections++, head->time, self->offset + start);
    return !arena->failed && !out->failed;
}

/* A piece holds whole sections, each with one mutation; the first piece has the file's header before them. */
static bool pass_piece(backup *self, ProtobufCBinaryData piece, bool first, arena *arena, bytes *out) {
    arena_reset(arena, SIZE_MAX);
    const uint8_t *data = arena_copy(arena, piece.data, piece.len); /* The copy is aligned, as decoding needs. */
    if (data == NULL) return false;
    size_t at = first ? sizeof(file_header) : 0;
    if (first && self->shard == 0) bytes_append(out, data, at);
    for (section_head head; at + sizeof head <= piece.len; at += sizeof head + head.size) {
        memcpy(&head, data + at, sizeof head);
        if (head.size > piece.len - at - sizeof head || !pass_section(self, &head, data + at + sizeof head, arena, out))
            return false;
    }
    return true;
}

static bool send_piece(stream *stream, workspace *workspace, const time_budget *time_budget, const reply_sink *sink,
                       error *error) {
    backup *self = (backup *)stream->source;
    bytes *piece = &workspace->scratch;
    for (piece->size = 0; piece->size == 0;) {
        if (!shard_cursors_pull(&self->cursors, self->spent ? only_shard(self->shard) : 0, 1, time_budget, error))
            return false;
        const Znear__Reply *reply = self->cursors.fanout[self->shard].reply;
        if (!pass_piece(self, reply->data, !self->spent, &workspace->arena, piece)) return FAIL_MEMORY(error);
        self->spent = reply->more;
        self->shard += !reply->more;
    }
    self->offset += piece->size;
    stream->credit--;
    stream->ended = self->shard == self->cursors.node->options.shards;
    reply_data((reply_target){sink, stream->id, !stream->ended}, piece);
    return true;
}

typedef struct backup_opening {
    node *node;
    call *call;
    shard_call *fanout;
} backup_opening;

/* A backup names no index, so it takes the token's patterns to the shards in that place. */
static bool take_snapshots(void *context, error *error) {
    const backup_opening *self = context;
    Znear__Request request = *self->call->request;
    request.index = binary_of_text(access_patterns(self->call));
    return ask_all_shards(self->node, self->fanout, &request, 1, self->call->time_budget, error);
}

/* A stale backup uses no log, and so can have no cut. */
static bool open_shards(node *node, call *call, shard_call *fanout) {
    backup_opening opening = {node, call, fanout};
    if (call->request->stale) return take_snapshots(&opening, &call->error);
    return cut_run(node, &(cut_task){take_snapshots, .context = &opening}, deadline_of(call->time_budget),
                   &call->error);
}

/* Counters only rise, so those read after the snapshots were taken are above every id in them. */
bool backup_open(node *node, call *call, shard_call *fanout) {
    if (!open_shards(node, call, fanout)) return false;
    shard_call *listings = fanout_new(node);
    backup *self = NULL;
    if (listings == NULL) return FAIL_MEMORY(&call->error);
    if (catalog_sync_fetch(node, listings, all_shards(node), znear_text_of(EVERY_INDEX), call->request->stale,
                           deadline_of(call->time_budget), &call->error))
        self = shard_cursors_open(node, call, fanout, sizeof *self, (stream_source){send_piece, backup_free},
                                  call->request->backup->credit, 0);
    if (self == NULL) {
        fanout_free(node, listings);
        return false;
    }
    self->listings = listings;
    return true;
}

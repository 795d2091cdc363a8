/* A stream of rows, merged from one stream per shard. A shard is asked for more only when its rows have run out. */
#include "cluster/read/merge.h"
#include "cluster/read/shard_cursors.h"

typedef struct merged_stream {
    shard_cursors cursors;
    size_t query; /* of the latest row sent */
    page pages[MAX_SHARDS];
} merged_stream;

/* While a shard finds nothing the replies are empty, since a radius search may do so for longer than one may take. */
static bool send_merged(stream *stream, workspace *workspace, const time_budget *time_budget, const reply_sink *sink,
                        error *error) {
    merged_stream *self = (merged_stream *)stream->source;
    size_t most = MIN(MIN(stream->credit, stream->remaining), STREAM_ROWS);
    shard_set drained = pages_drained(self->pages, self->cursors.node->options.shards);
    if (!shard_cursors_pull(&self->cursors, drained, most, time_budget, error)) return false;
    FOR_EACH_SHARD (shard, drained) self->pages[shard] = page_of(self->cursors.fanout[shard].reply);

    arena_reset(&workspace->arena, SIZE_MAX);
    merger merger = {self->pages, self->cursors.node->options.shards, stream->shape, &workspace->arena, error};
    if (!merge_in_order(&merger, most, self->query, 1)) return false;
    self->query += merger.results.query_count - 1;
    merger.results.end = pages_have_ended(self->pages, merger.count);
    return stream_send_results(stream, &merger.results, sink, error);
}

bool merged_stream_open(node *node, call *call, shard_call *fanout, row_shape shape, uint64_t credit, uint64_t limit) {
    merged_stream *self = shard_cursors_open(node, call, fanout, sizeof *self,
                                             (stream_source){send_merged, shard_cursors_free}, credit, limit);
    if (self == NULL) return false;
    call->stream->shape = shape;
    FOR_EACH_SHARD (shard, all_shards(node)) self->pages[shard] = page_of(fanout[shard].reply);
    return true;
}

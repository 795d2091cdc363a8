#include "cluster/read/bounds.h"

#include <math.h>

#include "api/operations.h"

/* A page takes none, since its token depends on the cap and on whether any shard has more. Shards are samples of one
 * distribution, so a bound spares each about half the square root of k rows, which is little of a large k. */
size_t bounded_k(const Znear__Request *request) {
    enum { MOST_K = 64 };

    if (request->op_case != OP(NEAREST)) return 0;
    const Znear__Nearest *query = request->nearest;
    if (query->paged || query->after.len > 0 || query->k > MOST_K) return 0;
    return query->k != 0 ? query->k : DEFAULT_K;
}

void bounds_add(shard_call *fanout, shard_set shards, const Znear__Rows *found, size_t k) {
    FOR_EACH_SHARD (shard, shards) {
        bytes *request = &fanout[shard].request;
        uint8_t *room = bytes_room(request, found->n_counts * sizeof(double));
        if (room == NULL) continue;
        for (size_t query = 0, end = 0; query < found->n_counts; query++) {
            end += found->counts[query];
            double bound = found->counts[query] == k ? found->distances[end - 1] : INFINITY;
            memcpy(room + query * sizeof bound, &bound, sizeof bound);
        }
        request->size += found->n_counts * sizeof(double);
        fanout[shard].request_head.bounds = (uint32_t)found->n_counts;
    }
}

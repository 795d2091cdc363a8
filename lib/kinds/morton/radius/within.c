/* Radius searches among some blocks: by the kernel, and by the enumerator at extreme magnitudes. */
#include "kinds/morton/radius/kernels.h"
#include "kinds/search/collect.h"

ISA_TABLE(radius_kernels, radius_kernel_table);

znear_status block_tree_within(search *search, const block_tree *blocks, const radius_batch *batch) {
    const space *space = blocks->format->space;
    knn_limits limits = radius_limits(batch);
    for (size_t next = 0;; next++) {
        TRY(radius_kernel_table[space->kernels->isa]->within(search, blocks, batch, &next));
        if (next == batch->count) return ZNEAR_OK;
        radius_batch one = radius_batch_part(batch, space, next);
        hit_cursor *nearest;
        TRY(block_tree_open_nearest(search, blocks, &limits, one.points, &nearest));
        TRY(collect_within(nearest, blocks->format->schema, &one));
    }
}

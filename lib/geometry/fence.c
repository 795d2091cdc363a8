/* A fence is one block: this header, then what its shape keeps, then the text of a long id. */
#include "geometry/fence.h"

#include <stdatomic.h>

struct fence {
    atomic_uint holders;
    uint32_t bytes : 29; /* of the block */
    uint32_t shape : 3;
    cell id;
    extent bounds;
    double kept[];
};

_Static_assert(ZNEAR_MAX_VERTICES < (1 << 29) / 24, "a vertex and its share of the ends take less than 24 bytes");

static const kept_shape *keeper_of(const fence *fence) {
    return &region_shapes[fence->shape]->kept;
}

static cell store_id(const id_key *id, long_text *text) {
    if (id == NULL) return 0;
    if (id->text.size <= SHORT_TEXT_BYTES) return id->fingerprint;
    memset(text, 0, offsetof(long_text, bytes));
    text->size = (uint16_t)id->text.size;
    memcpy(text->bytes, id->text.bytes, id->text.size);
    return id->fingerprint | (cell)(uintptr_t)text;
}

znear_status fence_new(const space *space, const znear_regions *regions, size_t which, const id_key *id, fence **out) {
    *out = NULL;
    const kept_shape *keeper = &region_shapes[regions->shape]->kept;
    size_t text_at = sizeof(fence) + keeper->size(space, regions, which), bytes = text_at;
    if (id != NULL && id->text.size > SHORT_TEXT_BYTES) bytes += sizeof(long_text) + id->text.size;
    fence *made = znear_malloc(bytes);
    if (made == NULL) return FAIL_MEMORY();
    znear_status status = keeper->init(made->kept, space, regions, which, &made->bounds);
    if (status != ZNEAR_OK) {
        znear_free(made);
        return status;
    }
    atomic_init(&made->holders, 1);
    made->bytes = (uint32_t)bytes;
    made->shape = regions->shape;
    made->id = store_id(id, (long_text *)((char *)made + text_at));
    *out = made;
    return ZNEAR_OK;
}

fence *fence_retain(fence *fence) {
    atomic_fetch_add_explicit(&fence->holders, 1, memory_order_relaxed);
    return fence;
}

void fence_release(fence *fence) {
    if (fence == NULL || atomic_fetch_sub_explicit(&fence->holders, 1, memory_order_acq_rel) != 1) return;
    if (keeper_of(fence)->release != NULL) keeper_of(fence)->release(fence->kept);
    znear_free(fence);
}

size_t fence_bytes(const fence *fence) {
    return fence->bytes + (keeper_of(fence)->bytes != NULL ? keeper_of(fence)->bytes(fence->kept) : 0);
}

const cell *fence_id(const fence *fence) {
    return &fence->id;
}

extent fence_extent(const fence *fence) {
    return fence->bounds;
}

bool fence_holds(const fence *fence, const space *space, const double *row) {
    return keeper_of(fence)->holds(fence->kept, space, row);
}

void fence_region(const fence *fence, const space *space, region *out) {
    if (keeper_of(fence)->lend != NULL) {
        out->shape = fence->shape;
        out->outside = false;
        keeper_of(fence)->lend(fence->kept, space, out);
        return;
    }
    znear_regions source = fence_source(fence, space);
    znear_status status = region_init(out, space, &source, 0);
    assert(status == ZNEAR_OK);
    (void)status;
}

znear_regions fence_source(const fence *fence, const space *space) {
    znear_regions source = {.shape = fence->shape, .count = 1};
    if (keeper_of(fence)->source != NULL) keeper_of(fence)->source(fence->kept, space, &source);
    return source;
}

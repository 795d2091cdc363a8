#include "cluster/log/entry.h"

#include <assert.h>

void item_append(bytes *run, void *head, size_t head_size, const void *payload, size_t size) {
    assert(head_size % 8 == 0);
    memcpy(head, &(uint32_t){(uint32_t)size}, sizeof(uint32_t));
    bytes_append(run, head, head_size);
    bytes_append(run, payload, size);
    bytes_append(run, &(uint64_t){0}, -size % 8);
}

/* The payload of the item at `start` is all that follows its head. */
static void end_item(bytes *run, size_t start, size_t head_size) {
    if (!run->failed) memcpy(run->data + start, &(uint32_t){(uint32_t)(run->size - start - head_size)}, 4);
}

void item_append_mutation(bytes *run, void *head, size_t head_size, const mutation *mutation) {
    size_t start = run->size;
    bytes_append(run, head, head_size);
    mutation_encode(mutation, run);
    end_item(run, start, head_size);
}

bool item_take(bytes *run, void *head, size_t head_size, bytes *payload) {
    uint32_t size;
    if (run->size < head_size) return false;
    memcpy(&size, run->data, sizeof size);
    size_t whole = head_size + (((size_t)size + 7) & ~(size_t)7);
    if (whole > run->size) return false;
    memcpy(head, run->data, head_size);
    *payload = (bytes){run->data + head_size, size};
    run->data += whole;
    run->size -= whole;
    return true;
}

bool field_widens(const znear_config *held, size_t slot, const znear_config *wanted) {
    for (size_t i = 0; held->fields[slot].type == ZNEAR_INT && i < wanted->field_count; i++)
        if (wanted->fields[i].type == ZNEAR_DOUBLE &&
            compare_names(wanted->fields[i].name, held->fields[slot].name) == 0)
            return true;
    return false;
}

bool fields_widen(const znear_config *held, const znear_config *wanted) {
    for (size_t slot = 0; slot < held->field_count; slot++)
        if (field_widens(held, slot, wanted)) return true;
    return false;
}

void definition_append(bytes *listing, definition *appended) {
    size_t start = listing->size;
    item_append_mutation(listing, &appended->head, sizeof appended->head, &appended->create);
    if (appended->serials != NULL) bytes_append(listing, appended->serials, sizeof(field_serials));
    end_item(listing, start, sizeof appended->head);
}

bool definition_take(bytes *listing, arena *arena, definition *taken) {
    bytes payload;
    if (!item_take(listing, &taken->head, sizeof taken->head, &payload)) return false;
    size_t size = mutation_size(payload.data, payload.size);
    bool has_serials = payload.size - size == sizeof(field_serials);
    taken->serials = has_serials ? (const field_serials *)(payload.data + size) : NULL;
    return (has_serials || size == payload.size) && mutation_decode(payload.data, size, arena, &taken->create);
}

typedef struct result_head {
    uint32_t size, unused;
    rpc_header header;
} result_head;

void result_append(bytes *run, rpc_result result, const void *payload, size_t size) {
    result_head head = {.header = rpc_pack(&znear__rpc__result__descriptor, &result.base)};
    item_append(run, &head, sizeof head, payload, size);
}

bool result_take(bytes *run, rpc_result *result, bytes *payload) {
    result_head head;
    if (!item_take(run, &head, sizeof head, payload)) return false;
    return result == NULL ||
           (head.header.size <= sizeof head.header.packed &&
            rpc_unpack(&znear__rpc__result__descriptor, head.header.packed, head.header.size, &result->base));
}

#include "cluster/log/entry.h"

#include <assert.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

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

uint32_t index_key(znear_text name) {
    return (uint32_t)XXH3_64bits(name.bytes, name.size) | UINT32_C(1) << 31;
}

bool log_entry_is_write(const log_entry_head *head, bytes payload) {
    log_entry_type type = log_entry_type_of(head);
    return (type == LOG_ENTRY_MUTATION || type == LOG_ENTRY_PART || type == LOG_ENTRY_TRIAL) && payload.size > 0 &&
           mutation_size(payload.data, payload.size) != 0 &&
           mutation_type_of(payload.data, payload.size) == MUTATION_WRITE;
}

/* The objection's message follows, with no NUL. */
typedef struct stored_verdict {
    uint64_t position, number, code;
} stored_verdict;

void verdict_append(bytes *run, const verdict *verdict) {
    const error *objection = &verdict->objection;
    stored_verdict stored = {verdict->position, verdict->number, objection->code};
    uint8_t payload[sizeof stored + sizeof objection->message];
    size_t size = strlen(objection->message);
    memcpy(payload, &stored, sizeof stored);
    memcpy(payload + sizeof stored, objection->message, size);
    item_append(run, &(log_entry_head){.type = LOG_ENTRY_VERDICT}, sizeof(log_entry_head), payload,
                sizeof stored + size);
}

bool verdict_read(bytes entry, verdict *verdict) {
    log_entry_head head;
    stored_verdict stored;
    bytes payload;
    if (!item_take(&entry, &head, sizeof head, &payload) || payload.size < sizeof stored) return false;
    memcpy(&stored, payload.data, sizeof stored);
    verdict->position = stored.position;
    verdict->number = stored.number;
    set_error(&verdict->objection, (Znear__Error__Code)stored.code, "%.*s", (int)(payload.size - sizeof stored),
              (const char *)payload.data + sizeof stored);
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

static bool definitions_agree(const definition *a, const definition *b) {
    const znear_config *first = &a->create.config, *second = &b->create.config;
    field_serials serials = first_field_serials();
    bool agree = a->head.creation_version == b->head.creation_version && first->field_count == second->field_count &&
                 memcmp(a->serials != NULL ? a->serials : &serials, b->serials != NULL ? b->serials : &serials,
                        sizeof serials) == 0;
    for (size_t i = 0; agree && i < first->field_count; i++)
        agree = first->fields[i].type == second->fields[i].type &&
                first->fields[i].indexed == second->fields[i].indexed &&
                compare_names(first->fields[i].name, second->fields[i].name) == 0;
    return agree;
}

/* Both listings are in order of name. */
void adoption_note_changes(log_entry_head *head, bytes wanted, bytes held, uint64_t version) {
    arena arena = {.budget = SIZE_MAX};
    definition new, old;
    uint64_t keys = 0;
    size_t count = 0;
    bool has_new = definition_take(&wanted, &arena, &new), has_old = definition_take(&held, &arena, &old);
    while (has_new || has_old) {
        int order = !has_old ? -1 : !has_new ? 1 : compare_names(new.create.index, old.create.index);
        if (order != 0 || !definitions_agree(&new, &old)) {
            keys = keys << 32 | index_key(order <= 0 ? new.create.index : old.create.index);
            count++;
        }
        if (order <= 0) has_new = definition_take(&wanted, &arena, &new);
        if (order >= 0) has_old = definition_take(&held, &arena, &old);
    }
    bool is_narrow = count <= 2 && !arena.failed;
    head->creation_version = is_narrow ? version + 1 : 0;
    head->rows = is_narrow ? keys : 0;
    arena_release(&arena);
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

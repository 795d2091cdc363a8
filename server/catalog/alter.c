#include "catalog/alter.h"

#include "catalog/lease.h"

bool refuse_copy_to_alter(size_t bytes, error *error) {
    return FAIL(error, NO_MEMORY,
                "this alter needs a copy of the index, about %zu bytes, and --max-memory has no room for that", bytes);
}

/* The copy would outdate the rebuild, and needs its memory. Stopping it may take a while. */
static void stop_rebuild(entry *entry) {
    write_begin(entry, READERS_USE_READER_SNAPSHOT);
    znear_stop_rebuild(entry->index);
    write_end(entry);
}

bool entry_prepare_alter(entry *entry, const znear_alteration *alteration, znear_altered **out, error *error) {
    if (!entry_check_type(entry, ENTRY_INDEX, error)) return false;
    bool copies = znear_alter_copies(znear_live(entry->index), alteration);
    if (copies && entry->info.rebuilding) stop_rebuild(entry);
    znear_status status = znear_alter_prepare(entry->index, alteration, out);
    return status == ZNEAR_ENOMEM && copies ? refuse_copy_to_alter(entry->needed, error) : check_status(status, error);
}

static bool is_dropped(znear_text field, const znear_alteration *alteration) {
    for (size_t i = 0; i < alteration->drop_count; i++)
        if (compare_names(alteration->drops[i], field) == 0) return true;
    return false;
}

static void drop_serials(field_serials *serials, const znear_config *before, const znear_alteration *alteration) {
    uint32_t next = field_serials_last(serials) + 1;
    size_t kept = 0;
    for (size_t slot = 0; slot < ZNEAR_MAX_FIELDS; slot++)
        if (slot >= before->field_count || !is_dropped(before->fields[slot].name, alteration))
            serials->of_slot[kept++] = serials->of_slot[slot];
    while (kept < ZNEAR_MAX_FIELDS) serials->of_slot[kept++] = next++;
}

void entry_commit_alter(entry *entry, const znear_alteration *alteration, znear_altered *altered) {
    write_begin(entry, READERS_BLOCK);
    drop_serials(&entry->field_serials, &entry->info.config, alteration);
    znear_alter_commit(entry->index, altered);
    write_end(entry);
}

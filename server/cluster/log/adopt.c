#include "cluster/log/adopt.h"

#include <inttypes.h>
#include <stdio.h>

#include "catalog/lease.h"
#include "cluster/log/wide_ints.h"

typedef struct adopter {
    catalog *catalog;
    int64_t time;
    definition *listed; /* in order of name, as the catalog is */
    size_t count;
    error *error;
} adopter;

static bool apply(const adopter *self, const mutation *mutation) {
    return catalog_apply(self->catalog, mutation, self->time, znear_write, NULL, self->error);
}

/* A mutation must not borrow the name from the entry that it changes. */
static void apply_to(const adopter *self, const entry *entry, mutation mutation) {
    name_buffer name = entry->name;
    mutation.index = name_text(&name);
    apply(self, &mutation);
}

static bool read_listing(adopter *self, bytes listing, arena *arena) {
    definition_head head;
    for (bytes rest = listing, skipped; item_take(&rest, &head, sizeof head, &skipped);) self->count++;
    self->listed = ARENA_ARRAY(arena, definition, self->count + 1);
    size_t read = 0;
    while (self->listed != NULL && read < self->count && definition_take(&listing, arena, &self->listed[read])) read++;
    if (arena->failed) return FAIL_MEMORY(self->error);
    return read == self->count ||
           FAIL(self->error, UNSUPPORTED, "the log has a record that znear %s cannot read", znear_version());
}

/* ---- Names ---- */

static bool is_listed(const adopter *self, const entry *entry) {
    for (size_t i = 0; i < self->count; i++)
        if (self->listed[i].head.creation_version == entry->creation_version) return true;
    return false;
}

/* Frees the name of an entry that is yet to be given its own new one. */
static void move_aside(const adopter *self, const entry *entry) {
    char name[32];
    snprintf(name, sizeof name, "~%" PRIx64, entry->creation_version);
    apply_to(self, entry, (mutation){MUTATION_RENAME, .to = znear_text_of(name)});
}

/* None of this allocates, so it is never left halfway. */
static void follow_renames(const adopter *self) {
    for (const definition *wanted = self->listed; wanted != self->listed + self->count; wanted++) {
        const entry *named = catalog_find(self->catalog, wanted->create.index);
        if (named != NULL && named->creation_version == wanted->head.creation_version) continue;
        const entry *renamed = catalog_find_created(self->catalog, wanted->head.creation_version);
        if (renamed == NULL) continue;
        if (named != NULL && is_listed(self, named)) move_aside(self, named);
        apply_to(self, renamed, (mutation){MUTATION_RENAME, .to = wanted->create.index, .replaces = true});
    }
}

/* ---- Fields ---- */

/* ZNEAR_MAX_FIELDS if the field has been dropped. */
static size_t slot_with(const field_serials *serials, uint32_t serial) {
    size_t slot = 0;
    while (slot < ZNEAR_MAX_FIELDS && serials->of_slot[slot] != serial) slot++;
    return slot;
}

/* Does all but widen fields, and add plain ones. */
static bool follow_alters(const adopter *self, const entry *entry, const mutation *create,
                          const field_serials *serials) {
    const znear_config *own = &entry->info.config, *wanted = &create->config;
    znear_field fields[ZNEAR_MAX_FIELDS];
    znear_text drops[ZNEAR_MAX_FIELDS];
    znear_field_rename renames[ZNEAR_MAX_FIELDS];
    znear_alteration alteration = {fields, MIN(wanted->field_count, ZNEAR_MAX_FIELDS), drops, 0, renames};
    bool was_indexed[ZNEAR_MAX_FIELDS] = {0};
    for (size_t slot = 0; slot < alteration.field_count; slot++) fields[slot] = wanted->fields[slot];
    for (size_t i = 0; i < own->field_count; i++) {
        size_t slot = slot_with(serials, entry->field_serials.of_slot[i]);
        if (slot == ZNEAR_MAX_FIELDS) drops[alteration.drop_count++] = own->fields[i].name;
        if (slot >= alteration.field_count) continue;
        if (compare_names(own->fields[i].name, fields[slot].name) != 0)
            renames[alteration.rename_count++] = (znear_field_rename){own->fields[i].name, fields[slot].name};
        fields[slot].type = own->fields[i].type;
        was_indexed[slot] = own->fields[i].indexed;
    }
    bool differs = alteration.drop_count + alteration.rename_count > 0;
    for (size_t slot = 0; slot < alteration.field_count; slot++) differs |= fields[slot].indexed != was_indexed[slot];
    return !differs || apply(self, &(mutation){MUTATION_ALTER, create->index, .alteration = alteration});
}

static void take_serials(const adopter *self, znear_text name, const field_serials *serials) {
    entry *entry = catalog_hold(self->catalog, name);
    if (memcmp(&entry->field_serials, serials, sizeof *serials) != 0) {
        fair_lock_take(&entry->write_lock, HOLD_SHORT);
        write_begin(entry, READERS_BLOCK);
        entry->field_serials = *serials;
        write_end(entry);
        fair_lock_release(&entry->write_lock);
    }
    entry_release(entry);
}

static bool has_field(const znear_config *config, znear_field field) {
    for (size_t slot = 0; slot < config->field_count; slot++)
        if (config->fields[slot].type == field.type && compare_names(config->fields[slot].name, field.name) == 0)
            return true;
    return false;
}

/* Adds or widens one field. False only for lack of memory. */
static bool follow_field(const adopter *self, const mutation *create, size_t slot) {
    mutation one = {MUTATION_FIELDS, create->index, create->config};
    one.config.fields += slot;
    one.config.field_count = 1;
    return apply(self, &one) || self->error->code != CODE(NO_MEMORY);
}

/* A field whose ints will not widen stays as it is, until shard 0 has declared a field to keep them in. */
static bool follow_fields(const adopter *self, const entry *entry, const mutation *create) {
    const znear_config *wanted = &create->config;
    if (apply(self, &(mutation){MUTATION_FIELDS, create->index, *wanted})) return true;
    if (self->error->code == CODE(NO_MEMORY)) return false;
    for (size_t slot = 0; slot < wanted->field_count; slot++)
        if (!follow_field(self, create, slot)) return false;
    for (size_t slot = 0; slot < MIN(wanted->field_count, entry->info.config.field_count); slot++) {
        field_name_buffer name;
        znear_field exact = wide_ints_field(wanted, slot, name);
        if (!field_widens(&entry->info.config, slot, wanted) || !has_field(wanted, exact)) continue;
        if (!wide_ints_move(self->catalog, create->index, wanted->fields[slot].name, exact.name, self->time,
                            self->error) ||
            !follow_field(self, create, slot))
            return false;
    }
    return true;
}

/* ---- Indexes ---- */

/* Drops the indexes from `position` on whose names precede `name`, or all of them if that is empty. */
static void drop_unlisted(const adopter *self, size_t position, znear_text name) {
    const catalog *catalog = self->catalog;
    while (position < catalog->count &&
           (name.size == 0 || compare_names(name_text(&catalog->entries[position]->name), name) < 0))
        apply_to(self, catalog->entries[position], (mutation){MUTATION_DROP});
}

static bool adopt_one(const adopter *self, const definition *wanted) {
    const mutation *create = &wanted->create;
    const entry *found = catalog_find(self->catalog, create->index);
    bool is_same = found != NULL && found->creation_version == wanted->head.creation_version;
    field_serials serials = wanted->serials != NULL ? *wanted->serials : first_field_serials();
    if (found != NULL && !is_same) apply_to(self, found, (mutation){MUTATION_DROP});
    self->catalog->next_creation_version = wanted->head.creation_version;
    if (!(is_same ? follow_alters(self, found, create, &serials) : apply(self, create))) return false;
    take_serials(self, create->index, &serials);
    return !is_same || follow_fields(self, found, create);
}

bool adopt_listing(shard_state *shard_state, bytes listing, error *error) {
    adopter self = {shard_state->catalog, shard_state->progress.time, .error = error};
    if (!read_listing(&self, listing, &shard_state->arena)) return false;
    follow_renames(&self);
    size_t position = 0;
    for (const definition *wanted = self.listed; wanted != self.listed + self.count; wanted++) {
        drop_unlisted(&self, position, wanted->create.index);
        if (!adopt_one(&self, wanted) && error->code == CODE(NO_MEMORY)) return false;
        position += catalog_find(self.catalog, wanted->create.index) != NULL;
    }
    drop_unlisted(&self, position, (znear_text){0});
    return true;
}

#include "index/write/dirty_ids.h"

static void append(dirty_ids *self, const void *bytes, size_t size) {
    if (buffer_reserve(&self->bytes, self->size + size, 1) != ZNEAR_OK) self->cancelled = true;
    if (self->cancelled) return;
    memcpy((char *)self->bytes.data + self->size, bytes, size);
    self->size += size;
}

void dirty_ids_add(dirty_ids *self, const cell *id, bool is_text) {
    if (++self->count > self->most && !self->built) self->cancelled = true;
    if (is_text) {
        znear_text text = cell_text(id);
        append(self, &(uint64_t){text.size}, sizeof(uint64_t));
        append(self, text.bytes, text.size);
    } else {
        append(self, id, sizeof *id);
    }
}

id_key dirty_ids_next(dirty_ids *self, const schema *schema) {
    assert(dirty_ids_remain(self));
    const char *at = (const char *)self->bytes.data + self->read;
    uint64_t number;
    memcpy(&number, at, sizeof number);
    znear_text text = {at + sizeof number, schema->text_ids ? number : 0};
    self->read += sizeof number + text.size;
    return id_key_of(schema, (znear_ids){&number, &text}, 0);
}

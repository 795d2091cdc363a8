/* An event as one run of bytes with no pointers in it, so that it can be copied, kept and compared whole.
 *
 *   header | id, zone | distance, expiry, dimension, coordinates | name, value, name, value ...
 *          '-- key ---'------------------------------- row ------------------------------------'
 *
 * Everything is a multiple of eight bytes, padded with zeros. A field without a value is left out, so that one which
 * the index gains later changes no other point's row. */
#pragma once

#include "decode.h"

typedef struct event_record {
    uint32_t key_size, row_size;
    uint32_t field_count;
    uint16_t kind, cause;
    uint8_t body[];
} event_record;

static inline size_t record_size(const event_record *record) {
    return sizeof *record + record->key_size + record->row_size;
}

/* The record that follows `previous` in a buffer of them, or the first if that is NULL. NULL after the last. */
static inline event_record *record_after(const bytes *records, const event_record *previous) {
    size_t at = previous == NULL ? 0 : (size_t)((const uint8_t *)previous - records->data) + record_size(previous);
    return at < records->size ? (event_record *)(records->data + at) : NULL;
}

/* Appends a record for each event of the reply. Check out->failed. */
void records_append(bytes *out, const decoded_reply *reply);

/* The order of their keys. */
int record_compare(const void *left, const void *right);

bool record_has_same_row(const event_record *left, const event_record *right);

/* Sets the part's events, which borrow from the records and the arena. Check arena->failed. */
void records_unpack(const bytes *records, arena *arena, znear_client_part *part);

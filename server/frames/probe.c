#include "frames/probe.h"

#include "varint.h"

enum { UNIT = 128, PADDING_TAG = 2047 << 3 | 2, PADDING_HEAD_BYTES = 3 /* the tag, and a length below 128 */ };

void probe_complete(bytes *output) {
    frame first;
    frame_find(output->data, output->size, SIZE_MAX, &first);
    size_t units = (first.body_size + PADDING_HEAD_BYTES + UNIT - 1) / UNIT;
    size_t padding = units * UNIT - first.body_size;
    size_t old_head = first.size - first.body_size, head = varint_size(units);
    size_t size = head + units * UNIT, behind = output->size - first.size;
    if (bytes_room(output, padding) == NULL) return;

    uint8_t *data = output->data;
    memmove(data + size, data + first.size, behind);
    memmove(data + head, data + old_head, first.body_size);
    varint_write(data, units);
    uint8_t *filler =
        varint_write(varint_write(data + head + first.body_size, PADDING_TAG), padding - PADDING_HEAD_BYTES);
    memset(filler, 0, padding - PADDING_HEAD_BYTES);
    output->size = size + behind;
}

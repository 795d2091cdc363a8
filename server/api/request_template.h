/* A request's frame as a pattern for those that follow it.
 *
 * A frame matches if it has the same bytes everywhere but in the placeholders, which are the few values listed below.
 * So an option that this file has never heard of still keeps two requests apart. */
#pragma once

#include "base/base.h"

typedef enum placeholder_role {
    PLACEHOLDER_REQUEST_ID,
    PLACEHOLDER_COORDINATES,
    PLACEHOLDER_FLOATS,
    PLACEHOLDER_LAT,
    PLACEHOLDER_LON,
    PLACEHOLDER_ID,
    PLACEHOLDER_TEXT_ID,
    PLACEHOLDER_TTL,
    PLACEHOLDER_EXPIRY,
    PLACEHOLDER_COLUMN,    /* the value of the column with this index */
    PLACEHOLDER_PARAMETER, /* likewise */
} placeholder_role;

typedef struct placeholder {
    placeholder_role role;
    int index;
} placeholder;

/* What a frame has in a placeholder: bytes, or a varint's value in `size`. */
typedef struct binding {
    const uint8_t *bytes;
    uint64_t size;
} binding;

enum { TEMPLATE_BYTES = 1024, TEMPLATE_PLACEHOLDERS = 40, TEMPLATE_STEPS = 160, TEMPLATE_DEPTH = 8 };

/* Some bytes that must be the same, and then something that need not. */
typedef struct template_step {
    uint16_t same_at, same_size; /* in the template's own frame */
    uint16_t size;               /* of a STEP_FIXED */

    enum { STEP_OPEN, STEP_CLOSE, STEP_VARINT, STEP_FIXED, STEP_BYTES } kind;
} template_step;

typedef struct request_template {
    const uint8_t *body; /* borrowed */
    int step_count, placeholder_count;
    template_step steps[TEMPLATE_STEPS];
    placeholder placeholders[TEMPLATE_PLACEHOLDERS];
} request_template;

/* From the frame of a request that protobuf-c has taken. False if it is too large, or repeats a field that it need not.
 */
bool template_make(request_template *made, const frame *frame);

/* The place of a placeholder among the bindings, or -1 if there is none. */
int template_find(const request_template *pattern, placeholder_role role, int index);

/* Sets a binding for each placeholder, unless the frame does not match. */
bool template_match(const request_template *pattern, const frame *frame, binding *bindings);

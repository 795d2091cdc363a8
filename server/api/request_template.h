/* A request's frame as a pattern for those that follow it.
 *
 * A frame matches if it has the same bytes everywhere but in the holes, which are the few values listed below. So an
 * option that this file has never heard of still keeps two requests apart. */
#pragma once

#include "base/base.h"

typedef enum hole_role {
    HOLE_REQUEST_ID,
    HOLE_COORDINATES,
    HOLE_LAT,
    HOLE_LON,
    HOLE_ID,
    HOLE_TEXT_ID,
    HOLE_TTL,
    HOLE_EXPIRY,
    HOLE_COLUMN,    /* the value of the column with this index */
    HOLE_PARAMETER, /* likewise */
} hole_role;

typedef struct hole {
    hole_role role;
    int index;
} hole;

/* What a frame has in a hole: bytes, or a varint's value in `size`. */
typedef struct filling {
    const uint8_t *bytes;
    uint64_t size;
} filling;

enum { TEMPLATE_BYTES = 1024, TEMPLATE_HOLES = 40, TEMPLATE_STEPS = 160, TEMPLATE_DEPTH = 8 };

/* Some bytes that must be the same, and then something that need not. */
typedef struct template_step {
    uint16_t same_at, same_size; /* in the template's own frame */
    uint16_t size;               /* of a STEP_FIXED */

    enum { STEP_OPEN, STEP_CLOSE, STEP_VARINT, STEP_FIXED, STEP_BYTES } kind;
} template_step;

typedef struct request_template {
    const uint8_t *body; /* borrowed */
    int step_count, hole_count;
    template_step steps[TEMPLATE_STEPS];
    hole holes[TEMPLATE_HOLES];
} request_template;

/* From the frame of a request that protobuf-c has taken. False if it is too large, or repeats a field that it need not.
 */
bool template_make(request_template *made, const frame *frame);

/* The place of a hole among the fillings, or -1 if there is none. */
int template_find(const request_template *pattern, hole_role role, int index);

/* Sets a filling for each hole, unless the frame does not match. */
bool template_match(const request_template *pattern, const frame *frame, filling *fillings);

/* From a reply frame to what callers see. */
#pragma once

#include "frame.h"
#include "status.h"

/* A reply and its memory. Starts as {0}; release its arena. */
typedef struct decoded_reply {
    znear_client_reply reply;
    const Znear__Events *events; /* of a watch, with their rows in `reply`; else NULL */
    bool more;
    bool answered;  /* the server replied; false if the connection was lost first */
    bool not_ready; /* the error says that another node of the cluster, or a later try, may do better */
    arena arena;
} decoded_reply;

/* Returns the server's error as a status. A frame that makes no sense sets *garbled, so that no array of a reply is
 * ever shorter than its counts say. */
status reply_decode(const frame *frame, decoded_reply *held, bool *malformed);

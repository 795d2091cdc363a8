/* When the requests that wait in a connection's input arrived, since each one's timeout counts from then. */
#pragma once

#include "base/base.h"

/* The input before `end` had all come by `time`. */
typedef struct arrival {
    size_t end;
    int64_t time;
} arrival;

/* Starts as {0}, and holds arrivals in order. */
typedef bytes arrivals;

/* When the input before `end` had come. What has not been noted came at `latest`. */
static inline int64_t arrivals_find(const arrivals *self, size_t end, int64_t latest) {
    const arrival *noted = (const arrival *)self->data;
    for (size_t i = 0; i < self->size / sizeof *noted; i++)
        if (noted[i].end >= end) return noted[i].time;
    return latest;
}

/* Those within a millisecond count as one. If there is no memory for it, the input seems to have come later. */
static inline void arrivals_note(arrivals *self, arrival latest) {
    arrival *last = self->size > 0 ? (arrival *)(self->data + self->size) - 1 : NULL;
    if (last != NULL && latest.time - last->time < 1000)
        last->end = latest.end;
    else if (last == NULL || latest.end > last->end)
        bytes_append(self, &latest, sizeof latest);
}

/* So many bytes have left the front of the input. */
static inline void arrivals_drop(arrivals *self, size_t size) {
    arrival *noted = (arrival *)self->data;
    size_t kept = 0;
    for (size_t i = 0; i < self->size / sizeof *noted; i++)
        if (noted[i].end > size) noted[kept++] = (arrival){noted[i].end - size, noted[i].time};
    self->size = kept * sizeof *noted;
}

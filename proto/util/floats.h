/* Doubles that floats hold exactly, and so can travel and be kept in half the bytes. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <string.h>

static inline bool are_floats(const double *values, size_t count) {
    for (size_t i = 0; i < count; i++)
        if ((float)values[i] != values[i]) return false;
    return true;
}

/* In these two the floats need no alignment. */

static inline void floats_from_doubles(void *floats, const double *values, size_t count) {
    for (size_t i = 0; i < count; i++)
        memcpy((char *)floats + i * sizeof(float), &(float){(float)values[i]}, sizeof(float));
}

static inline void doubles_from_floats(double *values, const void *floats, size_t count) {
    for (size_t i = 0; i < count; i++) {
        float value;
        memcpy(&value, (const char *)floats + i * sizeof value, sizeof value);
        values[i] = value;
    }
}

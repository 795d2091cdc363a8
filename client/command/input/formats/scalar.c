#include "input/formats/scalar.h"

#include <math.h>

#include "base/values.h"

static uint64_t read_bits(scalar_type type, const char *bytes) {
    uint64_t wide;
    uint32_t narrow;
    const uint8_t *each = (const uint8_t *)bytes;
    switch (type.size) {
    case 8: memcpy(&wide, bytes, sizeof wide); return type.big_endian ? be64toh(wide) : le64toh(wide);
    case 4: memcpy(&narrow, bytes, sizeof narrow); return type.big_endian ? be32toh(narrow) : le32toh(narrow);
    case 2: return (uint64_t)each[!type.big_endian] << 8 | each[type.big_endian];
    default: return each[0];
    }
}

static double half_to_double(uint64_t bits) {
    int exponent = (int)(bits >> 10 & 31), fraction = (int)(bits & 1023);
    double size = exponent == 31  ? (fraction == 0 ? INFINITY : NAN)
                  : exponent == 0 ? ldexp(fraction, -24)
                                  : ldexp(fraction + 1024, exponent - 25);
    return bits >> 15 ? -size : size;
}

bool scalar_parse(scalar_type type, text word, cell *value) {
    if (type.kind != 'f' && read_int(word, &value->integer)) {
        value->kind = CELL_INT;
        return true;
    }
    if (type.kind != 'f' && read_id(word, &value->unsigned_integer)) {
        value->kind = CELL_UINT;
        return true;
    }
    value->kind = CELL_REAL;
    return read_double(word, &value->real) || read_non_finite(word, &value->real);
}

cell scalar_read(scalar_type type, const char *bytes) {
    uint64_t bits = read_bits(type, bytes);
    int unused = (64 - 8 * type.size) % 64;
    if (type.kind == 'u') return (cell){bits > INT64_MAX ? CELL_UINT : CELL_INT, .unsigned_integer = bits};
    if (type.kind == 'i') return (cell){CELL_INT, .integer = (int64_t)(bits << unused) >> unused};
    if (type.size == 2) return (cell){CELL_REAL, .real = half_to_double(bits)};
    if (type.size == 8) return (cell){CELL_REAL, .unsigned_integer = bits};
    float single;
    memcpy(&single, &(uint32_t){(uint32_t)bits}, sizeof single);
    return (cell){CELL_REAL, .real = single};
}

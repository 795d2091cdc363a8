#include "input/packed_point.h"

#include "base/column_names.h"
#include "base/values.h"

bool is_lat_lon_crs(text code) {
    /* WGS 84, then NAD83, ETRS89, GDA94 and GDA2020. */
    static const char *const codes[] = {"4326", "4979", "CRS84", "CRS84h", "4269", "CRS83", "4258", "4283", "7844"};
    for (size_t i = 0; i < COUNT_OF(codes); i++)
        if (name_is(code, codes[i])) return true;
    return false;
}

static text after(text written, size_t size) {
    return (text){written.bytes + size, written.size - size};
}

/* Takes the word off the start, in any letter case, with the spaces after it. */
static bool accept(text *written, const char *word) {
    size_t size = strlen(word);
    if (written->size < size || !name_is((text){written->bytes, size}, word)) return false;
    *written = trimmed(after(*written, size));
    return true;
}

/* Reads numbers up to the last byte, which must be `closing`. Returns how many there are, or 0 if it is not so. NumPy
 * prints them with blanks between, and others with commas; a list with commas may have no other gaps. */
static size_t read_numbers(text written, char closing, double *values, size_t room) {
    if (written.size == 0 || written.bytes[written.size - 1] != closing) return 0;
    const char *at = written.bytes, *end = at + written.size - 1;
    size_t count = 0, commas = 0;
    for (; at < end; at++) {
        const char *start = at;
        while (at < end && *at != ',' && (uint8_t)*at > ' ') at++;
        if (at > start) {
            double value;
            if (!read_double((text){start, (size_t)(at - start)}, &value)) return 0;
            if (count < room) values[count] = value;
            count++;
        }
        if (*at == ',' && ++commas != count) return 0;
    }
    return commas == 0 || (commas + 1 == count && closing == ']') ? count : 0;
}

static packed_point read_wkt(text written, double *values, size_t room) {
    packed_point point = {PACKING_WKT};
    if (accept(&written, "SRID=")) {
        const char *end = memchr(written.bytes, ';', written.size);
        if (end == NULL) return (packed_point){PACKING_NONE};
        text code = {written.bytes, (size_t)(end - written.bytes)};
        point.has_own_crs = !is_lat_lon_crs(code);
        written = trimmed(after(written, code.size + 1));
    }
    if (!accept(&written, "POINT")) return (packed_point){PACKING_NONE};
    accept(&written, "Z");
    bool has_measure = accept(&written, "M");
    point.count = accept(&written, "(") ? read_numbers(written, ')', values, room) : 0;
    point.axes = MIN(point.count - has_measure, 3);
    return point.count >= 2U + has_measure && point.count <= 4 ? point : (packed_point){PACKING_NONE};
}

packed_point read_packed_point(text written, double *values, size_t room) {
    written = trimmed(written);
    if (!accept(&written, "[")) return read_wkt(written, values, room);
    size_t count = read_numbers(written, ']', values, room);
    return (packed_point){count > 0 ? PACKING_LIST : PACKING_NONE, count, count};
}

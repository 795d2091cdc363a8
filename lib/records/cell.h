/* Cells: every id and field value as a 64-bit integer.
 *
 * Numbers are stored so that cells compare as signed integers in the order of their values; one interval test then
 * serves every numeric filter. Text has three forms:
 *
 *   short   up to 7 bytes lie in the cell itself, behind an odd length byte
 *   long    the cell has the address of an arena object, under some bits of its hash, so most comparisons never follow
 * it coded   in a field only: a small even number names an entry of the field's dictionary */
#pragma once

#include "base/cow_arena.h"
#include "base/hash.h"

typedef int64_t cell;

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "short text relies on the low byte coming first");

enum { SHORT_TEXT_BYTES = 7, ADDRESS_BITS = 48 };

/* The highest bit of a long text's cell. */
static const cell LONG_TEXT_BIT = INT64_C(1) << 62;

typedef struct long_text {
    object object;
    uint16_t size;
    char bytes[];
} long_text;

/* Reverses the magnitude of negative numbers, and so is its own inverse. */
INLINE uint64_t flip_if_negative(uint64_t bits) {
    return bits >> 63 ? bits ^ INT64_MAX : bits;
}

INLINE cell cell_of_double(double value) {
    return (cell)flip_if_negative(bits_of(value));
}

INLINE double cell_double(cell value) {
    return double_of(flip_if_negative((uint64_t)value));
}

/* The value as one of type `wanted`. Only an int ever changes its type, to a double, when its field has widened. */
INLINE cell cell_as(znear_type wanted, znear_type stored, cell value) {
    return UNLIKELY(wanted != stored) ? cell_of_double((double)value) : value;
}

/* Whether a double holds this integer exactly. */
INLINE bool fits_double(int64_t value) {
    return (double)value < 0x1p63 && (int64_t)(double)value == value;
}

INLINE bool cell_is_long(cell text) {
    return (text & (INT64_MIN | LONG_TEXT_BIT | 1)) == LONG_TEXT_BIT;
}

INLINE long_text *cell_long_text(cell text) {
    return (long_text *)(uintptr_t)(text & ((INT64_C(1) << ADDRESS_BITS) - 1)); // NOLINT(performance-no-int-to-ptr)
}

/* Of text that is not coded. Points into *text when that is short. */
INLINE znear_text cell_text(const cell *text) {
    if (cell_is_long(*text)) return (znear_text){cell_long_text(*text)->bytes, cell_long_text(*text)->size};
    return (znear_text){(const char *)text + 1, (size_t)(*text & 0xff) >> 1};
}

/* Harmless if the text is not long. */
INLINE void prefetch_text(cell text, size_t likely_size) {
    uintptr_t start = (uintptr_t)cell_long_text(text) + sizeof(object);
    prefetch_address(start);
    prefetch_address(start + sizeof(uint16_t) + likely_size - 1);
}

/* What equal texts have in common: the cell less any address. */
INLINE cell cell_text_fingerprint(cell text) {
    return cell_is_long(text) ? text & ~((INT64_C(1) << ADDRESS_BITS) - 1) : text;
}

/* Of text that is not coded. */
INLINE uint64_t cell_text_hash(cell text) {
    return cell_is_long(text) ? hash_text(cell_text(&text)) : hash_number((uint64_t)text);
}

/* An id or a field's text to look up, with the fingerprint and hash that a cell holding it would have. */
typedef struct id_key {
    znear_text text;
    cell fingerprint;
    uint64_t hash;
} id_key;

id_key text_key(znear_text text);

/* Most ids take two words. memcmp() would read on into a cache line that nobody has fetched. */
INLINE bool text_equal(znear_text a, znear_text b) {
    size_t word = sizeof(uint64_t);
    if (a.size != b.size) return false;
    if (a.size < word || a.size > 2 * word) return a.size == 0 || memcmp(a.bytes, b.bytes, a.size) == 0;
    return memcmp(a.bytes, b.bytes, word) == 0 && memcmp(a.bytes + a.size - word, b.bytes + a.size - word, word) == 0;
}

INLINE bool cell_holds_text(cell stored, const id_key *key) {
    return cell_text_fingerprint(stored) == key->fingerprint &&
           (!cell_is_long(stored) || text_equal(cell_text(&stored), key->text));
}

/* Bytewise; negative, zero or positive. */
int text_compare(znear_text a, znear_text b);

bool text_is_utf8(znear_text text);

/* The reservation of fixed objects that cell_store_text() draws on. */
INLINE size_t text_cost(znear_text text) {
    return text.size > SHORT_TEXT_BYTES ? pool_cost(sizeof(long_text) + text.size) : 0;
}

cell cell_store_text(cow_arena *arena, const id_key *key);

INLINE void cell_retire_text(cow_arena *arena, cell text) {
    if (cell_is_long(text)) cow_retire(arena, &cell_long_text(text)->object);
}

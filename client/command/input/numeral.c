#include "input/numeral.h"

static const char TYPESET_MINUS[] = "\u2212";

static size_t minus_size(text written) {
    size_t size = sizeof TYPESET_MINUS - 1;
    return written.size > size && memcmp(written.bytes, TYPESET_MINUS, size) == 0 ? size : written.bytes[0] == '-';
}

static size_t count_digits(const char *at, const char *end) {
    const char *start = at;
    while (at < end && is_digit(*at)) at++;
    return (size_t)(at - start);
}

/* The size of the thousands separator here, or 0. Spreadsheets write no-break spaces, wide and narrow. */
static size_t separator_size(const char *at, const char *end, char decimal) {
    const char *const separators[] = {decimal == '.' ? "," : ".", " ", "'", "\u00a0", "\u202f"};
    for (size_t i = 0; i < COUNT_OF(separators); i++) {
        size_t size = strlen(separators[i]);
        if ((size_t)(end - at) > size && memcmp(at, separators[i], size) == 0) return size;
    }
    return 0;
}

/* Where the first group ends, if the number starts as one with thousands does; else NULL. */
static const char *first_group_end(text written) {
    const char *end = written.bytes + written.size, *start = written.bytes + minus_size(written);
    size_t digits = count_digits(start, end);
    return digits >= 1 && digits <= 3 && *start != '0' ? start + digits : NULL;
}

text plain_numeral(text written, char decimal, char room[NUMERAL_ROOM]) {
    if (written.size == 0 || written.size >= NUMERAL_ROOM) return written;
    size_t minus = minus_size(written);
    if (decimal == 0 && minus <= 1 && memchr(written.bytes, ',', written.size) == NULL) return written;
    const char *at = written.bytes + minus, *end = written.bytes + written.size;
    const char *grouped = decimal != 0 ? first_group_end(written) : NULL;
    char *out = room;
    if (minus > 0) *out++ = '-';
    if (grouped != NULL) {
        out = mempcpy(out, at, (size_t)(grouped - at));
        at = grouped;
        for (size_t size; (size = separator_size(at, end, decimal)) > 0 && count_digits(at + size, end) == 3;
             at += size + 3)
            out = mempcpy(out, at + size, 3);
    }
    /* With a decimal comma, points become commas, so that a number with the wrong mark fails to parse. */
    for (; at < end; at++) *out++ = *at == ',' && decimal != '.' ? '.' : *at == '.' && decimal == ',' ? ',' : *at;
    return (text){room, (size_t)(out - room)};
}

decimal_mark mark_of(text written) {
    const char *comma = memchr(written.bytes, ',', written.size), *end = written.bytes + written.size;
    const char *found = comma != NULL ? comma : memchr(written.bytes, '.', written.size);
    if (found == NULL) return MARK_NONE;
    bool ambiguous = end - found == 4 && count_digits(found + 1, end) == 3 && first_group_end(written) == found;
    if (comma != NULL) return ambiguous ? MARK_AMBIGUOUS_COMMA : MARK_COMMA;
    return ambiguous ? MARK_AMBIGUOUS_POINT : MARK_POINT;
}

void sample_cell_keep(sample_cell *sample, size_t place, text text) {
    if (sample->seen) return;
    *sample = (struct sample_cell){true, place};
    snprintf(sample->text, sizeof sample->text, "%.*s", (int)MIN(text.size, sizeof sample->text - 1), text.bytes);
}

void marks_merge(decimal_marks *all, const decimal_marks *more) {
    for (decimal_mark each = 0; each < MARK_COUNT; each++)
        if (!all->first[each].seen) all->first[each] = more->first[each];
}

const sample_cell *marks_find_ambiguous(const decimal_marks *column, const decimal_marks *file, bool semicolons) {
    const sample_cell *own = column->first;
    bool commas_are_decimal = own[MARK_COMMA].seen
                                  ? !marks_have_point(column)
                                  : !marks_have_point(file) && (file->first[MARK_COMMA].seen || semicolons);
    bool points_are_decimal = own[MARK_POINT].seen || !marks_have_comma(file);
    if (own[MARK_AMBIGUOUS_POINT].seen && !points_are_decimal) return &own[MARK_AMBIGUOUS_POINT];
    return own[MARK_AMBIGUOUS_COMMA].seen && !commas_are_decimal ? &own[MARK_AMBIGUOUS_COMMA] : NULL;
}

const char *decimal_hint(text written, char decimal) {
    char room[NUMERAL_ROOM];
    bool with_point = decimal != '.' && read_double(plain_numeral(written, '.', room), &(double){0});
    bool with_comma = decimal != ',' && read_double(plain_numeral(written, ',', room), &(double){0});
    return with_point && with_comma ? "; --decimal point or --decimal comma says how numbers are written"
           : with_point             ? "; it is a number with --decimal point"
           : with_comma             ? "; it is a number with --decimal comma"
                                    : "";
}

bool is_null_mark(text written) {
    static const char *const marks[] = {"NA", "NaN", "nan", "NAN", "-nan", "NULL", "null", "\\N", "#N/A", "<NA>"};
    if (written.size < 2 || written.size > 4) return false;
    for (size_t i = 0; i < COUNT_OF(marks); i++)
        if (text_equals(written, znear_client_text_of(marks[i]))) return true;
    return false;
}

/* Programs write exponents with a sign, and only for numbers that they write in no other way. */
void numeral_forms_add(numeral_forms *forms, text plain) {
    const char *end = plain.bytes + plain.size, *fraction = end;
    while (fraction > plain.bytes && is_digit(fraction[-1])) fraction--;
    char before = fraction > plain.bytes ? fraction[-1] : '-';
    forms->differ |= before == 'e' || before == 'E';
    if (before == '-' || before == '+') {
        if (fraction > plain.bytes + 1) return;
        fraction = end;
    }
    const char *last = end;
    while (last > fraction && last[-1] == '0') last--;
    uint8_t *seen = &forms->zeros[MIN((size_t)(last - fraction), COUNT_OF(forms->zeros) - 1)];
    uint8_t zeros = (uint8_t)MIN(end - last + 1, UINT8_MAX);
    forms->differ |= *seen != 0 && *seen != zeros;
    *seen = zeros;
}

bool read_id_with_point(text written, uint64_t *id) {
    if (written.size < 3 || written.size > 17) return false;
    const char *mark = written.bytes + written.size - 2;
    return mark[0] == '.' && mark[1] == '0' && read_id((text){written.bytes, written.size - 2}, id);
}

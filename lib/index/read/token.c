#include "index/read/token.h"

enum { WORD = 8, MAX_PAYLOAD = WORD + ZNEAR_MAX_ID_BYTES + WORD };

_Static_assert(1 + 2 * MAX_PAYLOAD == ZNEAR_MAX_TOKEN_BYTES, "two digits a byte, after the version");

static const char VERSION = '1';
static const char DIGITS[] = "0123456789abcdef";

static void mix(uint64_t *hash, const void *bytes, size_t size) {
    *hash = XXH3_64bits_withSeed(bytes, size, *hash);
}

static void mix_word(uint64_t *hash, uint64_t word) {
    mix(hash, &word, sizeof word);
}

/* 0 if the list lacks its array, as one that the expression does not use may. */
static uint64_t member_hash(const znear_list *list, size_t i) {
    if (list->type == ZNEAR_INT && list->ints != NULL) return XXH3_64bits(&list->ints[i], WORD);
    if (list->type == ZNEAR_UINT && list->uints != NULL) return XXH3_64bits(&list->uints[i], WORD);
    if (list->type == ZNEAR_DOUBLE && list->doubles != NULL) return XXH3_64bits(&list->doubles[i], WORD);
    if (list->type == ZNEAR_TEXT && list->texts != NULL) return XXH3_64bits(list->texts[i].bytes, list->texts[i].size);
    return 0;
}

/* A sum ignores the members' order, which differs from process to process when they come from a hash set. */
static void mix_list(uint64_t *hash, const znear_list *list) {
    uint64_t sum = 0;
    for (size_t i = 0; i < list->count; i++) sum += member_hash(list, i);
    mix_word(hash, list->count > 0 ? list->type : ZNEAR_NULL);
    mix_word(hash, sum);
}

static void mix_filter(uint64_t *hash, const znear_filter *where) {
    mix(hash, where->expression.bytes, where->expression.size);
    for (size_t i = 0; i < where->parameter_count; i++) {
        const znear_value *value = &where->parameters[i];
        mix_word(hash, value->type);
        if (value->type == ZNEAR_INT) mix_word(hash, (uint64_t)value->integer);
        if (value->type == ZNEAR_DOUBLE) mix_word(hash, bits_of(value->real));
        if (value->type == ZNEAR_TEXT) mix(hash, value->text.bytes, value->text.size);
        if (value->type == ZNEAR_UINT) mix_word(hash, value->unsigned_integer);
        if (value->type == ZNEAR_LIST && value->list != NULL) mix_list(hash, value->list);
    }
}

typedef struct array_mixer {
    uint64_t *hash;
    size_t dimension;
} array_mixer;

static const double *mix_array(void *context, const double *array, size_t count, bool are_points) {
    const array_mixer *self = context;
    if (array != NULL) mix(self->hash, array, count * (are_points ? self->dimension : 1) * sizeof *array);
    return array;
}

static void mix_region(uint64_t *hash, const space *space, znear_regions region) {
    mix_word(hash, 2 * region.shape + region.outside);
    znear_regions_map(&region, mix_array, &(array_mixer){hash, (size_t)space->width});
}

/* Covers all that decides the order of answers. The page size and the selection may change between pages. */
static uint64_t checksum(const znear_view *view, const znear_query *query, const double *point, const uint8_t *payload,
                         size_t size) {
    const space *space = view_space(view);
    uint64_t hash = 0;
    mix(&hash, payload, size);
    mix(&hash, query->scope.bytes, query->scope.size);
    mix_word(&hash, 2 * space->metric + view_schema(view)->text_ids);
    mix_word(&hash, bits_of(space->p));
    for (int axis = 0; axis < space->width; axis++) mix_word(&hash, bits_of(point[axis] + 0.0));
    double no_cap = space->metric == ZNEAR_DOT ? INFINITY : -1; /* Under dot, -1 is a cap like any other. */
    mix_word(&hash, bits_of(query->capped ? query->within : no_cap));
    mix_filter(&hash, &query->where);
    if (regions_confine(&query->region)) mix_region(&hash, space, query->region);
    if (query->except.numbers != NULL) mix_word(&hash, *query->except.numbers);
    if (query->except.texts != NULL) mix(&hash, query->except.texts->bytes, query->except.texts->size);
    return hash;
}

size_t token_format(const znear_view *view, const znear_query *query, const double *point, double distance,
                    znear_text id_bytes, char text[ZNEAR_MAX_TOKEN_BYTES]) {
    uint8_t payload[MAX_PAYLOAD];
    memcpy(payload, &distance, WORD);
    memcpy(payload + WORD, id_bytes.bytes, id_bytes.size);
    size_t size = WORD + id_bytes.size;
    uint64_t sum = checksum(view, query, point, payload, size);
    memcpy(payload + size, &sum, WORD);
    size += WORD;

    text[0] = VERSION;
    for (size_t i = 0; i < size; i++) {
        text[1 + 2 * i] = DIGITS[payload[i] >> 4];
        text[2 + 2 * i] = DIGITS[payload[i] & 15];
    }
    return 1 + 2 * size;
}

znear_status token_write(const znear_view *view, const znear_query *query, const double *point, double distance,
                         cell id, buffer *memory, znear_text *token) {
    znear_text id_bytes = view_schema(view)->text_ids ? cell_text(&id) : (znear_text){(const char *)&id, WORD};
    TRY(buffer_reserve(memory, ZNEAR_MAX_TOKEN_BYTES, 1));
    *token = (znear_text){memory->data, token_format(view, query, point, distance, id_bytes, memory->data)};
    return ZNEAR_OK;
}

/* Returns the payload's size, or 0 if this is no token. */
static size_t decode(znear_text token, uint8_t *payload) {
    size_t size = token.size / 2;
    if (token.size % 2 == 0 || size <= 2 * (size_t)WORD || size > MAX_PAYLOAD || token.bytes[0] != VERSION) return 0;
    for (size_t i = 0; i < size; i++) {
        const char *high = strchr(DIGITS, token.bytes[1 + 2 * i]), *low = strchr(DIGITS, token.bytes[2 + 2 * i]);
        if (high == NULL || low == NULL || *high == '\0' || *low == '\0') return 0;
        payload[i] = (uint8_t)((high - DIGITS) << 4 | (low - DIGITS));
    }
    return size;
}

znear_status token_read(const znear_view *view, const znear_query *query, const double *point, knn_limits *limits,
                        char id_bytes[ZNEAR_MAX_ID_BYTES]) {
    uint8_t payload[MAX_PAYLOAD] = {0};
    size_t size = decode(query->after, payload);
    uint64_t sum = size == 0 ? 0 : checksum(view, query, point, payload, size - WORD);
    if (size == 0 || memcmp(payload + size - WORD, &sum, WORD) != 0)
        return FAIL(ZNEAR_EINVAL, "the `after` token is damaged, or comes from a query with another index, point, "
                                  "region, filter or distance cap");
    size_t id_size = size - 2 * (size_t)WORD;
    limits->resumes = true;
    memcpy(&limits->last_distance, payload, WORD);
    memcpy(&limits->last_id.fingerprint, payload + WORD, WORD);
    limits->last_id.text = (znear_text){memcpy(id_bytes, payload + WORD, id_size), id_size};
    return ZNEAR_OK;
}

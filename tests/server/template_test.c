/* A frame that matches a template is never unpacked, so protobuf-c is the oracle for what it would have said. */
#include "api/request_batch.h"
#include "support/testing.h"
#include "varint.h"

/* ---- Writing requests, also in ways that no encoder would ---- */

/* Requests written from equal states of `shape` differ only in what a batch may vary. */
typedef struct author {
    randomness shape;
    randomness *values;
    bool odd; /* it may repeat fields, pad varints and leave lists empty or unpacked */
} author;

typedef void part(author *self, bytes *out);

enum { VARINT = 0, WORD = 1, SIZED = 2 };

static bool oddly(author *self) {
    return one_in(&self->shape, 25) && self->odd;
}

static void put_varint(author *self, bytes *out, uint64_t value) {
    uint8_t buffer[2 * MAX_VARINT_BYTES], *end = varint_write(buffer, value);
    for (size_t padding = self->odd && one_in(self->values, 80) ? random_below(self->values, 10) : 0; padding-- > 0;) {
        end[-1] |= 0x80;
        *end++ = 0;
    }
    bytes_append(out, buffer, (size_t)(end - buffer));
}

static void put_number(author *self, bytes *out, unsigned field, uint64_t value) {
    put_varint(self, out, field << 3 | VARINT);
    put_varint(self, out, value);
}

static void put_sized(author *self, bytes *out, unsigned field, const void *data, size_t size) {
    put_varint(self, out, field << 3 | SIZED);
    put_varint(self, out, size);
    bytes_append(out, data, size);
}

static void put_any_number(author *self, bytes *out, unsigned field) {
    do {
        uint64_t bits = random_bits(self->values);
        put_number(self, out, field, bits >> random_below(self->values, 64));
    } while (oddly(self));
}

static void put_any_word(author *self, bytes *out, unsigned field) {
    put_varint(self, out, field << 3 | WORD);
    bytes_append(out, &(uint64_t){random_bits(self->values)}, 8);
}

static void put_any_words(author *self, bytes *out, unsigned field, size_t count) {
    uint64_t words[3];
    if (oddly(self)) put_sized(self, out, field, NULL, 0);
    if (oddly(self)) {
        while (count-- > 0) put_any_word(self, out, field);
        return;
    }
    for (size_t i = 0; i < count; i++) words[i] = random_bits(self->values);
    put_sized(self, out, field, words, count * sizeof *words);
}

/* Some are so long that the lengths around them take a second byte. */
static void put_any_text(author *self, bytes *out, unsigned field) {
    do {
        uint8_t text[140];
        size_t size = random_below(self->values, one_in(self->values, 6) ? sizeof text : 6);
        for (size_t i = 0; i < size; i++) text[i] = (uint8_t)random_bits(self->values);
        put_sized(self, out, field, text, size);
    } while (oddly(self));
}

static void put_message(author *self, bytes *out, unsigned field, part *put_body) {
    do {
        bytes body = {0};
        put_body(self, &body);
        put_sized(self, out, field, body.data, body.size);
        bytes_release(&body);
    } while (oddly(self));
}

/* The numbers of the fields below are those of znear.proto. */

static void put_point(author *self, bytes *out) {
    size_t dimension = random_below(&self->shape, 4);
    bool floats = one_in(&self->shape, 3);
    if (dimension > 0 && !floats) put_any_words(self, out, 1, dimension);
    if (dimension > 0 && floats)
        put_sized(self, out, 5, (uint64_t[]){random_bits(self->values), random_bits(self->values)},
                  dimension * sizeof(float));
    if (dimension > 0 && one_in(&self->shape, 2)) put_number(self, out, 2, dimension);
    if (dimension == 0) put_any_words(self, out, 3, 1);
    if (dimension == 0) put_any_words(self, out, 4, 1);
}

static void put_list(author *self, bytes *out) {
    put_sized(self, out, 1, &(uint64_t){random_bits(&self->shape)}, 8);
}

static void put_value(author *self, bytes *out) {
    do {
        unsigned field = (unsigned)random_below(&self->shape, 6);
        if (field == 1 || field == 2 || field == 4) put_any_word(self, out, field);
        if (field == 3) put_any_text(self, out, field);
        if (field == 5) put_message(self, out, field, put_list);
    } while (oddly(self));
}

static void put_filter(author *self, bytes *out) {
    put_sized(self, out, 1, "seats > $1", 10);
    for (size_t left = random_below(&self->shape, 4); left > 0; left--) put_message(self, out, 2, put_value);
}

static void put_column(author *self, bytes *out) {
    put_sized(self, out, 1, "seats", 1 + random_below(&self->shape, 5));
    do {
        unsigned field = 1 + (unsigned)random_below(&self->shape, 4);
        if (field == 2 || field == 3) put_any_words(self, out, field, 1);
        if (field == 4) put_any_text(self, out, field);
    } while (oddly(self));
    if (one_in(&self->shape, 4)) put_sized(self, out, 5, "\1", 1);
}

static void put_change(author *self, bytes *out) {
    put_number(self, out, 1, random_below(&self->shape, 3));
    if (one_in(&self->shape, 2))
        put_any_words(self, out, 2, 1);
    else
        put_any_text(self, out, 3);
    if (!one_in(&self->shape, 4)) put_message(self, out, 4, put_point);
    for (size_t left = random_below(&self->shape, 4); left > 0; left--) put_message(self, out, 5, put_column);
    if (one_in(&self->shape, 2)) put_any_number(self, out, 6);
    if (one_in(&self->shape, 3)) put_any_words(self, out, 7, 1);
    if (one_in(&self->shape, 2)) put_message(self, out, 9, put_filter);
    if (one_in(&self->shape, 4)) put_sized(self, out, 10, "seats", 5);
}

static void put_write(author *self, bytes *out) {
    put_message(self, out, 1, put_change);
}

static void put_select(author *self, bytes *out) {
    put_number(self, out, 1, random_below(&self->shape, 2));
    put_sized(self, out, 3, "seats", 5);
}

static void put_nearest(author *self, bytes *out) {
    put_message(self, out, 1, put_point);
    put_number(self, out, 2, random_below(&self->shape, 64));
    if (!one_in(&self->shape, 4)) put_message(self, out, 5, put_filter);
    if (one_in(&self->shape, 2)) put_message(self, out, 6, put_select);
}

static bytes write_request(uint64_t shape, randomness *values, bool odd) {
    author self = {{shape}, values, odd};
    bytes body = {0};
    if (!one_in(&self.shape, 8)) put_any_number(&self, &body, 1);
    put_sized(&self, &body, 2, "vans", 4);
    do {
        bool writes = !one_in(&self.shape, 3);
        put_message(&self, &body, writes ? 5 : 4, writes ? put_write : put_nearest);
    } while (oddly(&self));
    if (oddly(&self)) put_any_number(&self, &body, 1);
    return body;
}

static void mutate(bytes *body, randomness *random) {
    if (body->size == 0) return;
    size_t at = random_below(random, body->size);
    switch (random_below(random, 6)) {
    case 0: body->data[at] ^= (uint8_t)(1 << random_below(random, 8)); break;
    case 1: body->data[at] += one_in(random, 2) ? 1 : -1; break;
    case 2: body->data[at] = (uint8_t)random_bits(random); break;
    case 3: memmove(body->data + at, body->data + at + 1, --body->size - at); break;
    case 4: bytes_append(body, (uint8_t[]){3 << 3 | VARINT, 1}, 2); break;
    default: body->size = at;
    }
}

/* ---- The oracle ---- */

static void fill_words(void *words, size_t count, binding given) {
    assert_int_equal(given.size, count * sizeof(uint64_t));
    if (count > 0) memcpy(words, given.bytes, given.size);
}

static void fill_column(Znear__Column *column, binding given) {
    if (column->n_texts > 0)
        column->texts[0] = binary_of(given.bytes, given.size);
    else if (column->n_ints > 0)
        fill_words(column->ints, column->n_ints, given);
    else
        fill_words(column->doubles, column->n_doubles, given);
}

static void fill_value(Znear__Value *value, binding given) {
    if (value->value_case == ZNEAR__VALUE__VALUE_TEXT)
        value->text = binary_of(given.bytes, given.size);
    else
        fill_words(&value->integer, 1, given);
}

static void fill_change(Znear__Change *change, placeholder placeholder, binding given) {
    if (placeholder.role == PLACEHOLDER_ID) fill_words(change->ids, change->n_ids, given);
    if (placeholder.role == PLACEHOLDER_TEXT_ID) change->text_ids[0] = binary_of(given.bytes, given.size);
    if (placeholder.role == PLACEHOLDER_TTL) change->ttl_ms = given.size;
    if (placeholder.role == PLACEHOLDER_EXPIRY) fill_words(change->expires_at, change->n_expires_at, given);
    if (placeholder.role == PLACEHOLDER_COLUMN) fill_column(change->columns[placeholder.index], given);
}

static void fill(Znear__Request *request, placeholder placeholder, binding given) {
    bool writes = request->op_case == ZNEAR__REQUEST__OP_WRITE;
    Znear__Points *points = writes ? request->write->changes[0]->points : request->nearest->points;
    Znear__Filter *where = writes ? request->write->changes[0]->where : request->nearest->where;
    switch (placeholder.role) {
    case PLACEHOLDER_REQUEST_ID: request->id = given.size; break;
    case PLACEHOLDER_COORDINATES: fill_words(points->coordinates, points->n_coordinates, given); break;
    case PLACEHOLDER_FLOATS:
        assert_int_equal(given.size, points->n_floats * sizeof(float));
        memcpy(points->floats, given.bytes, given.size);
        break;
    case PLACEHOLDER_LAT: fill_words(points->lat, points->n_lat, given); break;
    case PLACEHOLDER_LON: fill_words(points->lon, points->n_lon, given); break;
    case PLACEHOLDER_PARAMETER: fill_value(where->parameters[placeholder.index], given); break;
    default: assert_true(writes); fill_change(request->write->changes[0], placeholder, given);
    }
}

static void *allocate(void *arena, size_t size) {
    return arena_allocate(arena, size);
}

static void forget(void *arena, void *pointer) {
    (void)arena;
    (void)pointer;
}

static Znear__Request *unpack(const frame *frame, arena *arena) {
    return znear__request__unpack(&(ProtobufCAllocator){allocate, forget, arena}, frame->body_size, frame->body);
}

static znear_text pack(const Znear__Request *request, arena *arena) {
    uint8_t *packed = arena_allocate(arena, znear__request__get_packed_size(request) + 1);
    return (znear_text){(const char *)packed, znear__request__pack(request, packed)};
}

/* Returns whether the second joins the first in a batch. If so, it must be the first with the placeholders filled anew.
 */
static bool check_pair(const bytes *first_body, const bytes *second_body, arena *arena) {
    bytes both = {0};
    for (int i = 0; i < 2; i++) {
        const bytes *body = i == 0 ? first_body : second_body;
        put_varint(&(author){0}, &both, body->size);
        bytes_append(&both, body->data, body->size);
    }
    arena_reset(arena, SIZE_MAX);
    size_t size = both.size;
    const uint8_t *input = arena_copy(arena, both.data, size); /* With no slack, so that ASan sees an overrun. */
    bytes_release(&both);

    frame frames[2];
    request_batch batch;
    assert_int_equal(frame_find(input, size, size, &frames[0]), FRAME_WHOLE);
    assert_int_equal(frame_find(input + frames[0].size, size - frames[0].size, size, &frames[1]), FRAME_WHOLE);
    Znear__Request *leader = unpack(&frames[0], arena);
    if (leader == NULL ||
        (leader->op_case != ZNEAR__REQUEST__OP_NEAREST && leader->op_case != ZNEAR__REQUEST__OP_WRITE))
        return false;
    if (!batch_form(&batch, leader, &frames[0], frames[1].size, batch_limit(leader, false), arena)) return false;
    assert_int_equal(batch.count, 2);
    assert_int_equal(batch.bytes_behind, frames[1].size);

    const binding *next = batch.bindings;
    for (int i = 0; i < 2; i++) {
        const Znear__Request *wanted = unpack(&frames[i], arena);
        expect(wanted != NULL, "protobuf-c refuses a frame that matches");
        for (int place = 0; place < batch.pattern.placeholder_count; place++)
            fill(leader, batch.pattern.placeholders[place], *next++);
        expect(compare_names(pack(leader, arena), pack(wanted, arena)) == 0, "protobuf-c reads frame %d otherwise", i);
    }
    return true;
}

/* ---- Tests ---- */

/* Returns the share of the pairs that formed a batch. */
static double check_pairs(size_t trials, bool odd, bool mutated) {
    arena arena = {0};
    size_t seed = setting("ZNEAR_SEED", 1), formed = 0;
    randomness random = {seed};
    for (size_t trial = 0; trial < trials; trial++) {
        set_context("seed %zu, trial %zu", seed, trial);
        uint64_t shape = random_bits(&random);
        bytes first = write_request(shape, &random, odd), second = write_request(shape, &random, odd);
        if (mutated && one_in(&random, 4)) {
            mutate(&first, &random);
            second.size = 0;
            bytes_append(&second, first.data, first.size);
        }
        for (size_t left = mutated ? 1 + random_below(&random, 2) : 0; left > 0; left--) mutate(&second, &random);
        bool fits = first.size <= TEMPLATE_BYTES && second.size <= TEMPLATE_BYTES;
        bool joined = check_pair(&first, &second, &arena);
        expect(joined || odd || mutated || !fits, "requests of one shape do not form a batch");
        formed += joined;
        bytes_release(&first);
        bytes_release(&second);
    }
    arena_release(&arena);
    return (double)formed / (double)trials;
}

static void requests_of_one_shape_match_whatever_their_values(void **state) {
    (void)state;
    assert_true(check_pairs(10000, false, false) > 0.99);
}

static void oddly_encoded_frames_match_only_as_protobuf_reads_them(void **state) {
    (void)state;
    assert_near(check_pairs(50000, true, false), 0.5, 0.45);
}

static void mutated_frames_match_only_as_protobuf_reads_them(void **state) {
    (void)state;
    assert_near(check_pairs(100000, false, true), 0.5, 0.45);
    assert_near(check_pairs(50000, true, true), 0.5, 0.48);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(requests_of_one_shape_match_whatever_their_values),
        cmocka_unit_test(oddly_encoded_frames_match_only_as_protobuf_reads_them),
        cmocka_unit_test(mutated_frames_match_only_as_protobuf_reads_them),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

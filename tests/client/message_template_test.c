/* Frames come out as protobuf-c alone would make and read them, whatever came before; and in a run of like messages
 * it is the template, and not protobuf-c, that converts them. */
#include <sys/param.h>

#include "frame.h"
#include "support/testing.h"

/* The linker sends calls of protobuf-c through these wrappers. A conversion that makes none was the template's. */
static size_t protobuf_calls, template_packs, template_unpacks;

/* NOLINTBEGIN(bugprone-reserved-identifier): the linker chooses these names. */
__typeof__(protobuf_c_message_pack) __real_protobuf_c_message_pack, __wrap_protobuf_c_message_pack;
__typeof__(protobuf_c_message_unpack) __real_protobuf_c_message_unpack, __wrap_protobuf_c_message_unpack;

size_t __wrap_protobuf_c_message_pack(const ProtobufCMessage *message, uint8_t *out) {
    protobuf_calls++;
    return __real_protobuf_c_message_pack(message, out);
}

ProtobufCMessage *__wrap_protobuf_c_message_unpack(const ProtobufCMessageDescriptor *type,
                                                   ProtobufCAllocator *allocator, size_t size, const uint8_t *data) {
    protobuf_calls++;
    return __real_protobuf_c_message_unpack(type, allocator, size, data);
}

/* NOLINTEND(bugprone-reserved-identifier) */

/* Two sources of chance, so that a run of messages can share a shape and differ in its contents. */
typedef struct generator {
    randomness shape, contents;
    size_t choices_until_change; /* Counts down; the choice of shape made at 0 differs from the run's. */
    arena arena;
} generator;

static size_t choose(generator *self, size_t bound) {
    return (random_below(&self->shape, bound) + (self->choices_until_change-- == 0)) % bound;
}

/* A template compares the addresses of empty texts and lists, so those must not depend on the allocator. */
static void *allocate(generator *self, size_t size) {
    static uint64_t empty;
    return size == 0 ? &empty : arena_allocate(&self->arena, size);
}

static void *random_bytes(generator *self, size_t size) {
    uint8_t *made = allocate(self, size);
    for (size_t i = 0; i < size; i++) made[i] = (uint8_t)random_bits(&self->contents);
    return made;
}

static ProtobufCMessage *make_message(generator *self, const ProtobufCMessageDescriptor *type);

static size_t make_value(generator *self, const ProtobufCFieldDescriptor *field, void *member) {
    size_t small = choose(self, 3);
    switch (field->type) {
    case PROTOBUF_C_TYPE_MESSAGE: *(void **)member = make_message(self, field->descriptor); return 8;
    case PROTOBUF_C_TYPE_BYTES: *(ProtobufCBinaryData *)member = binary_of(random_bytes(self, small), small); return 16;
    case PROTOBUF_C_TYPE_BOOL: *(protobuf_c_boolean *)member = small > 0; return 4;
    case PROTOBUF_C_TYPE_ENUM:
    case PROTOBUF_C_TYPE_UINT32: *(uint32_t *)member = (uint32_t)small; return 4;
    default:
        *(uint64_t *)member = field->label == PROTOBUF_C_LABEL_REPEATED ? random_bits(&self->contents) : small;
        return 8;
    }
}

static ProtobufCMessage *make_message(generator *self, const ProtobufCMessageDescriptor *type) {
    char *message = arena_allocate(&self->arena, type->sizeof_message);
    protobuf_c_message_init(type, message);
    size_t alternatives = 0;
    for (unsigned which = 0; which < type->n_fields; which++) {
        const ProtobufCFieldDescriptor *field = &type->fields[which];
        void *member = message + field->offset, *quantifier = message + field->quantifier_offset;
        if (choose(self, 3) != 0) continue;
        if (field->flags & PROTOBUF_C_FIELD_FLAG_ONEOF) {
            /* Each member is as likely to stay as any other, or the newest requests would be nearly all that is tried.
             */
            alternatives = *(uint32_t *)quantifier == 0 ? 1 : alternatives + 1;
            if (choose(self, alternatives) != 0) continue;
            *(uint32_t *)quantifier = field->id;
        }
        if (field->label != PROTOBUF_C_LABEL_REPEATED) {
            make_value(self, field, member);
            continue;
        }
        size_t count = *(size_t *)quantifier = choose(self, 4);
        char *item = *(void **)member = allocate(self, 16 * count);
        for (size_t i = 0; i < count; i++) item += make_value(self, field, item);
    }
    return (ProtobufCMessage *)message;
}

static bytes packed(const ProtobufCMessage *message) {
    bytes out = {0};
    out.size = protobuf_c_message_pack(message, bytes_room(&out, protobuf_c_message_get_packed_size(message) + 1));
    return out;
}

static void expect_same(bytes a, const uint8_t *b, size_t size) {
    expect(a.size == size && memcmp(a.data, b, size) == 0, "the bytes differ");
    bytes_release(&a);
}

static frame expect_written_alike(const ProtobufCMessage *message, bytes *out) {
    frame frame;
    size_t calls_before = protobuf_calls;
    out->size = 0;
    assert_true(frame_append(out, message));
    template_packs += protobuf_calls == calls_before;
    assert_int_equal(frame_find(out->data, out->size, MAX_FRAME_BYTES, &frame), FRAME_WHOLE);
    assert_int_equal(frame.size, out->size);
    expect_same(packed(message), frame.body, frame.body_size);
    return frame;
}

static void expect_read_alike(const frame *frame, const ProtobufCMessageDescriptor *type, arena *arena) {
    size_t calls_before = protobuf_calls;
    ProtobufCMessage *ours = frame_unpack(frame, type, arena);
    template_unpacks += protobuf_calls == calls_before;
    ProtobufCMessage *theirs = protobuf_c_message_unpack(type, NULL, frame->body_size, frame->body);
    expect((ours == NULL) == (theirs == NULL), "only one of the two reads it");
    if (theirs == NULL) return;
    bytes wanted = packed(theirs);
    expect_same(packed(ours), wanted.data, wanted.size);
    bytes_release(&wanted);
    protobuf_c_message_free_unpacked(theirs, NULL);
}

static void runs_of_like_messages_are_converted_as_lone_ones_are(void **state) {
    (void)state;
    randomness random = {setting("ZNEAR_SEED", 1)};
    generator generator = {.contents = random};
    arena unpacked = {0};
    bytes out = {0};
    template_packs = 0;
    template_unpacks = 0;
    for (int run = 0; run < 4000; run++) {
        const ProtobufCMessageDescriptor *type = run % 3 == 0 ? &znear__reply__descriptor : &znear__request__descriptor;
        randomness shape = {random_bits(&random)};
        size_t damage_at = one_in(&random, 2) ? random_bits(&random) : 0;
        uint8_t damage = (uint8_t)(1 << random_below(&random, 8));
        for (int turn = 0; turn < 12; turn++) {
            set_context("run %d, turn %d", run, turn);
            generator.shape = shape;
            generator.choices_until_change = turn > 3 && turn % 2 == 0 ? random_below(&random, 100) : SIZE_MAX;
            arena_reset(&generator.arena, SIZE_MAX);
            ProtobufCMessage *message = make_message(&generator, type);
            ((Znear__Request *)message)->id = random_bits(&random) >> random_below(&random, 64);
            frame frame = expect_written_alike(message, &out);
            /* The same damage throughout a run makes templates from fields that repeat, or are out of order. */
            if (damage_at != 0 && frame.body_size > 0)
                out.data[out.size - 1 - damage_at % MIN(frame.body_size, 40)] ^= damage;
            expect_read_alike(&frame, type, &unpacked);
        }
    }
    print_message("Of 48000 messages, templates packed %zu and unpacked %zu.\n", template_packs, template_unpacks);
    assert_true(template_packs > 12000);
    assert_true(template_unpacks > 12000);
    arena_release(&generator.arena);
    arena_release(&unpacked);
    bytes_release(&out);
}

static void a_run_of_queries_is_converted_without_protobuf_c(void **state) {
    (void)state;

    enum { WARM_UP = 64, /* A template is rebuilt at least once in this many misses. */ MEASURED = 200 };

    arena unpacked = {0};
    bytes out = {0};
    for (int turn = 0; turn < WARM_UP + MEASURED; turn++) {
        if (turn == WARM_UP) {
            template_packs = 0;
            template_unpacks = 0;
        }
        double coordinates[] = {turn, 0.5 * turn, -turn};
        Znear__Points points = ZNEAR__POINTS__INIT;
        points.n_coordinates = COUNT_OF(coordinates);
        points.coordinates = coordinates;
        Znear__Nearest nearest = ZNEAR__NEAREST__INIT;
        nearest.points = &points;
        nearest.k = 5;
        Znear__Request request = ZNEAR__REQUEST__INIT;
        request.id = 1 + (uint64_t)turn;
        request.index = binary_of_string(turn % 2 == 0 ? "cars" : "vans");
        request.op_case = ZNEAR__REQUEST__OP_NEAREST;
        request.nearest = &nearest;
        frame frame = expect_written_alike(&request.base, &out);
        expect_read_alike(&frame, &znear__request__descriptor, &unpacked);
    }
    assert_int_equal(template_packs, MEASURED);
    assert_int_equal(template_unpacks, MEASURED);
    arena_release(&unpacked);
    bytes_release(&out);
}

static void a_later_protocol_is_noticed_however_often_it_comes(void **state) {
    (void)state;
    static const char *const bodies[] = {"\x08\x01\x5a\x02\x08\x01", "\x08\x01\x2a\x04\x0a\x02\x08\x63"};
    arena arena = {0};
    for (size_t turn = 0; turn < 200; turn++) {
        const char *body = bodies[turn / 100];
        const ProtobufCMessageDescriptor *unknown;
        arena_reset(&arena, SIZE_MAX);
        assert_non_null(frame_unpack_beside(&(frame){(const uint8_t *)body, strlen(body)}, &znear__request__descriptor,
                                            &arena, &unknown));
        assert_ptr_equal(unknown, turn < 100 ? &znear__empty__descriptor : &znear__change__descriptor);
    }
    arena_release(&arena);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(runs_of_like_messages_are_converted_as_lone_ones_are),
                                       cmocka_unit_test(a_run_of_queries_is_converted_without_protobuf_c),
                                       cmocka_unit_test(a_later_protocol_is_noticed_however_often_it_comes)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}

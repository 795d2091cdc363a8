/* Frames come out as protobuf-c alone would make and read them, whatever came before. */
#include <sys/param.h>

#include "frame.h"
#include "support/testing.h"

/* Two sources of chance, so that a run of messages can share a shape and differ in its contents. */
typedef struct maker {
    randomness shape, contents;
    size_t slip; /* the choice of shape that goes another way; counts down */
    arena arena;
} maker;

static size_t choose(maker *self, size_t bound) {
    return (random_below(&self->shape, bound) + (self->slip-- == 0)) % bound;
}

static void *random_bytes(maker *self, size_t size) {
    uint8_t *made = arena_allocate(&self->arena, size + 1);
    for (size_t i = 0; i < size; i++) made[i] = (uint8_t)random_bits(&self->contents);
    return made;
}

static ProtobufCMessage *make_message(maker *self, const ProtobufCMessageDescriptor *type);

static size_t make_value(maker *self, const ProtobufCFieldDescriptor *field, void *member) {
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

static ProtobufCMessage *make_message(maker *self, const ProtobufCMessageDescriptor *type) {
    char *message = arena_allocate(&self->arena, type->sizeof_message);
    protobuf_c_message_init(type, message);
    for (unsigned which = 0; which < type->n_fields; which++) {
        const ProtobufCFieldDescriptor *field = &type->fields[which];
        void *member = message + field->offset, *quantifier = message + field->quantifier_offset;
        if (choose(self, 3) != 0) continue;
        if (field->flags & PROTOBUF_C_FIELD_FLAG_ONEOF) *(uint32_t *)quantifier = field->id;
        if (field->label != PROTOBUF_C_LABEL_REPEATED) {
            make_value(self, field, member);
            continue;
        }
        size_t count = *(size_t *)quantifier = choose(self, 4);
        char *item = *(void **)member = arena_allocate(&self->arena, 16 * count + 1);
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

static void expect_read_alike(const frame *frame, const ProtobufCMessageDescriptor *type, arena *arena) {
    ProtobufCMessage *ours = frame_unpack(frame, type, arena);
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
    maker maker = {.contents = random};
    arena unpacked = {0};
    bytes out = {0};
    for (int run = 0; run < 4000; run++) {
        const ProtobufCMessageDescriptor *type = run % 3 == 0 ? &znear__reply__descriptor : &znear__request__descriptor;
        randomness shape = {random_bits(&random)};
        size_t damage_at = one_in(&random, 2) ? random_bits(&random) : 0;
        uint8_t damage = (uint8_t)(1 << random_below(&random, 8));
        for (int turn = 0; turn < 12; turn++) {
            set_context("run %d, turn %d", run, turn);
            maker.shape = shape;
            maker.slip = turn > 3 && turn % 2 == 0 ? random_below(&random, 100) : SIZE_MAX;
            arena_reset(&maker.arena, SIZE_MAX);
            ProtobufCMessage *message = make_message(&maker, type);
            ((Znear__Request *)message)->id = random_bits(&random) >> random_below(&random, 64);
            frame frame;
            out.size = 0;
            assert_true(frame_append(&out, message));
            assert_int_equal(frame_find(out.data, out.size, MAX_FRAME_BYTES, &frame), FRAME_WHOLE);
            assert_int_equal(frame.size, out.size);
            expect_same(packed(message), frame.body, frame.body_size);
            /* The same damage throughout a run makes stencils from fields that repeat, or are out of order. */
            if (damage_at != 0 && frame.body_size > 0)
                out.data[out.size - 1 - damage_at % MIN(frame.body_size, 40)] ^= damage;
            expect_read_alike(&frame, type, &unpacked);
        }
    }
    arena_release(&maker.arena);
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
                                       cmocka_unit_test(a_later_protocol_is_noticed_however_often_it_comes)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}

#include "lib/history.h"

static bool is_indexed(const history *history, int field) {
    znear_config config = info_of(history->index).config;
    for (size_t i = 0; i < config.field_count; i++)
        if (strcmp(config.fields[i].name.bytes, field_names[field]) == 0) return config.fields[i].indexed;
    fail_at(__FILE__, __LINE__, "there is no field %s", field_names[field]);
}

/* The model's names are fixed, so each field is renamed to the next one's name, and then back. */
static void rotate_names_and_back(history *history) {
    znear_field_rename there[FIELD_COUNT], back[FIELD_COUNT];
    for (int field = 0; field < FIELD_COUNT; field++) {
        there[field] = (znear_field_rename){TEXT(field_names[field]), TEXT(field_names[(field + 1) % FIELD_COUNT])};
        back[field] = (znear_field_rename){there[field].to, there[field].name};
    }
    assert_ok(znear_alter(history->index, &(znear_alteration){.renames = there, .rename_count = FIELD_COUNT}));
    znear_range wrong_type = {.where = WHERE("seats = 1")};
    assert_refused(znear_total(znear_live(history->index), &wrong_type, ZNEAR_COUNT, TEXT(""), &history->results),
                   ZNEAR_EINVAL, "text");
    assert_ok(znear_alter(history->index, &(znear_alteration){.renames = back, .rename_count = FIELD_COUNT}));
}

/* A field that is dropped is added again, and so comes last, and is empty. */
znear_status history_alter(history *history, alter_function *alter) {
    randomness *random = &history->random;
    znear_field fields[FIELD_COUNT];
    znear_text drops[FIELD_COUNT];
    bool dropped[FIELD_COUNT];
    znear_alteration alteration = {fields, FIELD_COUNT, drops};
    if (one_in(random, 3)) rotate_names_and_back(history);
    for (int field = 0; field < FIELD_COUNT; field++) {
        fields[field] = (znear_field){TEXT(field_names[field]), ZNEAR_INT + field, one_in(random, 2)};
        dropped[field] = one_in(random, 4);
        if (dropped[field]) drops[alteration.drop_count++] = fields[field].name;
    }
    znear_status status = alter(history->index, &alteration);
    for (int field = 0; status == ZNEAR_OK && field < FIELD_COUNT; field++) {
        assert_int_equal(is_indexed(history, field), fields[field].indexed);
        for (size_t i = 0; dropped[field] && i < history->model.size; i++)
            history->model.points[i].fields[field] = (znear_value){0};
    }
    return status;
}

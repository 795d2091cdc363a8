#include "catalog/engine_write.h"

static znear_status precheck(znear_index *index, const znear_change *changes, size_t count, int64_t now) {
    znear_field needed[ZNEAR_MAX_FIELDS];
    return znear_precheck(znear_live(index), &(znear_batch){changes, count, now}, needed, &(size_t){0});
}

/* Then a row with no id may find that the rows before it took the last ones. */
static bool ids_may_run_out(znear_index *index, size_t rows) {
    znear_info info;
    znear_describe(znear_live(index), &info);
    return info.config.next_id > UINT64_MAX - rows;
}

/* Leaves the rows that would not be refused alone, each as a change. False if memory ran out. */
static bool keep_sound_rows(engine_write *write, znear_index *index, int64_t now) {
    const mutation *given = &write->mutation;
    size_t rows = mutation_rows(given), row = 0, count = 0;
    znear_change *sound = ARENA_ARRAY(write->arena, znear_change, rows + 1);
    error *errors = znear_calloc(rows + 1, sizeof(error));
    bool has_memory = sound != NULL && errors != NULL;
    bool few_ids_left = ids_may_run_out(index, rows);
    for (size_t i = 0; i < given->change_count; i++)
        for (size_t at = 0; has_memory && at < given->changes[i].count; at++, row++) {
            change_slice(&given->changes[i], given->dimension, at, 1, write->arena, &sound[count]);
            znear_status status = write->arena->failed ? ZNEAR_ENOMEM : precheck(index, &sound[count], 1, now);
            if (status == ZNEAR_OK && few_ids_left) status = precheck(index, sound, count + 1, now);
            has_memory = status != ZNEAR_ENOMEM;
            count += check_status(status, &errors[row]);
        }
    if (!has_memory) {
        znear_free(errors);
        return false;
    }
    write->mutation.changes = sound;
    write->mutation.change_count = count;
    write->row_errors = errors;
    return true;
}

static znear_status take_step(engine_write *write, znear_index *index, write_step *step, int64_t now,
                              znear_watch watch) {
    return step(index, &(znear_batch){write->mutation.changes, write->mutation.change_count, now, watch},
                &write->outcome);
}

znear_status write_run(engine_write *write, znear_index *index, write_step *step, int64_t now, znear_watch watch) {
    znear_status status = take_step(write, index, step, now, watch);
    bool refused = status == ZNEAR_EINVAL || status == ZNEAR_ELIMIT;
    if (!refused || !write->mutation.separate_rows || write->row_errors != NULL) return status;
    return keep_sound_rows(write, index, now) ? take_step(write, index, step, now, watch) : ZNEAR_ENOMEM;
}

void write_spread_statuses(const engine_write *write, size_t rows) {
    if (write->row_errors == NULL) return;
    uint8_t *fates = write->outcome.fates;
    for (size_t left = write->mutation.change_count; rows-- > 0;)
        if (write->row_errors[rows].code == CODE(UNSPECIFIED)) fates[rows] = fates[--left];
}

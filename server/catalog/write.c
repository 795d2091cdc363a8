#include "catalog/write.h"

/* The rows of a write that would not be refused alone. */
typedef struct sound_rows {
    arena arena;
    znear_change *changes; /* one for each */
    size_t count;
    problem *problems; /* one for every row */
} sound_rows;

static znear_status precheck(znear_index *index, const znear_change *changes, size_t count) {
    znear_field needed[ZNEAR_MAX_FIELDS];
    return znear_precheck(znear_live(index), &(znear_batch){changes, count}, needed, &(size_t){0});
}

/* Then a row with no id may find that the rows before it took the last ones. */
static bool ids_may_run_out(znear_index *index, size_t rows) {
    znear_info info;
    znear_describe(znear_live(index), &info);
    return info.config.next_id > UINT64_MAX - rows;
}

static bool find_sound_rows(znear_index *index, const record *write, sound_rows *sound) {
    size_t rows = record_rows(write), row = 0;
    arena_reset(&sound->arena, SIZE_MAX);
    sound->changes = ARENA_ARRAY(&sound->arena, znear_change, rows + 1);
    sound->problems = calloc(rows + 1, sizeof(problem));
    if (sound->changes == NULL || sound->problems == NULL) return false;
    bool few_ids_left = ids_may_run_out(index, rows);
    for (size_t i = 0; i < write->change_count; i++)
        for (size_t at = 0; at < write->changes[i].count; at++, row++) {
            znear_change *alone = &sound->changes[sound->count];
            change_slice(&write->changes[i], write->dimension, at, 1, &sound->arena, alone);
            if (sound->arena.failed) return false;
            znear_status status = precheck(index, alone, 1);
            if (status == ZNEAR_OK && few_ids_left) status = precheck(index, sound->changes, sound->count + 1);
            if (status == ZNEAR_ENOMEM) return false;
            sound->count += engine_did(status, &sound->problems[row]);
        }
    return true;
}

/* From the fates of the sound rows alone to those of all. */
static void spread_fates(const sound_rows *sound, size_t rows, uint8_t *fates) {
    for (size_t left = sound->count; rows-- > 0;)
        if (sound->problems[rows].code == CODE(UNSPECIFIED)) fates[rows] = fates[--left];
}

static bool apply_sound_rows(znear_index *index, const record *write, int64_t now, znear_outcome *outcome,
                             problem **row_problems, problem *problem) {
    sound_rows sound = {0};
    bool done = find_sound_rows(index, write, &sound)
                    ? engine_did(znear_write(index, &(znear_batch){sound.changes, sound.count, now}, outcome), problem)
                    : REFUSE_MEMORY(problem);
    if (done && outcome != NULL && outcome->fates != NULL) spread_fates(&sound, record_rows(write), outcome->fates);
    if (row_problems != NULL)
        *row_problems = sound.problems;
    else
        free(sound.problems);
    arena_release(&sound.arena);
    return done;
}

bool write_apply(znear_index *index, const record *write, int64_t now, znear_outcome *outcome, problem **row_problems,
                 problem *problem) {
    znear_status status = znear_write(index, &(znear_batch){write->changes, write->change_count, now}, outcome);
    if (status == ZNEAR_OK || status == ZNEAR_ENOMEM || !write->separate_rows) return engine_did(status, problem);
    return apply_sound_rows(index, write, now, outcome, row_problems, problem);
}

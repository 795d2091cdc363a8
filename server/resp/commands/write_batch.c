#include "resp/commands/write_batch.h"

#include <math.h>
#include <xxhash.h>

#include "api/request_batch.h"

/* ---- Reading the commands ---- */

add_options read_add_options(const resp_command *command) {
    add_options options = {.first_word = 2};
    for (; options.first_word < command->count; options.first_word++) {
        znear_text word = command->words[options.first_word];
        if (word_is(word, "nx"))
            options.only_new = true;
        else if (word_is(word, "xx"))
            options.only_existing = true;
        else if (word_is(word, "ch"))
            options.counts_changes = true;
        else
            break;
    }
    return options;
}

static bool read_geoadd(const resp_command *given, write_batch *batch, write_command *command, error *error) {
    add_options options = read_add_options(given);
    size_t words = given->count - options.first_word;
    if (words == 0 || words % 3 != 0 || (options.only_new && options.only_existing)) return FAIL_SYNTAX(error);
    command->mode = options.only_new ? ADD_ONLY : options.only_existing ? MOVE_ONLY : ADD_OR_MOVE;
    command->counts_changes = options.counts_changes && !options.only_new;
    for (const znear_text *word = given->words + options.first_word; word != given->words + given->count; word += 3) {
        position place;
        if (!read_position(word, &place, error)) return false;
        if (!is_storable_member(word[2]))
            return FAIL(error, INVALID, "a member must be 1 to %d bytes of UTF-8", ZNEAR_MAX_ID_BYTES);
        size_t row = command->first_row + command->rows++;
        batch->members[row] = word[2];
        batch->lat[row] = place.lat;
        batch->lon[row] = place.lon;
    }
    return true;
}

static void read_zrem(const resp_command *given, write_batch *batch, write_command *command) {
    command->mode = REMOVE;
    for (size_t at = 2; at < given->count; at++)
        if (is_storable_member(given->words[at]))
            batch->members[command->first_row + command->rows++] = given->words[at];
}

static size_t most_rows(const resp_command *given) {
    return given->spec->variant == WRITE_GEOADD ? given->count / 3 : given->count;
}

static void *grow(arena *arena, const void *items, size_t size, size_t new_size) {
    void *grown = arena_allocate(arena, new_size);
    return grown != NULL && size > 0 ? memcpy(grown, items, size) : grown;
}

static bool make_room(arena *arena, write_batch *batch, size_t more) {
    enum { FIRST_ROOM = 64 };

    if (batch->rows + more <= batch->room) return true;
    size_t room = batch->room = MAX(MAX(FIRST_ROOM, 4 * batch->room), batch->rows + more);
    batch->members = grow(arena, batch->members, batch->rows * sizeof(znear_text), room * sizeof(znear_text));
    batch->lat = grow(arena, batch->lat, batch->rows * sizeof(double), room * sizeof(double));
    batch->lon = grow(arena, batch->lon, batch->rows * sizeof(double), room * sizeof(double));
    return !arena->failed;
}

/* Outside a transaction, removals are a run of their own, since a full server takes them but refuses additions. */
static key_run *run_for(resp_client *client, write_batch *batch, const resp_command *given) {
    key_run *last = batch->last;
    bool removes = given->spec->variant != WRITE_GEOADD;
    if (last != NULL && words_equal(last->key, given->words[1]) &&
        (last->removes == removes || client->transaction.state == EXECUTING))
        return last;
    key_run *run = client_allocate(client, sizeof *run);
    if (run == NULL) return NULL;
    run->key = given->words[1];
    run->first_row = batch->rows;
    run->removes = removes;
    *(last != NULL ? &last->next : &batch->first) = run;
    return batch->last = run;
}

static bool add_command(resp_client *client, write_batch *batch, const resp_command *given) {
    arena *arena = &client->task.memory;
    key_run *run = run_for(client, batch, given);
    write_command *command = ARENA_ARRAY(arena, write_command, 1);
    error error;
    if (run == NULL || command == NULL || !make_room(arena, batch, most_rows(given))) return false;
    *command = (write_command){.mode = CLEAR, .first_row = batch->rows};
    if (given->spec->variant == WRITE_ZREM) read_zrem(given, batch, command);
    if (given->spec->variant == WRITE_GEOADD && !read_geoadd(given, batch, command, &error))
        *command = (write_command){.mode = REMOVE, .error = arena_copy(arena, &error, sizeof error), batch->rows};
    *(run->last != NULL ? &run->last->next : &run->first) = command;
    run->last = command;
    run->command_count++;
    run->rows += command->rows;
    run->inserts |= command->mode == ADD_OR_MOVE || command->mode == ADD_ONLY;
    run->counts_changes |= command->counts_changes;
    batch->rows += command->rows;
    return !arena->failed;
}

/* A transaction is taken whole. Other commands join while the write stays a short one. */
static const resp_command *next_to_join(resp_client *client, const write_batch *batch) {
    enum { MOST_JOINED_ROWS = ZNEAR_LONG_WORK / 4 };

    if (client->transaction.state == EXECUTING) return client_peek(client);
    const resp_command *next = client->task.commands < BATCH_WRITES ? client_peek_like(client, start_write) : NULL;
    return next != NULL && batch->rows + most_rows(next) <= MOST_JOINED_ROWS ? next : NULL;
}

/* ---- Making a run's request ---- */

typedef struct change_parts {
    Znear__Change change;
    Znear__Points points;
} change_parts;

static bool add_change(arena *arena, const write_batch *batch, key_run *run, Znear__Change__Action action,
                       size_t first_row, size_t rows) {
    change_parts *made = ARENA_ARRAY(arena, change_parts, 1);
    ProtobufCBinaryData *ids = ARENA_ARRAY(arena, ProtobufCBinaryData, rows);
    if (arena->failed) return false;
    for (size_t i = 0; i < rows; i++) ids[i] = binary_of_text(batch->members[first_row + i]);
    *made = (change_parts){ZNEAR__CHANGE__INIT, ZNEAR__POINTS__INIT};
    made->change.action = action;
    made->change.n_text_ids = rows;
    made->change.text_ids = ids;
    made->change.if_absent = action == ZNEAR__CHANGE__ACTION__PUT;
    if (action == ZNEAR__CHANGE__ACTION__PUT || action == ZNEAR__CHANGE__ACTION__UPDATE) {
        made->points.n_lat = rows;
        made->points.n_lon = rows;
        made->points.lat = batch->lat + first_row;
        made->points.lon = batch->lon + first_row;
        made->change.points = &made->points;
    }
    run->request.changes[run->request.n_changes++] = &made->change;
    run->request_rows += rows;
    return true;
}

/* Commands of one mode that follow each other share their changes. */
static bool make_request(resp_client *client, const write_batch *batch, key_run *run) {
    static const Znear__Change__Action first_actions[] = {
        [ADD_OR_MOVE] = ZNEAR__CHANGE__ACTION__PUT,    [ADD_ONLY] = ZNEAR__CHANGE__ACTION__PUT,
        [MOVE_ONLY] = ZNEAR__CHANGE__ACTION__UPDATE,   [REMOVE] = ZNEAR__CHANGE__ACTION__DELETE,
        [CLEAR] = ZNEAR__CHANGE__ACTION__DELETE_WHERE,
    };
    arena *arena = &client->task.memory;
    run->request = (Znear__Write)ZNEAR__WRITE__INIT;
    run->request.changes = ARENA_ARRAY(arena, Znear__Change *, 2 * run->command_count);
    for (write_command *command = run->first; command != NULL && !arena->failed;) {
        write_mode mode = command->mode;
        size_t first_row = command->first_row;
        size_t rows = 0;
        for (; command != NULL && command->mode == mode; command = command->next) {
            command->first_outcome = run->request_rows + rows;
            rows += command->rows;
        }
        if (rows == 0 && mode != CLEAR) continue;
        if (add_change(arena, batch, run, first_actions[mode], first_row, rows) && mode == ADD_OR_MOVE)
            add_change(arena, batch, run, ZNEAR__CHANGE__ACTION__UPDATE, first_row, rows);
    }
    run->unapplied = client_allocate(client, run->request_rows);
    return !arena->failed;
}

/* ---- Members that come twice ---- */

typedef struct member_slot {
    const key_run *run; /* NULL if the slot is free */
    uint32_t row;
} member_slot;

static bool link_equal_members(resp_client *client, write_batch *batch) {
    size_t slot_count = 2 * batch->rows + 1;
    member_slot *slots = client_allocate(client, slot_count * sizeof *slots);
    batch->first_rows = client_allocate(client, batch->rows * sizeof *batch->first_rows);
    batch->positions = client_allocate(client, batch->rows * sizeof *batch->positions);
    if (client->task.memory.failed) return false;
    uint64_t seed = (uint64_t)steady_us() ^ (uintptr_t)slots; /* so that no client can choose members that collide */
    for (const key_run *run = batch->first; run != NULL; run = run->next)
        for (size_t row = run->first_row; row < run->first_row + run->rows; row++) {
            znear_text member = batch->members[row];
            size_t at = XXH3_64bits_withSeed(member.bytes, member.size, seed) % slot_count;
            while (slots[at].run != NULL &&
                   !(words_equal(batch->members[slots[at].row], member) && words_equal(slots[at].run->key, run->key)))
                at = (at + 1) % slot_count;
            if (slots[at].run == NULL) slots[at] = (member_slot){run, (uint32_t)row};
            batch->first_rows[row] = slots[at].row;
            batch->positions[row] = (position){NAN, NAN};
        }
    return true;
}

bool write_batch_read(resp_client *client, write_batch *batch) {
    bool has_memory = add_command(client, batch, &client->task.command);
    bool is_transaction = client->transaction.state == EXECUTING;
    for (const resp_command *next; (has_memory || is_transaction) && (next = next_to_join(client, batch)) != NULL;) {
        client_take(client);
        has_memory = has_memory && add_command(client, batch, next);
    }
    bool counts_changes = false;
    for (key_run *run = batch->first; has_memory && run != NULL; run = run->next) {
        has_memory = make_request(client, batch, run);
        counts_changes |= run->counts_changes;
    }
    return has_memory && (!counts_changes || link_equal_members(client, batch));
}

/* ---- Replying ---- */

void key_run_take_outcome(key_run *run, const Znear__Written *written) {
    run->applied = written != NULL ? written->applied : 0;
    if (written == NULL) {
        memset(run->unapplied, true, run->request_rows);
        return;
    }
    for (size_t i = 0; i < written->n_skipped_rows; i++) run->unapplied[written->skipped_rows[i]] = true;
    for (size_t i = 0; i < written->n_missing_rows; i++) run->unapplied[written->missing_rows[i]] = true;
}

static int64_t count_applied(const key_run *run, size_t first_outcome, size_t rows) {
    int64_t count = 0;
    for (size_t i = 0; i < rows; i++) count += !run->unapplied[first_outcome + i];
    return count;
}

/* The rows that moved a member that was there. It is called for each command in turn. */
static int64_t count_moves(write_batch *batch, const key_run *run, const write_command *command) {
    int64_t moves = 0;
    for (size_t i = 0; command->mode < REMOVE && i < command->rows; i++) {
        size_t row = command->first_row + i;
        bool applied = !run->unapplied[command->first_outcome + i];
        if (!applied && command->mode != ADD_OR_MOVE) continue;
        position *known = &batch->positions[batch->first_rows[row]];
        bool was_there = command->mode == MOVE_ONLY || !applied;
        moves += was_there && (known->lat != batch->lat[row] || known->lon != batch->lon[row]);
        *known = (position){batch->lat[row], batch->lon[row]};
    }
    return moves;
}

static int64_t growth_of(const key_run *run, const write_command *command) {
    int64_t applied = count_applied(run, command->first_outcome, command->rows);
    return command->mode == REMOVE ? -applied : command->mode == MOVE_ONLY ? 0 : applied;
}

/* The write counts the members of all its DELs together. Each DEL but the first finds those added since the last. */
static int64_t size_at_first_clear(const key_run *run) {
    int64_t size = (int64_t)run->applied - count_applied(run, 0, run->request_rows);
    int64_t added = 0;
    bool cleared = false;
    for (const write_command *command = run->first; command != NULL; command = command->next) {
        added += growth_of(run, command);
        if (command->mode != CLEAR) continue;
        size -= cleared ? added : 0;
        added = 0;
        cleared = true;
    }
    return size;
}

static void reply_to_run(resp_client *client, write_batch *batch, const key_run *run) {
    int64_t size = 0; /* of the key, from the first DEL on */
    bool cleared = false;
    for (const write_command *command = run->first; command != NULL; command = command->next) {
        if (command->error != NULL || run->state == RUN_FAILED) {
            client_reply_error(client, command->error != NULL ? command->error : &run->error);
        } else if (command->mode == CLEAR) {
            resp_integer(&client->writer, (cleared ? size : size_at_first_clear(run)) > 0);
            size = 0;
            cleared = true;
        } else {
            int64_t growth = growth_of(run, command);
            int64_t moves = batch->positions != NULL ? count_moves(batch, run, command) : 0;
            resp_integer(&client->writer, llabs(growth) + (command->counts_changes ? moves : 0));
            size += growth;
        }
    }
}

void write_batch_reply(resp_client *client, write_batch *batch) {
    for (const key_run *run = batch->first; run != NULL; run = run->next) reply_to_run(client, batch, run);
}

#include "cluster/log/task.h"

#include "cluster/log/write_gate.h"

static task_scope scope_of(const log_entry_head *head, bytes payload, arena *arena) {
    static const task_scope everything = {.defines = true, .everything = true};
    log_entry_type type = log_entry_type_of(head);
    if (type == LOG_ENTRY_NO_ROOM || type == LOG_ENTRY_VERDICT) return (task_scope){0};
    if (type == LOG_ENTRY_ADVANCE) return (task_scope){.defines = true};
    if (log_entry_is_write(head, payload)) return (task_scope){{index_key(mutation_name(payload.data, payload.size))}};
    mutation change;
    if ((type != LOG_ENTRY_MUTATION && type != LOG_ENTRY_DECLARE) ||
        !mutation_decode(payload.data, payload.size, arena, &change))
        return everything;
    return (task_scope){{index_key(change.index), change.type == MUTATION_RENAME ? index_key(change.to) : 0},
                        .defines = type == LOG_ENTRY_MUTATION || change.config.field_count > 0};
}

/* Writes to one index go together, since there may be thousands of one row each. */
static bool joins(const task *run, const log_entry_head *head, bytes payload) {
    return head->type == run->head.type && head->version == run->head.version && log_entry_is_write(head, payload) &&
           index_key(mutation_name(payload.data, payload.size)) == run->scope.keys[0];
}

void task_take(bytes *rest, arena *arena, task *taken) {
    log_entry_head head;
    bytes payload;
    uint8_t *start = rest->data;
    item_take(rest, &head, sizeof head, &payload);
    bool is_answered = taken->answer.size > 0 || taken->answer.failed;
    bool is_tentative = !is_answered && (head.type & LOG_ENTRY_TENTATIVE);
    taken->count = 1;
    taken->head = head;
    taken->state = is_tentative ? TASK_UNDECIDED : TASK_ACCEPTED;
    taken->scope =
        is_answered ? (task_scope){.follows_all = write_gate_holds(&head, payload)} : scope_of(&head, payload, arena);
    if (!is_answered && !is_tentative && log_entry_is_write(&head, payload))
        for (bytes ahead = *rest; item_take(&ahead, &head, sizeof head, &payload) && joins(taken, &head, payload);) {
            *rest = ahead;
            taken->count++;
        }
    taken->entries = (bytes){start, (size_t)(rest->data - start)};
}

void task_follow_version(task *task, uint64_t logged_version) {
    const log_entry_head *head = &task->head;
    task->is_outdated = head->version > logged_version;
    if (head->type == LOG_ENTRY_ADOPT && head->creation_version != 0 && head->creation_version - 1 == logged_version)
        task->scope = (task_scope){{(uint32_t)head->rows, (uint32_t)(head->rows >> 32)}, .defines = true};
}

bool scopes_overlap(const task_scope *earlier, const task_scope *later) {
    bool overlap = earlier->defines && (later->defines || later->follows_all);
    overlap |= earlier->everything && later->keys[0] != 0;
    overlap |= earlier->keys[0] != 0 && (later->everything || later->follows_all);
    for (size_t i = 0; i < COUNT_OF(earlier->keys); i++)
        overlap |= earlier->keys[i] != 0 && (earlier->keys[i] == later->keys[0] || earlier->keys[i] == later->keys[1]);
    return overlap;
}

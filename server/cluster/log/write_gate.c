#include "cluster/log/write_gate.h"

static gate_record *find_record(write_gate *gate, uint64_t router) {
    for (size_t i = 0; i < gate->totals.record_count; i++)
        if (gate->records[i].latest.router == router) return &gate->records[i];
    return NULL;
}

/* If all are taken, this is the one that has gone longest without a change. */
static gate_record *add_record(write_gate *gate) {
    if (gate->totals.record_count < MAX_GATE_RECORDS) return &gate->records[gate->totals.record_count++];
    gate_record *oldest = gate->records;
    for (gate_record *each = gate->records; each != gate->records + MAX_GATE_RECORDS; each++)
        if (each->recorded_at < oldest->recorded_at) oldest = each;
    return oldest;
}

/* False if this group of its router, or a later one, is recorded already. */
static bool record_group(write_gate *gate, group_id group) {
    gate_record *record = find_record(gate, group.router);
    if (record != NULL && record->latest.number >= group.number) return false;
    *(record != NULL ? record : add_record(gate)) = (gate_record){group, gate->totals.admitted};
    return true;
}

static gate_status status_of(const write_gate *gate, int64_t time) {
    const gate_totals *totals = &gate->totals;
    return (gate_status){totals->admitted, time < totals->held_until ? totals->holds : 0, totals->least_version};
}

/* Returns the result's code. */
static uint32_t admit(write_gate *gate, int64_t time, uint64_t version, const log_entry_head *head, bytes payload) {
    group_head group;
    if (payload.size != sizeof group) return CODE(INVALID);
    memcpy(&group, payload.data, sizeof group);
    if (version < head->version) return RESULT_OUTDATED;
    if (group.standing == GROUP_NEW && time < gate->totals.held_until) return RESULT_HELD;
    if (group.standing != GROUP_HAS_BEGUN && head->version < gate->totals.least_version) return RESULT_STALE;
    if (!record_group(gate, group.id)) return CODE(UNAVAILABLE);
    gate->totals.admitted++;
    return RESULT_DONE;
}

static void obey(write_gate *gate, int64_t time, const log_entry_head *head, bytes payload, bytes *results) {
    gate_totals *totals = &gate->totals;
    gate_order order = {GATE_LOOK};
    if (payload.size >= sizeof order) memcpy(&order, payload.data, sizeof order);
    if (order.action == GATE_HOLD && time >= totals->held_until) {
        totals->holds++;
        totals->held_until = time + order.hold_ms;
    } else if (order.action == GATE_SEAL) {
        totals->least_version = MAX(totals->least_version, head->version);
        const group_id *groups = (const group_id *)(payload.data + sizeof order);
        for (size_t i = 0; i < (payload.size - sizeof order) / sizeof *groups; i++) record_group(gate, groups[i]);
    } else if (order.action == GATE_RELEASE) {
        totals->held_until = 0;
    }

    struct {
        gate_status status;
        group_id groups[MAX_GATE_RECORDS];
    } answer;

    size_t count = order.action == GATE_HOLD ? totals->record_count : 0;
    answer.status = status_of(gate, time);
    for (size_t i = 0; i < count; i++) answer.groups[i] = gate->records[i].latest;
    result_append(results, (rpc_result){.code = RESULT_DONE}, &answer, sizeof answer.status + count * sizeof(group_id));
}

bool write_gate_take(write_gate *gate, int64_t time, uint64_t version, const log_entry_head *head, bytes payload,
                     bytes *results) {
    static const char too_late[] = "the rows came too late, after their node had lost touch with the others";
    if (gate->refusals_left > 0) {
        gate->refusals_left--;
        result_append(results, (rpc_result){.code = gate->refusal}, too_late,
                      gate->refusal == CODE(UNAVAILABLE) ? strlen(too_late) : 0);
    } else if (head->type == LOG_ENTRY_GROUP) {
        gate->refusal = admit(gate, time, version, head, payload);
        gate->refusals_left = gate->refusal != RESULT_DONE ? head->rows : 0;
        gate_status status = status_of(gate, time);
        result_append(results, (rpc_result){.code = gate->refusal}, &status, sizeof status);
    } else if (head->type == LOG_ENTRY_GATE) {
        obey(gate, time, head, payload, results);
    } else {
        return false;
    }
    return true;
}

void write_gate_save(const write_gate *gate, bytes *out) {
    bytes_append(out, &gate->totals, sizeof gate->totals);
    bytes_append(out, gate->records, gate->totals.record_count * sizeof(gate_record));
}

bool write_gate_load(write_gate *gate, bytes *saved) {
    if (saved->size < sizeof gate->totals) return false;
    memcpy(&gate->totals, saved->data, sizeof gate->totals);
    size_t size = sizeof gate->totals + gate->totals.record_count * sizeof(gate_record);
    if (gate->totals.record_count > MAX_GATE_RECORDS || saved->size < size) return false;
    memcpy(gate->records, saved->data + sizeof gate->totals, size - sizeof gate->totals);
    saved->data += size;
    saved->size -= size;
    return true;
}

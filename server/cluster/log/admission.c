#include "cluster/log/admission.h"

#include "base/memory.h"
#include "catalog/alter.h"
#include "write/writer.h"

enum { SLOW_WORK = 8 * ZNEAR_LONG_WORK, LARGE_BYTES = 256 << 10 };

/* What an entry needs by this shard's points, which the node that routed it cannot know. */
typedef struct demand {
    size_t widening_bytes, copy_bytes;
    size_t most_bytes; /* that a write could take */
    bool is_heavy;
} demand;

/* Earlier entries may yet make or fill the index, so a delete by filter is heavy however few points there are. */
static demand demand_of_write(catalog *catalog, const mutation *write, size_t size) {
    demand demand = {.is_heavy = mutation_deletes_where(write)};
    entry *target = catalog_hold(catalog, write->index);
    if (target != NULL && target->index != NULL &&
        (write->dimension == 0 || write->dimension == (size_t)target->fixed_config.dimension)) {
        znear_cost cost = znear_estimate(target->index, &(znear_batch){write->changes, write->change_count});
        demand.most_bytes = write_bytes_at_most(size, cost, mutation_rows(write)) + cost.widening_bytes;
        demand.widening_bytes = cost.widening_bytes;
        demand.is_heavy |= cost.work > SLOW_WORK;
    } else {
        demand.is_heavy |= size > LARGE_BYTES;
    }
    entry_release(target);
    return demand;
}

/* The other shards are taken to be like this one. */
static demand demand_of_alter(catalog *catalog, const mutation *alter) {
    lease lease = {0};
    bool copies = catalog_lease(catalog, alter->index, LEASE_LONG, &lease, &(error){0}) && lease.view != NULL &&
                  znear_alter_copies(lease.view, &alter->alteration);
    demand demand = {.copy_bytes = copies ? lease.entry->needed : 0, .is_heavy = copies};
    lease_end(&lease);
    return demand;
}

static demand demand_of(catalog *catalog, const log_entry_head *head, bytes payload, arena *arena) {
    mutation change;
    bool is_write = log_entry_is_write(head, payload);
    arena_reset(arena, SIZE_MAX);
    if ((!is_write && head->type != LOG_ENTRY_MUTATION) || !mutation_decode(payload.data, payload.size, arena, &change))
        return (demand){0};
    if (is_write) return demand_of_write(catalog, &change, payload.size);
    return change.type == MUTATION_ALTER ? demand_of_alter(catalog, &change)
                                         : (demand){.is_heavy = change.type == MUTATION_POLYTOPE};
}

/* Restored points may take somewhat more than they did in their source, and estimates are generous. So, as in a single
 * server, a restore may pass --max-memory, up to the ceiling of bulk work. */
static bool admits_restore(const catalog *catalog, error *error) {
    return catalog->needed < memory_ceiling(MEMORY_BULK) || refuse_growth(catalog, error);
}

void admit_entries(database *database, bytes entries, admitted *out) {
    arena arena = {0};
    size_t room = memory_room(MEMORY_BULK) / 2; /* for the worst case of the writes that are not tentative */
    log_entry_head head;
    for (bytes payload; item_take(&entries, &head, sizeof head, &payload); out->count++) {
        error refusal;
        demand demand = demand_of(&database->catalog, &head, payload, &arena);
        bool restores = head.growth == GROWTH_OF_RESTORE;
        if (restores) head.growth = 0;
        head.growth += demand.copy_bytes + (head.growth > 0 ? demand.widening_bytes : 0);
        if (restores ? admits_restore(&database->catalog, &refusal)
                     : head.growth == 0 || database_admits(database, out->growth + head.growth, &refusal)) {
            bool is_tentative = demand.is_heavy || demand.most_bytes > room;
            if (is_tentative)
                head.type |= LOG_ENTRY_TENTATIVE;
            else
                room -= demand.most_bytes;
            out->has_tentative |= is_tentative;
            out->growth += head.growth;
            item_append(&out->entries, &head, sizeof head, payload.data, payload.size);
        } else {
            if (demand.widening_bytes > 0) explain_widening(&refusal);
            if (demand.copy_bytes > 0) refuse_copy_to_alter(head.growth, &refusal);
            item_append(&out->entries, &(log_entry_head){.type = LOG_ENTRY_NO_ROOM}, sizeof head, refusal.message,
                        strlen(refusal.message));
        }
    }
    arena_release(&arena);
}

#include "disk/dump.h"

#include "disk/format.h"

enum { PIECE_BYTES = 1 << 20 };

struct dump {
    uint64_t sequence;
    int64_t time;
    uint64_t offset, sections; /* given out so far */
    lease *leases;
    size_t count, current;
    znear_stream **streams; /* NULL for a polytope; a stream holds its snapshot, and knows what that pins */
    bool described;         /* the current index's creation has been given out */
    znear_results results;
};

void dump_free(dump *dump) {
    if (dump == NULL) return;
    for (size_t i = 0; dump->streams != NULL && i < dump->count; i++) znear_stream_free(dump->streams[i]);
    free(dump->streams);
    leases_free(dump->leases, dump->count);
    znear_results_release(&dump->results);
    free(dump);
}

/* Takes over the leases, which may be NULL. */
static dump *dump_leases(lease *leases, size_t count, uint64_t sequence, int64_t time) {
    dump *made = calloc(1, sizeof *made);
    if (made == NULL) {
        leases_free(leases, count);
        return NULL;
    }
    made->sequence = sequence;
    made->time = time;
    made->leases = leases;
    made->count = count;
    made->streams = calloc(made->count + 1, sizeof(znear_stream *));
    bool good = made->leases != NULL && made->streams != NULL;
    for (size_t i = 0; good && i < made->count; i++) {
        if (made->leases[i].view == NULL) continue;
        znear_info info;
        znear_describe(made->leases[i].view, &info);
        /* Expiry is judged at the dump's own time: a write logged after it may still revive a point. */
        znear_range all = {.select = {.points = !info.config.zones,
                                      .regions = true,
                                      .all_fields = true,
                                      .expiry = info.expiring,
                                      .max_bytes = PIECE_BYTES},
                           .now = time};
        good = znear_stream_range(made->leases[i].view, &all, &made->streams[i]) == ZNEAR_OK;
    }
    if (!good) dump_free(made);
    return good ? made : NULL;
}

dump *dump_new(catalog *catalog, znear_text patterns, uint64_t sequence, int64_t time, znear_watch watch) {
    size_t count;
    lease *leases = catalog_lease_all(catalog, patterns, watch, &count);
    return dump_leases(leases, count, sequence, time);
}

dump *dump_new_with_staged(catalog *catalog, uint64_t sequence, int64_t time) {
    size_t count;
    lease *leases = catalog_lease_all_with_staged(catalog, &count);
    return dump_leases(leases, count, sequence, time);
}

/* `mutation` is NULL for the last section. */
static void add_section(dump *dump, const mutation *mutation, bytes *out) {
    size_t start = section_begin(out);
    if (mutation != NULL) mutation_encode(mutation, out);
    section_seal(out, start, mutation != NULL ? SECTION_MUTATIONS : SECTION_END, dump->sections++, dump->time,
                 dump->offset + start);
}

/* The index's creation has declared the others. Returns how many there are. */
static size_t copy_used_columns(const znear_results *rows, znear_column *used) {
    size_t count = 0;
    for (size_t i = 0; i < rows->column_count; i++) {
        const znear_column *column = &rows->columns[i];
        if (column->absent == NULL || memchr(column->absent, 0, rows->count) != NULL) used[count++] = *column;
    }
    return count;
}

static bool add_from_index(dump *dump, bytes *out, error *error) {
    lease *lease = &dump->leases[dump->current];
    znear_info info;
    znear_describe(lease->view, &info);
    if (!dump->described) add_section(dump, &(mutation){MUTATION_CREATE, name_text(&lease->name), info.config}, out);
    if (!dump->described && info.trainings > 0)
        add_section(dump, &(mutation){MUTATION_TRAINING, name_text(&lease->name), .training = info.training}, out);

    const znear_results *rows = &dump->results;
    if (!check_status(znear_stream_next(dump->streams[dump->current], MAX_ROWS, &dump->results), error)) return false;
    znear_column columns[ZNEAR_MAX_FIELDS];
    znear_change put = {.count = rows->count,
                        .ids = {rows->ids, rows->text_ids},
                        .points = rows->points,
                        .columns = columns,
                        .column_count = copy_used_columns(rows, columns),
                        .expires_at = rows->expires_at,
                        .row_regions = rows->regions};
    mutation write = {MUTATION_WRITE,
                      name_text(&lease->name),
                      .changes = &put,
                      .change_count = 1,
                      .dimension = (size_t)info.config.dimension,
                      .geo = info.config.metric == ZNEAR_GEO};
    if (rows->count > 0) add_section(dump, &write, out);
    dump->described = !rows->end;
    if (rows->end) {
        znear_stream_free(dump->streams[dump->current]);
        dump->streams[dump->current++] = NULL;
        lease_end(lease);
    }
    return true;
}

static void add_polytope(dump *dump, bytes *out) {
    lease *lease = &dump->leases[dump->current++];
    znear_polytope_info info;
    znear_polytope_describe(lease->entry->polytope, &info);
    add_section(dump, &(mutation){MUTATION_POLYTOPE, name_text(&lease->name), .polytope = info.config}, out);
    lease_end(lease);
}

bool dump_next(dump *dump, bytes *out, bool *ended, error *error) {
    file_header header = file_header_of(FILE_SNAPSHOT, dump->sequence);
    if (dump->offset == 0) bytes_append(out, &header, sizeof header);
    while (dump->current < dump->count && out->size < PIECE_BYTES / 4) {
        if (dump->streams[dump->current] == NULL)
            add_polytope(dump, out);
        else if (!add_from_index(dump, out, error))
            return false;
    }
    *ended = dump->current == dump->count;
    if (*ended) add_section(dump, NULL, out);
    dump->offset += out->size;
    return !out->failed || FAIL_MEMORY(error);
}

znear_footprint dump_footprint(const dump *dump) {
    znear_footprint total = {.own = 4 * (size_t)PIECE_BYTES};
    for (size_t i = dump->current; i < dump->count; i++) {
        if (dump->streams[i] == NULL) continue;
        znear_footprint one = znear_stream_footprint(dump->streams[i]);
        total.own += one.own;
        total.pinned = MAX(total.pinned, one.pinned);
    }
    return total;
}

bool dump_holds_evicting_index(const dump *dump) {
    for (size_t i = dump->current; i < dump->count; i++)
        if (dump->leases[i].entry->evicting) return true;
    return false;
}

#include "cluster/claim.h"

#include <semaphore.h>

#include "api/decode.h"
#include "api/operations.h"
#include "cluster/read/merge.h"
#include "cluster/read/router.h"
#include "frames/frame_sink.h"

/* Rows of the searches' replies, as runs for a merger. */
typedef struct row_runs {
    page *pages;
    size_t count, rows;
} row_runs;

typedef struct claimer {
    node *node;
    call *call;
    znear_claim_request request;
    row_shape shape;
    arena arena; /* keeps every reply */
    row_runs won;
    uint64_t creation_version; /* of the index that is searched, and so the only one to update */
} claimer;

static void add_row(row_runs *runs, const Znear__Rows *rows, size_t row) {
    page *end = runs->pages + runs->count;
    if (runs->count > 0 && end[-1].rows == rows && end[-1].row + end[-1].left == row)
        end[-1].left++;
    else
        runs->pages[runs->count++] = (page){rows, .row = row, .left = 1};
    runs->rows++;
}

static znear_text id_bytes(const Znear__Rows *rows, size_t row) {
    return rows->n_ids > 0 ? (znear_text){(const char *)&rows->ids[row], sizeof *rows->ids}
                           : text_of_binary(rows->text_ids[row]);
}

static int compare_ids(const void *a, const void *b) {
    return compare_names(*(const znear_text *)a, *(const znear_text *)b);
}

/* Picks the nearest rows that are still wanted and are not won already. `ids` has room for those of the won. */
static void pick_candidates(const claimer *self, const Znear__Rows *rows, znear_text *ids, row_runs *candidates) {
    const row_runs *won = &self->won;
    size_t count = 0;
    for (const page *run = won->pages; run != won->pages + won->count; run++)
        for (size_t row = run->row; row < run->row + run->left; row++) ids[count++] = id_bytes(run->rows, row);
    qsort(ids, count, sizeof *ids, compare_ids);
    for (size_t row = 0; row < rows->n_distances && won->rows + candidates->rows < self->request.k; row++) {
        znear_text id = id_bytes(rows, row);
        if (bsearch(&id, ids, count, sizeof *ids, compare_ids) == NULL) add_row(candidates, rows, row);
    }
}

/* Whether a later reply has all the parts of the first. A field may have been widened or altered since. */
static bool can_merge(const Znear__Rows *first, const Znear__Rows *later) {
    bool fits = (first->n_ids > 0) == (later->n_ids > 0) && first->n_columns <= later->n_columns;
    for (size_t i = 0; fits && i < first->n_columns; i++) {
        const Znear__Column *a = first->columns[i], *b = later->columns[i];
        fits = compare_names(text_of_binary(a->name), text_of_binary(b->name)) == 0 &&
               (a->n_ints > 0) == (b->n_ints > 0) && (a->n_doubles > 0) == (b->n_doubles > 0) &&
               (a->n_texts > 0) == (b->n_texts > 0);
    }
    return fits;
}

/* Makes the answer and the update for these rows. Release *matches, also after a failure. */
static bool resolve(claimer *self, const row_runs *runs, znear_results *matches, znear_change *update) {
    error *error = &self->call->error;
    merger merger = {arena_copy(&self->arena, runs->pages, runs->count * sizeof(page)), runs->count, self->shape,
                     &self->arena, error};
    if (merger.pages == NULL) return FAIL_MEMORY(error);
    if (!merge_in_order(&merger, SIZE_MAX, 0, 1)) return false;
    *matches = merger.results;
    return check_status(znear_claim_resolve(&self->request, znear_clock(), matches, update), error);
}

/* ---- The two steps ---- */

static const Znear__Rows *unpack_rows(claimer *self, const bytes *encoded) {
    frame found;
    if (encoded->failed || frame_find(encoded->data, encoded->size, MAX_FRAME_BYTES, &found) != FRAME_WHOLE)
        return NULL;
    const Znear__Reply *reply = frame_unpack_beside(&found, &znear__reply__descriptor, &self->arena, NULL);
    return reply != NULL ? reply->rows : NULL;
}

static bool search(claimer *self, const Znear__Rows **rows) {
    Znear__Request request = *self->call->request;
    Znear__Nearest query = *request.claim->query;
    query.k = self->request.k;
    query.recall = 1;
    request.op_case = OP(NEAREST);
    request.nearest = &query;
    request.stale = false;
    bytes encoded = {0};
    reply_sink sink = frame_sink(&encoded);
    workspace workspace = {.arena.budget = SIZE_MAX};
    time_budget time_budget = *self->call->time_budget;
    call read = {self->call->database,  &workspace, &time_budget, &request, &sink, operation_of(OP(NEAREST)),
                 .arrived = steady_us()};
    bool found = read_router_serve(self->node, &read);
    if (!found) self->call->error = read.error;
    size_t most = self->request.select.max_bytes;
    if (found && encoded.size > most && query.k > 1)
        found = FAIL(&self->call->error, LIMIT, "the answer would pass %zu bytes; ask for less at a time", most);
    *rows = found ? unpack_rows(self, &encoded) : NULL;
    lease_end(&workspace.lease);
    workspace_release(&workspace);
    bytes_release(&encoded);
    return found && (*rows != NULL || FAIL_MEMORY(&self->call->error));
}

static void wake(void *semaphore, job *first, job *last) {
    (void)first;
    (void)last;
    sem_post(semaphore);
}

/* Returns the finished job, or NULL if memory ran out. */
static job *write_and_wait(claimer *self, znear_change *update) {
    job *job = job_new(
        &(mutation){MUTATION_WRITE, text_of_binary(self->call->request->index), .changes = update, .change_count = 1});
    if (job == NULL) return NULL;
    sem_t finished;
    sem_init(&finished, 0, 0);
    job->only_for = self->creation_version;
    job->deliver = wake;
    job->mailbox = &finished;
    job->deadline = self->call->time_budget->deadline;
    write_router_submit(&self->node->router, (job_list){job, job});
    while (sem_wait(&finished) != 0) continue;
    sem_destroy(&finished);
    return job;
}

/* Adds to `won` the candidates that still match. */
static bool update_candidates(claimer *self, const row_runs *candidates) {
    error *error = &self->call->error;
    znear_results matches = {0};
    znear_change update = {0};
    bool resolved = resolve(self, candidates, &matches, &update);
    update.where = self->request.where;
    job *job = resolved ? write_and_wait(self, &update) : NULL;
    znear_results_release(&matches);
    if (job == NULL) return resolved && FAIL_MEMORY(error);
    const struct error *refusal = job_row_error(job, 0);
    if (refusal != NULL) *error = *refusal;
    bool lost_index = refusal != NULL && refusal->code == CODE(NOT_FOUND); /* The next search finds out what is left. */
    const uint8_t *fate = job->outcome.fates;
    for (const page *run = candidates->pages; refusal == NULL && run != candidates->pages + candidates->count; run++)
        for (size_t row = run->row; row < run->row + run->left; row++)
            if (*fate++ == ZNEAR_APPLIED) add_row(&self->won, run->rows, row);
    job_free(job);
    return refusal == NULL || lost_index;
}

/* ---- Rounds ---- */

/* Of the index that has the request's name in this node, or 0. Every search includes this node's shard. */
static uint64_t present_creation_version(const claimer *self) {
    entry *found = catalog_hold(&self->call->database->catalog, text_of_binary(self->call->request->index));
    uint64_t version = found != NULL ? found->creation_version : 0;
    entry_release(found);
    return version;
}

/* Goes on until a round loses no point to another writer. Sets *rows to the latest search's. */
static bool run_rounds(claimer *self, const Znear__Rows **rows) {
    size_t k = self->request.k;
    page *room = ARENA_ARRAY(&self->arena, page, 2 * k);
    znear_text *ids = ARENA_ARRAY(&self->arena, znear_text, k);
    if (room == NULL || ids == NULL) return FAIL_MEMORY(&self->call->error);
    self->won.pages = room + k;
    for (;;) {
        row_runs candidates = {room};
        if (self->won.rows == 0) self->creation_version = present_creation_version(self);
        if (!deadline_check(deadline_of(self->call->time_budget), &self->call->error) || !search(self, rows))
            return false;
        bool is_same_index = present_creation_version(self) == self->creation_version;
        if (self->won.rows > 0 && !(is_same_index && can_merge(self->won.pages[0].rows, *rows))) return true;
        if (!is_same_index) continue;
        pick_candidates(self, *rows, ids, &candidates);
        size_t hoped = self->won.rows + candidates.rows;
        if (candidates.rows > 0 && !update_candidates(self, &candidates)) return false;
        if (self->won.rows == hoped) return true;
    }
}

static bool send_won(claimer *self, const Znear__Rows *latest) {
    row_runs none = {&(page){latest}, 1};
    znear_results claimed = {0};
    bool resolved = resolve(self, self->won.rows > 0 ? &self->won : &none, &claimed, &(znear_change){0});
    if (resolved) reply_claimed(target_of(self->call), &claimed, self->shape);
    znear_results_release(&claimed);
    if (resolved || self->won.rows == 0) return resolved;
    return FAIL(&self->call->error, OUTCOME_UNKNOWN, CLAIM_UNANSWERED_MESSAGE);
}

bool claim_serve(node *node, call *call) {
    decoder decoder = decoder_for(call);
    claimer self = {node, call, .arena.budget = SIZE_MAX};
    if (!decode_claim(&decoder, call->request->claim, &self.request) || !may_run_here(call, false)) return false;
    self.shape = row_shape_of(decoder.dimension, decoder.geo, call->request->claim->query->select);
    const Znear__Rows *latest = NULL;
    /* Any other error would say that nothing was done, so what is won by then is the answer. */
    bool answers = run_rounds(&self, &latest) || (self.won.rows > 0 && call->error.code != CODE(OUTCOME_UNKNOWN));
    bool sent = answers && send_won(&self, latest);
    arena_release(&self.arena);
    return sent;
}

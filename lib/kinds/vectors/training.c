/* Learning from the points, choosing among candidate indexs, and the bytes in which all that is kept. */
#include "kinds/vectors/training.h"

#include "base/random.h"
#include "kinds/vectors/calibration.h"
#include "kinds/vectors/forest.h"
#include "kinds/vectors/kmeans.h"

enum { TRAINING_FORMAT = 1, QUERIES = 500, TRIAL_POINTS = 16000, TRIAL_QUERIES = 100 };

/* The start of a training. After it come, each from a multiple of 64 bytes: the mean, the basis, and the blocks of the
 * centres. */
typedef struct training_header {
    uint64_t checksum; /* of all that follows */
    uint32_t format, dimension, code_size, quantizer;
    uint64_t generation, points, centres;
    double scale, cost; /* of a search of those points, at the target recall */
} training_header;

static const coarse_quantizer *const quantizers[] = {&kmeans_quantizer, &forest_quantizer};

static size_t basis_offset(const training_header *head) {
    return sizeof *head + round_up(head->dimension * sizeof(double), CACHE_LINE);
}

static size_t centres_offset(const training_header *head) {
    return basis_offset(head) + sizeof(float) * head->dimension * head->code_size;
}

static size_t training_bytes(const training_header *head) {
    return centres_offset(head) + code_blocks_bytes((int)head->code_size, head->centres);
}

static uint64_t checksum_of(const char *bytes, size_t size, const index_context *context) {
    return XXH3_64bits_withSeed(bytes + sizeof(uint64_t), size - sizeof(uint64_t), context->space.metric);
}

/* Whether the kind chooses its own quantizer and code size. */
static bool is_auto(const index_context *context) {
    return strcmp(context->kind->name, "auto") == 0;
}

static bool may_use(const index_context *context, const coarse_quantizer *quantizer) {
    return is_auto(context) || strcmp(context->kind->name, quantizer->name) == 0;
}

uint64_t training_check(const index_context *context, znear_text training) {
    training_header head;
    if (training.size < sizeof head) return 0;
    memcpy(&head, training.bytes, sizeof head);
    bool sound =
        head.format == TRAINING_FORMAT && head.dimension == (uint32_t)context->space.width &&
        head.code_size - 1 < MAX_CODE_BYTES && head.code_size % CODES == 0 && head.quantizer < COUNT_OF(quantizers) &&
        may_use(context, quantizers[head.quantizer]) && head.centres <= UINT32_MAX &&
        (head.centres > 0) == (quantizers[head.quantizer] == &kmeans_quantizer) &&
        training_bytes(&head) == training.size && head.checksum == checksum_of(training.bytes, training.size, context);
    return sound ? head.generation : 0;
}

static codebook blank_codebook(const index_context *context, int size) {
    const space *space = &context->space;
    return (codebook){vector_kernels_for(space), space->width, size, space->metric == ZNEAR_COSINE, space};
}

static void read_training(const index_context *context, const training *training, candidate_index *index) {
    const training_header *head = (const training_header *)training->bytes;
    index->book = blank_codebook(context, (int)head->code_size);
    index->book.scale = head->scale;
    index->book.mean = (const double *)(head + 1);
    index->book.basis = (const float *)(training->bytes + basis_offset(head));
    index->quantizer = quantizers[head->quantizer];
    index->centres = (char *)training->bytes + centres_offset(head);
    index->centre_count = head->centres;
}

bool training_read(const index_context *context, candidate_index *index) {
    if (context->training != NULL) read_training(context, context->training, index);
    return context->training != NULL;
}

/* A training with the first `size` axes of a codebook, whose centres are yet to be found. NULL if memory ran out. */
static training *draft(const index_context *context, const codebook *book, int size, uint32_t quantizer,
                       size_t points) {
    uint64_t generation = context->training != NULL ? context->training->generation + 1 : 1;
    training_header head = {0,
                            TRAINING_FORMAT,
                            (uint32_t)book->dimension,
                            (uint32_t)size,
                            quantizer,
                            generation,
                            points,
                            quantizers[quantizer] == &kmeans_quantizer ? kmeans_centre_count(points) : 0,
                            book->scale};
    training *made = training_new(generation, training_bytes(&head));
    if (made == NULL) return NULL;
    memset(made->bytes, 0, made->size);
    memcpy(made->bytes, &head, sizeof head);
    memcpy(made->bytes + sizeof head, book->mean, book->dimension * sizeof(double));
    float *basis = (float *)(made->bytes + basis_offset(&head));
    for (ptrdiff_t axis = 0; axis < book->dimension; axis++)
        memcpy(basis + axis * size, book->basis + axis * book->size, size * sizeof *basis);
    return made;
}

/* With `learns`, also finds the centres. `queries` is the number to calibrate with. */
static znear_status build_index(candidate_index *index, const index_context *context, const rebuild_input *input,
                                bool learns, size_t queries, uint32_t *order) {
    index->count = input->count;
    index->bytes = code_blocks_bytes(index->book.size, input->count);
    index->blocks = code_blocks_new(index->book.size, input->count);
    if (index->blocks == NULL) return FAIL_MEMORY();
    TRY(codebook_encode_all(&index->book, input, index->blocks));
    if (learns && index->centre_count > 0)
        TRY(kmeans_cluster(&index->book, index->blocks, input->count, input, index->centres, index->centre_count));
    for (uint32_t row = 0; row < input->count; row++) order[row] = row;
    TRY(index->quantizer->build(index, &context->tuning, input, order));
    return candidate_index_calibrate(index, context, input, order, queries);
}

static search_effort target_effort(const index_context *context, const candidate_index *index) {
    int level = level_of_recall(target_recall(&context->tuning));
    return effort_at_level(index, MIN(level, LEVELS - 1), 10);
}

typedef struct choice {
    int size;
    uint32_t quantizer;
    double cost;
} choice;

/* Builds a candidate on a sample, and keeps it if it promises to be the cheapest on all the points. Efforts grow about
 * as the square root and the fourth root of their number. */
static znear_status evaluate(const index_context *context, const codebook *book, const rebuild_input *sample,
                             size_t points, choice candidate, uint32_t *order, choice *best) {
    training *trial = draft(context, book, candidate.size, candidate.quantizer, sample->count);
    if (trial == NULL) return FAIL_MEMORY();
    candidate_index index = {0};
    read_training(context, trial, &index);
    znear_status status = build_index(&index, context, sample, true, TRIAL_QUERIES, order);
    if (status == ZNEAR_OK) {
        search_effort needed = target_effort(context, &index);
        double growth = sqrt((double)points / (double)sample->count);
        index.count = points;
        needed = (search_effort){(uint32_t)MIN(needed.checks * growth, (double)points),
                                 (uint32_t)(needed.rerank * sqrt(growth))};
        candidate.cost = effort_cost(&index, needed);
        if (candidate.cost < best->cost) *best = candidate;
    }
    candidate_index_release(&index);
    training_release(trial);
    return status;
}

/* Tries longer codes for as long as they pay, and then a forest with the best of them. */
static znear_status choose(const index_context *context, const codebook *book, const rebuild_input *all,
                           uint32_t *order, choice *best) {
    rebuild_input sample = *all;
    sample.count = MIN(all->count, TRIAL_POINTS);
    point_ref *refs = znear_malloc(sample.count * sizeof(point_ref));
    if (refs == NULL) return FAIL_MEMORY();
    rng rng = {4};
    for (size_t i = 0; i < sample.count; i++) refs[i] = all->refs[rng_sample(&rng, i, sample.count, all->count)];
    sample.refs = refs;
    *best = (choice){.cost = INFINITY};
    znear_status status = ZNEAR_OK;
    for (int size = MIN(32, book->size), last = 0; status == ZNEAR_OK && last < book->size && best->size >= last / 2;
         last = size, size = MIN(2 * size, book->size))
        status = evaluate(context, book, &sample, all->count, (choice){size, 0}, order, best);
    if (status == ZNEAR_OK) status = evaluate(context, book, &sample, all->count, (choice){best->size, 1}, order, best);
    znear_free(refs);
    return status;
}

static znear_status learn(index_context *context, const rebuild_input *input, candidate_index *index, uint32_t *order) {
    int dimension = context->space.width, longest = MIN((int)round_up((size_t)dimension, CODES), MAX_CODE_BYTES);
    bool chooses = is_auto(context);
    choice chosen = {MIN(longest, dimension <= 256 ? 64 : 128), !may_use(context, quantizers[0])};
    codebook book = blank_codebook(context, chooses ? longest : chosen.size);
    double *mean = znear_malloc(dimension * (sizeof(double) + book.size * sizeof(float)));
    if (mean == NULL) return FAIL_MEMORY();
    znear_status status = codebook_learn(&book, input, mean, (float *)(mean + dimension));
    if (status == ZNEAR_OK && chooses) status = choose(context, &book, input, order, &chosen);
    training *learnt = status == ZNEAR_OK ? draft(context, &book, chosen.size, chosen.quantizer, input->count) : NULL;
    znear_free(mean);
    TRY(status);
    if (learnt == NULL) return FAIL_MEMORY();

    training_release(context->training);
    context->training = learnt;
    training_read(context, index);
    TRY(build_index(index, context, input, true, QUERIES, order));
    training_header *head = (training_header *)learnt->bytes;
    head->cost = effort_cost(index, target_effort(context, index));
    head->checksum = checksum_of(learnt->bytes, learnt->size, context);
    return ZNEAR_OK;
}

/* A training serves until the points have doubled or halved in number, or have drifted so far from it that a search
 * costs twice as much. */
znear_status training_apply(index_context *context, const rebuild_input *input, candidate_index *index,
                            uint32_t *order) {
    const training_header *head = context->training != NULL ? (const training_header *)context->training->bytes : NULL;
    if (head != NULL && input->count <= 2 * head->points && 2 * input->count >= head->points) {
        training_read(context, index);
        TRY(build_index(index, context, input, false, QUERIES, order));
        if (effort_cost(index, target_effort(context, index)) <= 2 * head->cost) return ZNEAR_OK;
        candidate_index_release(index);
    }
    return learn(context, input, index, order);
}

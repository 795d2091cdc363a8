/* Learning from the points, and the bytes in which that is kept. */
#include "kinds/vectors/training.h"

#include "kinds/vectors/forest.h"
#include "kinds/vectors/kmeans.h"

enum { TRAINING_FORMAT = 2 };

/* The start of a training. After it come, each from a multiple of 64 bytes: the mean, the basis, and the blocks of the
 * centres. */
typedef struct training_header {
    uint64_t checksum; /* of all that follows */
    uint32_t format, dimension, code_size, quantizer;
    uint64_t generation, points, centres;
    double scale, cost; /* of the inverted file of those points; format 1 has no such figure */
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

/* The number of the kind's quantizer. */
static uint32_t quantizer_of(const index_context *context) {
    return context->kind == &forest_kind;
}

uint64_t training_check(const index_context *context, znear_text training) {
    training_header head;
    if (training.size < sizeof head) return 0;
    memcpy(&head, training.bytes, sizeof head);
    bool sound =
        head.format - 1 < TRAINING_FORMAT && head.dimension == (uint32_t)context->space.width &&
        head.code_size - 1 < MAX_CODE_BYTES && head.code_size % CODES == 0 && head.quantizer == quantizer_of(context) &&
        head.centres <= UINT32_MAX && (head.centres > 0) == quantizers[head.quantizer]->has_centres &&
        training_bytes(&head) == training.size && head.checksum == checksum_of(training.bytes, training.size, context);
    return sound ? head.generation : 0;
}

static codebook blank_codebook(const index_context *context, int size) {
    const space *space = &context->space;
    return (codebook){vector_kernels_for(space), space->width, size, space->metric == ZNEAR_COSINE, space};
}

bool training_read(const index_context *context, candidate_index *index) {
    const training *training = context->training;
    if (training == NULL) return false;
    const training_header *head = (const training_header *)training->bytes;
    index->book = blank_codebook(context, (int)head->code_size);
    index->book.scale = head->scale;
    index->book.mean = (const double *)(head + 1);
    index->book.basis = (const float *)(training->bytes + basis_offset(head));
    index->quantizer = quantizers[head->quantizer];
    index->centres = (char *)training->bytes + centres_offset(head);
    index->centre_count = head->centres;
    return true;
}

/* A training with the first `size` axes of a codebook, whose centres are yet to be found. NULL if memory ran out. */
static training *draft(const index_context *context, const codebook *book, int size, size_t points) {
    uint32_t quantizer = quantizer_of(context);
    uint64_t generation = context->training != NULL ? context->training->generation + 1 : 1;
    training_header head = {0,
                            TRAINING_FORMAT,
                            (uint32_t)book->dimension,
                            (uint32_t)size,
                            quantizer,
                            generation,
                            points,
                            quantizers[quantizer]->has_centres ? kmeans_centre_count(points) : 0,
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

/* With the context's training. With `learns`, it also finds the centres. */
static znear_status build_index(candidate_index *index, const index_context *context, const rebuild_input *input,
                                bool learns, uint32_t *order) {
    training_read(context, index);
    index->count = input->count;
    index->bytes = code_blocks_bytes(index->book.size, input->count);
    index->blocks = code_blocks_new(index->book.size, input->count);
    if (index->blocks == NULL) return FAIL_MEMORY();
    TRY(codebook_encode_all(&index->book, input, index->blocks));
    if (learns && index->centre_count > 0)
        TRY(kmeans_cluster(&index->book, index->blocks, input->count, input, index->centres, index->centre_count));
    return candidate_index_build(index, &context->tuning, input, order);
}

static znear_status learn(index_context *context, const rebuild_input *input, candidate_index *index, uint32_t *order) {
    int dimension = context->space.width;
    codebook book = blank_codebook(context, MIN((int)round_up((size_t)dimension, CODES), MAX_CODE_BYTES));
    double *mean = znear_malloc(dimension * (sizeof(double) + book.size * sizeof(float)));
    if (mean == NULL) return FAIL_MEMORY();
    int size = 0;
    znear_status status = codebook_learn(&book, input, mean, (float *)(mean + dimension), &size);
    training *learnt = status == ZNEAR_OK ? draft(context, &book, size, input->count) : NULL;
    znear_free(mean);
    TRY(status);
    if (learnt == NULL) return FAIL_MEMORY();

    training_release(context->training);
    context->training = learnt;
    TRY(build_index(index, context, input, true, order));
    training_header *head = (training_header *)learnt->bytes;
    head->cost = index->file.cost;
    head->checksum = checksum_of(learnt->bytes, learnt->size, context);
    return ZNEAR_OK;
}

/* A training serves until the points have doubled or halved in number, or have drifted so far from it that searches
 * would be slow. Their recall does not depend on it. */
znear_status training_apply(index_context *context, const rebuild_input *input, candidate_index *index,
                            uint32_t *order) {
    const double tolerated = 1.4;
    const training_header *head = context->training != NULL ? (const training_header *)context->training->bytes : NULL;
    if (head != NULL && input->count <= 2 * head->points && 2 * input->count >= head->points) {
        TRY(build_index(index, context, input, false, order));
        double growth = MAX((double)input->count / (double)head->points, 1);
        if (head->format == 1 || index->file.cost <= tolerated * growth * head->cost) return ZNEAR_OK;
        candidate_index_release(index);
    }
    return learn(context, input, index, order);
}

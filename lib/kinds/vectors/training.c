/* Learning from the points, choosing among finders, and the bytes in which all that is kept. */
#include "base/random.h"
#include "kinds/vectors/vectors.h"

enum { TRAINING_FORMAT = 1, QUERIES = 500, TRIAL_POINTS = 16000, TRIAL_QUERIES = 100 };

/* Then, each from a multiple of 64 bytes: the mean, the basis, and the blocks of the centres. */
typedef struct lesson {
    uint64_t checksum; /* of all that follows */
    uint32_t format, dimension, code_size, router;
    uint64_t generation, points, centres;
    double scale, cost; /* of a search of those points, at the target recall */
} lesson;

static const router *const routers[] = {&kmeans_router, &forest_router};

static size_t basis_offset(const lesson *head) {
    return sizeof *head + round_up(head->dimension * sizeof(double), CACHE_LINE);
}

static size_t centres_offset(const lesson *head) {
    return basis_offset(head) + sizeof(float) * head->dimension * head->code_size;
}

static size_t lesson_bytes(const lesson *head) {
    return centres_offset(head) + code_blocks_bytes((int)head->code_size, head->centres);
}

static uint64_t checksum_of(const char *bytes, size_t size, const ground *ground) {
    return XXH3_64bits_withSeed(bytes + sizeof(uint64_t), size - sizeof(uint64_t), ground->space.metric);
}

static bool may_use(const ground *ground, const router *router) {
    return ground->kind == &auto_vectors_kind || strcmp(ground->kind->name, router->name) == 0;
}

uint64_t training_judge(const ground *ground, znear_text training) {
    lesson head;
    if (training.size < sizeof head) return 0;
    memcpy(&head, training.bytes, sizeof head);
    bool sound = head.format == TRAINING_FORMAT && head.dimension == (uint32_t)ground->space.width &&
                 head.code_size - 1 < MAX_CODE_BYTES && head.code_size % CODES == 0 &&
                 head.router < COUNT_OF(routers) && may_use(ground, routers[head.router]) &&
                 head.centres <= UINT32_MAX && (head.centres > 0) == (routers[head.router] == &kmeans_router) &&
                 lesson_bytes(&head) == training.size &&
                 head.checksum == checksum_of(training.bytes, training.size, ground);
    return sound ? head.generation : 0;
}

static codebook blank_codebook(const ground *ground, int size) {
    const space *space = &ground->space;
    return (codebook){vector_kernels_for(space), space->width, size, space->metric == ZNEAR_COSINE};
}

static void read_lesson(const ground *ground, const training *training, finder *finder) {
    const lesson *head = (const lesson *)training->bytes;
    finder->book = blank_codebook(ground, (int)head->code_size);
    finder->book.scale = head->scale;
    finder->book.mean = (const double *)(head + 1);
    finder->book.basis = (const float *)(training->bytes + basis_offset(head));
    finder->router = routers[head->router];
    finder->centres = (char *)training->bytes + centres_offset(head);
    finder->centre_count = head->centres;
}

bool training_read(const ground *ground, finder *finder) {
    if (ground->training != NULL) read_lesson(ground, ground->training, finder);
    return ground->training != NULL;
}

/* A training with the first `size` axes of a codebook, whose centres are yet to be found. NULL if memory ran out. */
static training *draft(const ground *ground, const codebook *book, int size, uint32_t router, size_t points) {
    uint64_t generation = ground->training != NULL ? ground->training->generation + 1 : 1;
    lesson head = {0,
                   TRAINING_FORMAT,
                   (uint32_t)book->dimension,
                   (uint32_t)size,
                   router,
                   generation,
                   points,
                   routers[router] == &kmeans_router ? kmeans_centre_count(points) : 0,
                   book->scale};
    training *made = training_new(generation, lesson_bytes(&head));
    if (made == NULL) return NULL;
    memset(made->bytes, 0, made->size);
    memcpy(made->bytes, &head, sizeof head);
    memcpy(made->bytes + sizeof head, book->mean, book->dimension * sizeof(double));
    float *basis = (float *)(made->bytes + basis_offset(&head));
    for (ptrdiff_t axis = 0; axis < book->dimension; axis++)
        memcpy(basis + axis * size, book->basis + axis * book->size, size * sizeof *basis);
    return made;
}

static effort target_effort(const ground *ground, const finder *finder) {
    int level = level_of_recall(target_recall(&ground->tuning));
    return effort_at_level(finder, MIN(level, LEVELS - 1), 10);
}

typedef struct choice {
    int size;
    uint32_t router;
    double cost;
} choice;

/* Builds a candidate on a sample, and keeps it if it promises to be the cheapest on all the points. Efforts grow about
 * as the square root and the fourth root of their number. */
static znear_status try_out(const ground *ground, const codebook *book, const cargo *sample, size_t points,
                            choice candidate, uint32_t *order, choice *best) {
    training *trial = draft(ground, book, candidate.size, candidate.router, sample->count);
    if (trial == NULL) return FAIL_MEMORY();
    finder finder = {0};
    read_lesson(ground, trial, &finder);
    znear_status status = finder_build(&finder, ground, sample, true, TRIAL_QUERIES, order);
    if (status == ZNEAR_OK) {
        effort needed = target_effort(ground, &finder);
        double growth = sqrt((double)points / (double)sample->count);
        finder.count = points;
        needed =
            (effort){(uint32_t)MIN(needed.checks * growth, (double)points), (uint32_t)(needed.rerank * sqrt(growth))};
        candidate.cost = effort_cost(&finder, needed);
        if (candidate.cost < best->cost) *best = candidate;
    }
    finder_release(&finder);
    training_release(trial);
    return status;
}

/* Tries longer codes for as long as they pay, and then a forest with the best of them. */
static znear_status choose(const ground *ground, const codebook *book, const cargo *all, uint32_t *order,
                           choice *best) {
    cargo sample = *all;
    sample.count = MIN(all->count, TRIAL_POINTS);
    point_ref *refs = znear_malloc(sample.count * sizeof(point_ref));
    if (refs == NULL) return FAIL_MEMORY();
    dice dice = {4};
    for (size_t i = 0; i < sample.count; i++) refs[i] = all->refs[dice_sample(&dice, i, sample.count, all->count)];
    sample.refs = refs;
    *best = (choice){.cost = INFINITY};
    znear_status status = ZNEAR_OK;
    for (int size = MIN(32, book->size), last = 0; status == ZNEAR_OK && last < book->size && best->size >= last / 2;
         last = size, size = MIN(2 * size, book->size))
        status = try_out(ground, book, &sample, all->count, (choice){size, 0}, order, best);
    if (status == ZNEAR_OK) status = try_out(ground, book, &sample, all->count, (choice){best->size, 1}, order, best);
    znear_free(refs);
    return status;
}

static znear_status learn(ground *ground, const cargo *cargo, finder *finder, uint32_t *order) {
    int dimension = ground->space.width, longest = MIN((int)round_up((size_t)dimension, CODES), MAX_CODE_BYTES);
    bool chooses = ground->kind == &auto_vectors_kind;
    choice chosen = {MIN(longest, dimension <= 256 ? 64 : 128), !may_use(ground, routers[0])};
    codebook book = blank_codebook(ground, chooses ? longest : chosen.size);
    double *mean = znear_malloc(dimension * (sizeof(double) + book.size * sizeof(float)));
    if (mean == NULL) return FAIL_MEMORY();
    znear_status status = codebook_learn(&book, cargo, mean, (float *)(mean + dimension));
    if (status == ZNEAR_OK && chooses) status = choose(ground, &book, cargo, order, &chosen);
    training *learnt = status == ZNEAR_OK ? draft(ground, &book, chosen.size, chosen.router, cargo->count) : NULL;
    znear_free(mean);
    TRY(status);
    if (learnt == NULL) return FAIL_MEMORY();

    training_release(ground->training);
    ground->training = learnt;
    training_read(ground, finder);
    TRY(finder_build(finder, ground, cargo, true, QUERIES, order));
    lesson *head = (lesson *)learnt->bytes;
    head->cost = effort_cost(finder, target_effort(ground, finder));
    head->checksum = checksum_of(learnt->bytes, learnt->size, ground);
    return ZNEAR_OK;
}

/* A training serves until the points have doubled or halved in number, or have drifted so far from it that a search
 * costs twice as much. */
znear_status training_apply(ground *ground, const cargo *cargo, finder *finder, uint32_t *order) {
    const lesson *head = ground->training != NULL ? (const lesson *)ground->training->bytes : NULL;
    if (head != NULL && cargo->count <= 2 * head->points && 2 * cargo->count >= head->points) {
        training_read(ground, finder);
        TRY(finder_build(finder, ground, cargo, false, QUERIES, order));
        if (effort_cost(finder, target_effort(ground, finder)) <= 2 * head->cost) return ZNEAR_OK;
        finder_release(finder);
    }
    return learn(ground, cargo, finder, order);
}

#include "kinds/vectors/inverted_file.h"

#include "base/rank.h"

void cell_lists_release(cell_lists *lists) {
    znear_free(lists->starts);
    znear_free(lists->rows);
    znear_free(lists->partners);
}

void inverted_file_release(inverted_file *file) {
    znear_free(file->offsets);
    znear_free(file->memory);
}

void inverted_file_rotate(const inverted_file *file, const codebook *book, float *vector) {
    memset(vector + book->dimension, 0, (size_t)(file->format.length - book->dimension) * sizeof *vector);
    file->kernels->rotate(vector, file->format.length);
}

typedef struct file_builder {
    inverted_file *file;
    const codebook *book;
    const rebuild_input *input;
    const uint32_t *order;
    double log_squares; /* the sum over all listings */
    ranked *residuals;  /* the least square of each row's */
} file_builder;

/* The listings of one cell. */
typedef struct cell_list {
    const uint32_t *rows, *partners;
    size_t count;
} cell_list;

/* Centres the vector of a row, and returns its square. */
static float read_row(const file_builder *self, uint32_t row, float *vector) {
    return codebook_centre(self->book, self->input->refs[self->order[row]], vector);
}

/* The squares of the centred points that went into a mean. */
typedef struct mean_squares {
    float usual, greatest;
} mean_squares;

/* The mean of the cell's points whose square is below `limit`, in all their dimensions. */
static znear_status find_mean(const file_builder *self, cell_list list, float limit, float *mean,
                              mean_squares *squares) {
    ALIGNED float vector[ZNEAR_MAX_DIMENSION];
    ALIGNED double sums[ZNEAR_MAX_DIMENSION];
    int dimension = self->book->dimension;
    size_t count = 0;
    float logs = 0;
    memset(sums, 0, (size_t)dimension * sizeof *sums);
    squares->greatest = 0;
    for (size_t i = 0; i < list.count; i++) {
        CHECK_CANCELLED(self->input);
        float square = read_row(self, list.rows[i], vector);
        if (!(square < limit)) continue;
        for (int axis = 0; axis < dimension; axis++) sums[axis] += vector[axis];
        logs += logf(1 + square);
        squares->greatest = MAX(squares->greatest, square);
        count++;
    }
    for (int axis = 0; axis < dimension; axis++) mean[axis] = (float)(sums[axis] / (double)MAX(count, 1));
    squares->usual = expf(logs / (float)MAX(count, 1));
    return ZNEAR_OK;
}

/* An outlier would draw the centre away from the other points. Their residuals would then be nearly the same, and so
 * would their codes, so outliers are left out. */
static znear_status find_centre(const file_builder *self, cell_list list, float *centre) {
    mean_squares squares;
    TRY(find_mean(self, list, FARTHEST_SQUARE, centre, &squares));
    float limit = 256 * squares.usual;
    return squares.greatest < limit ? ZNEAR_OK : find_mean(self, list, limit, centre, &squares);
}

/* Returns the square of the residual. */
static float encode_row(const file_builder *self, uint32_t row, const float *centre, char *block, int lane) {
    const inverted_file *file = self->file;
    listing_tail *tail = listing_tail_of(block, file->format);
    ALIGNED float residual[ZNEAR_MAX_DIMENSION];
    float own_square = read_row(self, row, residual);
    if (!(own_square < FARTHEST_SQUARE)) {
        tail->square[lane] = is_dot(self->book) ? -FARTHEST_SQUARE : FARTHEST_SQUARE;
        return FARTHEST_SQUARE;
    }
    for (int axis = 0; axis < self->book->dimension; axis++) residual[axis] -= centre[axis];
    inverted_file_rotate(file, self->book, residual);
    file->kernels->encode(file->format, residual, block, lane);
    float square = tail->square[lane];
    if (is_dot(self->book)) tail->square[lane] -= own_square; /* |q - x|² - |x|² = |q|² - 2 q.x */
    return square;
}

static size_t cell_bytes(residual_format format, size_t listings) {
    return (size_t)format.length * sizeof(float) + round_up(listings, CODES) / CODES * residual_block_bytes(format);
}

/* Cells are added in order. */
static znear_status add_cell(file_builder *self, uint32_t cell, cell_list list) {
    const inverted_file *file = self->file;
    file->offsets[cell + 1] = file->offsets[cell] + cell_bytes(file->format, list.count);
    float *centre = (float *)inverted_file_cell(file, cell);
    TRY(find_centre(self, list, centre));

    char *block = (char *)(centre + file->format.length);
    for (size_t first = 0; first < list.count; first += CODES, block += residual_block_bytes(file->format)) {
        CHECK_CANCELLED(self->input);
        listing_tail *tail = listing_tail_of(memset(block, 0, residual_block_bytes(file->format)), file->format);
        for (int lane = 0; lane < CODES; lane++) tail->square[lane] = INFINITY;
        for (int lane = 0; lane < (int)MIN(list.count - first, CODES); lane++) {
            uint32_t row = tail->row[lane] = list.rows[first + lane];
            tail->partner[lane] = list.partners != NULL ? list.partners[first + lane] : no_partner(file->cells);
            float square = encode_row(self, row, centre, block, lane);
            self->log_squares += logf(1 + square);
            self->residuals[row].key = MIN(self->residuals[row].key, square);
        }
    }
    inverted_file_rotate(file, self->book, centre);
    return ZNEAR_OK;
}

static znear_status add_cells(file_builder *self, const cell_lists *lists) {
    double crowding = 0;
    for (uint32_t cell = 0; cell < lists->cells; cell++) {
        size_t first = lists->starts[cell];
        cell_list list = {lists->rows + first, lists->partners + first, lists->starts[cell + 1] - first};
        TRY(add_cell(self, cell, list));
        crowding += (double)list.count * (double)list.count;
    }
    double listings = (double)lists->starts[lists->cells];
    self->file->cost = crowding / listings * exp(self->log_squares / listings);
    return ZNEAR_OK;
}

/* ---- Strays ----
 *
 * Under dot, a point far from its centres can be the best answer to queries that rank those centres low, and nothing
 * that a search sees would hint at it. So every search scans the farthest such points too.
 *
 * Under the other metrics, such points matter to queries that are far from every centre themselves. The centres say
 * little about which of those are near each other, so these queries scan them. */

static size_t most_strays(size_t rows) {
    return MIN(rows / 16, (size_t)(8 * sqrt((double)rows)));
}

static znear_status add_strays(file_builder *self) {
    size_t rows = self->input->count;
    size_t most = most_strays(rows);
    uint32_t *strays = znear_malloc(most * sizeof *strays);
    if (strays == NULL) return FAIL_MEMORY();
    double usual = rank_quantile(self->residuals, rows, 0.5);
    double least = (is_dot(self->book) ? 2 : 16) * usual;
    rank_select(self->residuals, rows, rows - most);
    cell_list list = {strays};
    for (const ranked *each = self->residuals + rows - most; each != self->residuals + rows; each++)
        if (each->key > least) strays[list.count++] = each->row;
    self->file->stray_reach = list.count == 0 ? INFINITY : is_dot(self->book) ? 0 : (float)(least / 4);
    znear_status status = add_cell(self, (uint32_t)self->file->cells, list);
    znear_free(strays);
    return status;
}

static znear_status add_cells_and_strays(file_builder *self, const cell_lists *lists) {
    size_t rows = self->input->count;
    self->residuals = znear_malloc(rows * sizeof *self->residuals);
    if (self->residuals == NULL) return FAIL_MEMORY();
    for (uint32_t row = 0; row < rows; row++) self->residuals[row] = (ranked){INFINITY, row};
    znear_status status = add_cells(self, lists);
    if (status == ZNEAR_OK) status = add_strays(self);
    znear_free(self->residuals);
    return status;
}

znear_status inverted_file_build(inverted_file *file, const codebook *book, int bits, const cell_lists *lists,
                                 const rebuild_input *input, const uint32_t *order) {
    file->kernels = residual_kernels_for(book->space);
    file->format = (residual_format){(int)round_up((size_t)book->dimension, bits == 1 ? 32 : 16), bits};
    file->cells = lists->cells;
    size_t bytes = cell_bytes(file->format, most_strays(input->count));
    for (size_t cell = 0; cell < lists->cells; cell++)
        bytes += cell_bytes(file->format, lists->starts[cell + 1] - lists->starts[cell]);
    file->offsets = znear_calloc(lists->cells + 2, sizeof *file->offsets);
    file->memory = allocate_large(bytes);
    if (file->offsets == NULL || file->memory == NULL) return FAIL_MEMORY();
    file->bytes = bytes + lists->cells * sizeof *file->offsets;

    file_builder builder = {file, book, input, order};
    return add_cells_and_strays(&builder, lists);
}

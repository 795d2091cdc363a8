#include "kinds/vectors/codes.h"

#include "kinds/vectors/residuals.h"

ISA_TABLE(vector_kernels, vector_kernel_table);
ISA_TABLE(residual_kernels, residual_kernel_table);

isa code_isa(const space *space) {
    isa isa = space->kernels->isa;
#if defined(__x86_64__)
    if (isa == ISA_AVX512 && !__builtin_cpu_supports("avx512vnni")) isa = ISA_AVX2;
#endif
    return isa;
}

const vector_kernels *vector_kernels_for(const space *space) {
    return vector_kernel_table[code_isa(space)];
}

const residual_kernels *residual_kernels_for(const space *space) {
    return residual_kernel_table[code_isa(space)];
}

static const uint32_t BIASES = CODE_BIAS * 0x01010101U;

code_tail *code_store_bytes(char *blocks, int size, size_t row, const int8_t *bytes) {
    char *block = code_block(blocks, size, row);
    for (size_t at = 0; at < (size_t)size; at += 4) {
        uint32_t four;
        memcpy(&four, bytes + at, 4);
        memcpy(block + at * CODES + row % CODES * 4, &(uint32_t){four ^ BIASES}, 4);
    }
    return code_tail_of(block, size);
}

void code_store(char *blocks, int size, size_t row, const code *code) {
    code_tail *tail = code_store_bytes(blocks, size, row, code->bytes);
    tail->rank[row % CODES] = code->rank;
    tail->square[row % CODES] = code->square;
    tail->slack[row % CODES] = code->slack;
}

void code_load(const char *blocks, int size, size_t row, code *code) {
    const char *block = code_block(blocks, size, row);
    for (size_t at = 0; at < (size_t)size; at += 4) {
        uint32_t four;
        memcpy(&four, block + at * CODES + row % CODES * 4, 4);
        memcpy(code->bytes + at, &(uint32_t){four ^ BIASES}, 4);
    }
    code_complete(code, size);
    code->rank = code_tail_of(block, size)->rank[row % CODES];
    code->slack = code_tail_of(block, size)->slack[row % CODES];
}

void code_complete(code *code, int size) {
    int32_t square = 0, sum = 0;
    for (int at = 0; at < size; at += CODES)
        for (int i = 0; i < CODES; i++) {
            square += code->bytes[at + i] * code->bytes[at + i];
            sum += code->bytes[at + i];
        }
    memset(code->bytes + size, 0, code_row_bytes(size) - (size_t)size);
    code->square = square;
    code->sum = sum;
    code->rank = square;
}

znear_status candidate_pool_begin(candidate_pool *pool, size_t wanted) {
    size_t room = 3 * wanted + 256, stride = room + 2 * (size_t)CODES;
    TRY(buffer_reserve(&pool->memory, 2 * stride, sizeof(int32_t)));
    pool->scores = pool->memory.data;
    pool->rows = (uint32_t *)pool->memory.data + stride;
    pool->count = 0;
    pool->wanted = wanted;
    pool->room = room;
    pool->threshold = INT32_MAX - 1;
    return ZNEAR_OK;
}

char *code_blocks_new(int size, size_t count) {
    char *blocks = allocate_large(code_blocks_bytes(size, count));
    return blocks != NULL ? memset(blocks, 0, code_blocks_bytes(size, count)) : NULL;
}

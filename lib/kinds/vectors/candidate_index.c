#include "kinds/vectors/candidate_index.h"

void cell_ranking_release(cell_ranking *ranking) {
    znear_free(ranking->visited.data);
    znear_free(ranking->next.memory.data);
    znear_free(ranking->memory.data);
}

/* The error of a code falls as its bits and its dimensions grow. A forest lists each row many times, in fewer bits. */
static int bits_for(const candidate_index *index) {
    int dimension = index->book.dimension;
    int bits = dimension <= 64 ? 4 : dimension <= 400 ? 2 : 1;
    return index->quantizer->has_centres ? bits : MAX(bits / 2, 1);
}

znear_status candidate_index_build(candidate_index *index, const znear_tuning *tuning, const rebuild_input *input,
                                   uint32_t *order) {
    cell_lists lists = {0};
    for (uint32_t row = 0; row < input->count; row++) order[row] = row;
    znear_status status = index->quantizer->build(index, tuning, input, order, &lists);
    if (status == ZNEAR_OK)
        status = inverted_file_build(&index->file, &index->book, bits_for(index), &lists, input, order);
    cell_lists_release(&lists);
    index->bytes += index->file.bytes;
    return status;
}

void candidate_index_release(candidate_index *index) {
    if (index->quantizer_data != NULL) index->quantizer->release(index);
    inverted_file_release(&index->file);
    znear_free(index->blocks);
    *index = (struct candidate_index){0};
}

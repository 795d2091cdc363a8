#include "kinds/morton/forecast.h"

#include "kinds/morton/kernels.h"

static bool gains(const list *list) {
    return list->root->lane >= 3 && list->format.dims <= FORECAST_DIMS;
}

void forecast_note(forecast *forecast, const list *list, const coming_rows *rows) {
    const space *space = list->format.space;
    forecast->count = forecast->next = 0;
    if (!gains(list)) return;
    for (size_t i = 0; i < rows->count; i++) {
        if (rows->destinations[i] == NULL) continue;
        double *point = forecast->points + (ptrdiff_t)forecast->count++ * space->width;
        for (int axis = 0; axis < space->width; axis++) point[axis] = rows->destinations[i][axis];
    }
    space_keys(space, forecast->points, (size_t)space->width, forecast->count, forecast->keys);
}

void forecast_note_leaf(forecast *forecast, const list *list, const block *leaf) {
    ptrdiff_t dims = list->format.dims;
    if (gains(list)) memcpy(forecast->keys + forecast->count++ * dims, block_origin(leaf), dims * sizeof(double));
}

void forecast_descend(forecast *forecast, const list *list) {
    if (forecast->count > 0) list->format.kernels->foresee(&list->format, list->root, forecast);
}

/* As far as it still leads through nodes. */
static void follow(const uint8_t *entries, list *list) {
    path *way = &list->way;
    block *node = list->root;
    for (way->depth = 0; way->depth < FORECAST_DEPTH;) {
        int entry = way->entries[way->depth] = entries[way->depth];
        way->nodes[way->depth++] = node;
        if (entry >= node->count || (node->leaves >> entry & 1)) return;
        node = links_of(node, list->format.dims)->child[entry];
    }
}

void forecast_aim(forecast *forecast, list *list, const double *point, uint64_t tie) {
    ptrdiff_t next = forecast->next, width = list->format.space->width, dims = list->format.dims;
    bool foreseen = next < forecast->count;
    for (int axis = 0; foreseen && axis < width; axis++)
        foreseen = point[axis] == forecast->points[next * width + axis];
    if (!foreseen) return list_aim(list, point, tie);
    for (int axis = 0; axis < dims; axis++) list->aim.key[axis] = forecast->keys[next * dims + axis];
    list->aim.tie = tie;
    follow(forecast->entries[forecast->next++], list);
    list->format.kernels->descend((int)dims, list->root, &list->aim, true, &list->way);
}

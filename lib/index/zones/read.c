#include "index/zones/read.h"

size_t zone_region_bytes(const znear_view *view, point_ref zone) {
    const space *space = view_space(view);
    znear_regions region = fence_source(zone_fence(view, zone), space);
    const znear_polygons *polygon = &region.polygons;
    size_t numbers = region.shape == ZNEAR_POLYGON
                         ? 2 * polygon->vertex_count + polygon->ring_count + polygon->part_count
                         : 2 * (size_t)space->width;
    return (1 + numbers) * sizeof(double);
}

void results_release_fences(results_memory *memory) {
    while (memory->fence_count > 0) fence_release(results_fences(memory)[--memory->fence_count]);
}

znear_status results_add_regions(znear_results *results, const znear_view *view, const selection *selection,
                                 size_t rows) {
    results_memory *memory = results->memory;
    const point_ref *zones = memory->refs.data;
    size_t bytes = 0;
    for (size_t row = 0; row + 1 < rows; row++) bytes += zone_region_bytes(view, zones[row]);
    if (bytes > selection->max_bytes) return FAIL_TOO_LARGE(selection);
    results_release_fences(memory);
    TRY(buffer_reserve(&memory->fences, rows + 1, sizeof(fence *)));
    TRY(buffer_reserve(&memory->regions, rows + 1, sizeof(znear_regions)));
    znear_regions *regions = memory->regions.data;
    for (size_t row = 0; row < rows; row++) {
        fence *kept = results_fences(memory)[memory->fence_count++] = fence_retain(zone_fence(view, zones[row]));
        regions[row] = fence_source(kept, view_space(view));
    }
    results->regions = regions;
    return ZNEAR_OK;
}

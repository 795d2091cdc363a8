/* The builder's passes over lists of sites. */
#include "kernels/kernels.h"
#include "kernels/simd.h"
#include "kinds/voronoi/cover.h"

_Static_assert((int)DOUBLES <= SITE_PADDING, "a vector ends within the padding");

#define EACH_AXIS _Pragma("GCC unroll 4") for (int axis = 0; axis < dims; axis++)

INLINE doubles column_at(const site_list *sites, int column, size_t first) {
    return *(const doubles *)(sites->columns[column] + first);
}

INLINE site site_at(int dims, const site_list *sites, size_t which) {
    site found = {.row = (uint32_t)sites->columns[dims][which]};
    EACH_AXIS found.at[axis] = sites->columns[axis][which];
    return found;
}

/* ---- Choosing lanes ---- */

/* Two bits for each lane, as ints_compress() takes them. */
INLINE uint32_t halves_of(longs chosen) {
    return ints_at_most((ints)chosen, ints_all(-1));
}

INLINE size_t lanes_in(uint32_t halves) {
    return (size_t)__builtin_popcount(halves) / 2;
}

INLINE void store_lanes(double *to, doubles values, uint32_t halves) {
    ints_compress((int32_t *)to, (ints)values, halves);
}

/* The least value that each lane has seen, and where it first saw it. Starts as no_least(). */
typedef struct least_so_far {
    doubles values;
    longs firsts;
} least_so_far;

INLINE least_so_far no_least(void) {
    return (least_so_far){doubles_all(INFINITY)};
}

INLINE void note_least(least_so_far *least, doubles values, size_t first) {
    longs lower = values < least->values;
    least->values = doubles_select(lower, values, least->values);
    least->firsts = (lower & longs_all((int64_t)first)) | (~lower & least->firsts);
}

/* The earliest among equals, whatever the width of a vector. */
INLINE size_t place_of_least(const least_so_far *least) {
    double lowest = least->values[0];
#pragma GCC unroll 8
    for (int lane = 1; lane < DOUBLES; lane++) lowest = MIN(lowest, least->values[lane]);
    size_t place = SIZE_MAX;
    for (uint32_t lanes = ~doubles_below(doubles_all(lowest), least->values) & low_bits(DOUBLES); lanes != 0;) {
        int lane = pop_bit(&lanes);
        place = MIN(place, (size_t)least->firsts[lane] + lane);
    }
    return place;
}

INLINE site nearest_site(int dims, const site_list *sites, const double *point) {
    least_so_far nearest = no_least();
    for (size_t first = 0; first < sites->count; first += DOUBLES) {
        doubles square = {0};
        EACH_AXIS {
            doubles apart = column_at(sites, axis, first) - point[axis];
            square += apart * apart;
        }
        note_least(&nearest, square, first);
    }
    return site_at(dims, sites, place_of_least(&nearest));
}

/* ---- The sites that matter ---- */

/* |x - p|² - |x - b|² is linear in x, so its least value in the box is at a corner. The arguments are copied, since the
 * compiler must assume that a vector's store changes anything. */
INLINE size_t keep_sites(int dims, const cell_box box, const site_list sites, site_list *out) {
    site_list kept = *out;
    const site b = nearest_site(dims, &sites, box.centre);
    EACH_AXIS kept.columns[axis][0] = b.at[axis];
    kept.columns[dims][0] = b.row;
    kept.count = 1;
    size_t inside = 0;
    for (size_t first = 0; first < sites.count; first += DOUBLES) {
        doubles least = {0};
        doubles outside = {0};
        EACH_AXIS {
            doubles apart = b.at[axis] - column_at(&sites, axis, first);
            doubles offset = box.centre[axis] - column_at(&sites, axis, first);
            least += apart * (offset + (box.centre[axis] - b.at[axis])) - doubles_abs(apart) * (2 * box.half[axis]);
            outside = doubles_max(outside, doubles_abs(offset) - box.half[axis]);
        }
        uint32_t matter = halves_of(least < 0);
        inside += lanes_in(matter & halves_of(outside == 0));
        EACH_AXIS store_lanes(kept.columns[axis] + kept.count, column_at(&sites, axis, first), matter);
        store_lanes(kept.columns[dims] + kept.count, column_at(&sites, dims, first), matter);
        kept.count += lanes_in(matter);
    }
    sites_pad(dims, &kept);
    out->count = kept.count;
    return inside;
}

static size_t sites_that_matter(int dims, const cell_box *box, const site_list *sites, site_list *kept) {
    switch (dims) {
    case 1: return keep_sites(1, *box, *sites, kept);
    case 2: return keep_sites(2, *box, *sites, kept);
    case 3: return keep_sites(3, *box, *sites, kept);
    default: return keep_sites(VORONOI_DIMS, *box, *sites, kept);
    }
}

/* ---- Representatives ---- */

/* Makes r a representative, and leaves open those of `sites` that it does not cover alone. |x - r|² - ratio |x - p|² is
 * concave and separates by axis, so its peak, clamped to the box, is the worst place. */
INLINE void choose(int dims, site_cover *cover, const cell_box box, const site_list sites, const site r) {
    const double ratio = cover->ratio;
    const double beyond = 1 / (ratio - 1);
    const bool is_first = cover->count == 0;
    double *const excesses = cover->excess;
    site_list open = cover->open;
    open.count = 0;
    for (size_t first = 0; first < sites.count; first += DOUBLES) {
        doubles p[VORONOI_DIMS];
        doubles worst_to_r = {0}, worst_to_p = {0}, z_to_r = {0}, z_to_p = {0};
        EACH_AXIS {
            doubles low = doubles_all(box.centre[axis] - box.half[axis]);
            doubles high = doubles_all(box.centre[axis] + box.half[axis]);
            p[axis] = column_at(&sites, axis, first);
            doubles worst = doubles_min(doubles_max(p[axis] + (p[axis] - r.at[axis]) * beyond, low), high);
            doubles z = doubles_min(doubles_max(p[axis], low), high);
            worst_to_r += (worst - r.at[axis]) * (worst - r.at[axis]);
            worst_to_p += (worst - p[axis]) * (worst - p[axis]);
            z_to_r += (z - r.at[axis]) * (z - r.at[axis]);
            z_to_p += (z - p[axis]) * (z - p[axis]);
        }
        doubles excess = z_to_r - ratio * z_to_p;
        if (!is_first) excess = doubles_min(excess, *(const doubles *)(excesses + first));
        uint32_t uncovered = halves_of(worst_to_r > ratio * worst_to_p);
        store_lanes(open.columns[dims] + open.count, column_at(&sites, dims, first), uncovered);
        store_lanes(excesses + open.count, excess, uncovered);
        EACH_AXIS store_lanes(open.columns[axis] + open.count, p[axis], uncovered);
        open.count += lanes_in(uncovered);
    }
    sites_pad(dims, &open);
    *(doubles *)(excesses + open.count) = doubles_all(-INFINITY);
    cover->open.count = open.count;
    cover->chosen[cover->count++] = r;
}

INLINE size_t least_covered(const site_cover *cover) {
    least_so_far margin = no_least();
    for (size_t first = 0; first < cover->open.count; first += DOUBLES)
        note_least(&margin, -*(const doubles *)(cover->excess + first), first);
    return place_of_least(&margin);
}

/* The last one takes its place, and padding that of the last. */
INLINE void close_site(int dims, site_cover *cover, size_t which) {
    size_t last = --cover->open.count;
    for (int column = 0; column <= dims + 1; column++) {
        double *values = column <= dims ? cover->open.columns[column] : cover->excess;
        values[which] = values[last];
        values[last] = values[last + 1];
    }
}

/* The sites that are least covered come first, so a cell that needs too many fails before it solves many linear
 * programs. Where a site is not covered, the site that is truly nearest there joins, and that one is still open. */
INLINE bool cover_all(int dims, site_cover *cover, const cell_box *box, const site_list *sites) {
    cover->count = 0;
    choose(dims, cover, *box, *sites, site_at(dims, sites, 0));
    while (cover->open.count > 0) {
        size_t which = least_covered(cover);
        const site p = site_at(dims, &cover->open, which);
        double worst[VORONOI_DIMS];
        EACH_AXIS worst[axis] = clamp_to(box, axis, p.at[axis]);
        if (cover->excess[which] <= 0 && cover_together(cover, box, &p, worst))
            close_site(dims, cover, which);
        else if (cover->count < cover->most)
            choose(dims, cover, *box, cover->open, nearest_site(dims, &cover->open, worst));
        else
            return false;
    }
    return true;
}

static bool cover_sites(site_cover *cover, const cell_box *box, const site_list *sites) {
    switch (cover->dims) {
    case 1: return cover_all(1, cover, box, sites);
    case 2: return cover_all(2, cover, box, sites);
    case 3: return cover_all(3, cover, box, sites);
    default: return cover_all(VORONOI_DIMS, cover, box, sites);
    }
}

const cover_kernels PER_ISA(cover_kernel_table) = {sites_that_matter, cover_sites};

#include "kinds/vectors/listing.h"

/* Costs are in bytes read. Following a posting, testing its row and waiting for it take as long as a scan takes
 * over POSTING_BYTES. */
enum { POSTING_BYTES = 1536, LEAST_SCAN_BYTES = 64, MOST_SCAN_BYTES = 256, CHECK_BYTES = 40 };

/* The codes that an approximate search with no filter reads. */
enum { USUAL_CHECKS = 3000, CHECKS_PER_NEIGHBOUR = 30 };

size_t vector_listing_limit(const schema *schema, size_t rows, const knn_limits *limits, size_t k) {
    double point_bytes = (double)(row_bytes(schema->width) + POSTING_BYTES);
    double scan_bytes = MIN(MAX(schema->dimension, LEAST_SCAN_BYTES), MOST_SCAN_BYTES);
    double most = (double)rows * scan_bytes / point_bytes;
    if (!knn_limits_approximate(limits)) return (size_t)most;

    /* With m matches it reads rows / m times as many codes, so the two costs meet at a square root. */
    double checks = (double)(limits->checks > 0 ? limits->checks : MAX(USUAL_CHECKS, CHECKS_PER_NEIGHBOUR * k));
    return (size_t)MIN(most, sqrt(CHECK_BYTES * checks * (double)rows / point_bytes));
}

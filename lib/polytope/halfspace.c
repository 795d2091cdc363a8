#include "polytope/halfspace.h"

double normalise(int dims, const double *vector, double *unit) {
    double largest = largest_size(dims, vector);
    for (int k = 0; k < dims; k++) unit[k] = vector[k] / largest;
    double length = sqrt(inner_product(dims, unit, unit));
    for (int k = 0; k < dims; k++) unit[k] /= length;
    return largest * length;
}

void halfspace_scale(int dims, const double *row, double *scaled) {
    double largest = largest_size(dims, row);
    if (largest == 0) {
        for (int k = 0; k < dims; k++) scaled[k] = k == 0;
        scaled[dims] = FAR_AWAY;
        return;
    }
    int exponent = ilogb(largest);
    for (int k = 0; k <= dims; k++) scaled[k] = ldexp(row[k], -exponent);
    scaled[dims] = MIN(MAX(scaled[dims], -FAR_AWAY), FAR_AWAY);
}

double halfspace_slack(int dims, const double *scaled, const double *point) {
    double sum = scaled[dims], lost = 0;
    for (int k = 0; k < dims; k++) {
        double term = -scaled[k] * point[k], total = sum + term, term_kept = total - sum;
        lost += fma(-scaled[k], point[k], -term) + ((sum - (total - term_kept)) + (term - term_kept));
        sum = total;
    }
    return sum + lost;
}

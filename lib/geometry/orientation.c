/* The determinant is summed in fixed point, wide enough for the product of any two doubles. Floating-point expansions
 * would be shorter, but are not exact once a product underflows. */
#include "geometry/orientation.h"

enum { DIGIT_BITS = 32, PRODUCT_DIGITS = 4, SUM_DIGITS = 2 * 2047 / DIGIT_BITS + PRODUCT_DIGITS + 1 };

/* The magnitude is the mantissa times 2^(exponent - 1075). */
static uint64_t mantissa_of(double value, int *exponent) {
    int stored = (int)(bits_of(value) >> 52 & 2047);
    *exponent = MAX(stored, 1);
    return (bits_of(value) & ((UINT64_C(1) << 52) - 1)) | (uint64_t)(stored != 0) << 52;
}

/* Carries are left for the end. */
static void add_product(int64_t *digits, double a, double b) {
    int a_exponent, b_exponent;
    unsigned __int128 product = (unsigned __int128)mantissa_of(a, &a_exponent) * mantissa_of(b, &b_exponent);
    int place = (a_exponent + b_exponent) / DIGIT_BITS, shift = (a_exponent + b_exponent) % DIGIT_BITS;
    int64_t sign = (a < 0) == (b < 0) ? 1 : -1;
    for (int i = 0; i < PRODUCT_DIGITS; i++) {
        uint64_t shifted = (uint64_t)(uint32_t)(product >> (i * DIGIT_BITS)) << shift;
        digits[place + i] += sign * (int64_t)(shifted & UINT32_MAX);
        digits[place + i + 1] += sign * (int64_t)(shifted >> DIGIT_BITS);
    }
}

int exact_orientation(const double *a, const double *b, const double *point) {
    if ((a[0] == b[0] || a[1] == point[1]) && (a[1] == b[1] || a[0] == point[0])) return 0;
    int64_t digits[SUM_DIGITS] = {0};
    add_product(digits, a[0], b[1]);
    add_product(digits, -a[1], b[0]);
    add_product(digits, b[0], point[1]);
    add_product(digits, -b[1], point[0]);
    add_product(digits, point[0], a[1]);
    add_product(digits, -point[1], a[0]);
    int64_t carry = 0;
    bool nonzero = false;
    for (int i = 0; i < SUM_DIGITS; i++) {
        carry += digits[i];
        nonzero |= (uint32_t)carry != 0;
        carry >>= DIGIT_BITS;
    }
    return carry < 0 ? -1 : carry > 0 || nonzero;
}

/* 10^n is 5^n * 2^n, and 5^n fits in 64 bits up to n = 27. So for numbers of everyday size one 128-bit product or
 * quotient is exact, and needs no table of approximations. All others go to the C library. */
#include "digits.h"

#include <endian.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

typedef unsigned __int128 uint128;

enum { MAX_POWER = 27, MAX_DIGITS = 19, FRACTION_BITS = 52, EXPONENT_BIAS = 1023 };

static const uint64_t powers_of_five[MAX_POWER + 1] = {1,
                                                       5,
                                                       25,
                                                       125,
                                                       625,
                                                       3125,
                                                       15625,
                                                       78125,
                                                       390625,
                                                       1953125,
                                                       9765625,
                                                       48828125,
                                                       244140625,
                                                       1220703125,
                                                       6103515625,
                                                       30517578125,
                                                       152587890625,
                                                       762939453125,
                                                       3814697265625,
                                                       19073486328125,
                                                       95367431640625,
                                                       476837158203125,
                                                       2384185791015625,
                                                       11920928955078125,
                                                       59604644775390625,
                                                       298023223876953125,
                                                       1490116119384765625,
                                                       7450580596923828125};

typedef union double_bits {
    uint64_t bits;
    double value;
} double_bits;

static uint64_t power_of_ten(int exponent) {
    return powers_of_five[exponent] << exponent;
}

/* ---- Reading ---- */

bool digits_to_unsigned(const char *text, size_t size, uint64_t *value) {
    uint64_t number = 0;
    *value = 0;
    for (size_t i = 0; i < size; i++)
        if (text[i] < '0' || text[i] > '9' || __builtin_mul_overflow(number, 10, &number) ||
            __builtin_add_overflow(number, (uint64_t)(text[i] - '0'), &number))
            return false;
    *value = number;
    return size > 0;
}

/* The value of eight characters, if all are digits. Each step joins neighbouring groups of digits. */
static bool read_eight_digits(const char *at, uint64_t *value) {
    uint64_t lanes;
    memcpy(&lanes, at, sizeof lanes);
    lanes = le64toh(lanes) ^ 0x3030303030303030;
    if (((lanes + 0x7676767676767676) | lanes) & 0x8080808080808080) return false;
    lanes = (lanes * 10 + (lanes >> 8)) & 0x00ff00ff00ff00ff;
    lanes = (lanes * 100 + (lanes >> 16)) & 0x0000ffff0000ffff;
    *value = (uint32_t)(lanes * 10000 + (lanes >> 32));
    return true;
}

/* Appends a run of digits to *number, which may wrap. Returns the end of the run. */
static inline const char *append_digits(const char *at, const char *end, uint64_t *number) {
    uint64_t sum = *number;
    for (uint64_t eight; end - at >= 8 && read_eight_digits(at, &eight); at += 8) sum = sum * 100000000 + eight;
    for (; at < end && *at >= '0' && *at <= '9'; at++) sum = sum * 10 + (uint64_t)(*at - '0');
    *number = sum;
    return at;
}

static double divide_by_power_of_ten(uint64_t number, int exponent) {
    if (number < UINT64_C(1) << 53 && exponent < MAX_DIGITS) /* Both are exact, so only the division rounds. */
        return (double)(int64_t)number / (double)(int64_t)power_of_ten(exponent);
    if (number == 0) return 0;
    int number_shift = __builtin_clzll(number), divisor_shift = __builtin_clzll(powers_of_five[exponent]);
    uint128 dividend = (uint128)(number << number_shift) << 62;
    uint64_t divisor = powers_of_five[exponent] << divisor_shift, quotient = (uint64_t)(dividend / divisor);
    /* The quotient has 62 or 63 bits, so its last can stand for the remainder when it is rounded to 53. */
    quotient |= (uint128)quotient * divisor != dividend;
    int scale = divisor_shift - number_shift - 62 - exponent;
    return (double)(int64_t)quotient * (double_bits){(uint64_t)(scale + EXPONENT_BIAS) << FRACTION_BITS}.value;
}

static bool read_double_slowly(const char *text, size_t size, double *value) {
    char digits[512], *end;
    if (size >= sizeof digits) return false;
    memcpy(digits, text, size);
    digits[size] = '\0';
    if (strspn(digits, "0123456789+-.eE") != size) return false;
    *value = strtod(digits, &end);
    return end == digits + size && isfinite(*value);
}

/* All of the text must be an exponent of one or two digits. */
static bool read_short_exponent(const char *at, const char *end, int *exponent) {
    if (end - at < 2 || (*at != 'e' && *at != 'E')) return false;
    bool negative = at[1] == '-';
    at += 1 + (negative || at[1] == '+');
    uint64_t size = 0;
    if (at == end || end - at > 2 || append_digits(at, end, &size) != end) return false;
    *exponent = negative ? -(int)size : (int)size;
    return true;
}

bool digits_to_double(const char *text, size_t size, double *value) {
    if (size == 0) return false;
    bool negative = text[0] == '-';
    const char *start = text + (negative || text[0] == '+'), *end = text + size;
    uint64_t number = 0;
    const char *at = append_digits(start, end, &number);
    ptrdiff_t whole_digits = at - start, decimals = 0;
    if (at < end && *at == '.') {
        const char *fraction = at + 1;
        at = append_digits(fraction, end, &number);
        decimals = at - fraction;
    }
    ptrdiff_t digits = whole_digits + decimals;
    if (digits == 0) return false;
    for (; digits > MAX_DIGITS && (*start == '0' || *start == '.'); start++) digits -= *start == '0';
    int exponent = 0;
    bool plain = digits <= MAX_DIGITS && (at == end || read_short_exponent(at, end, &exponent));
    decimals -= exponent;
    if (!plain || decimals < 0 || decimals > MAX_POWER) return read_double_slowly(text, size, value);
    *value = copysign(divide_by_power_of_ten(number, (int)decimals), 0.5 - negative);
    return true;
}

/* ---- Writing ---- */

/* Splits a number below 10^8 into halves, quarters and digits, with all parts of a step in one word. */
static void write_eight_digits(uint64_t value, char *digits) {
    uint64_t lanes = value / 10000 | value % 10000 << 32;
    uint64_t hundreds = (lanes * 10486 >> 20) & 0x0000007f0000007f;
    lanes = hundreds | (lanes - hundreds * 100) << 16;
    uint64_t tens = (lanes * 103 >> 10) & 0x000f000f000f000f;
    lanes = htole64(tens | (lanes - tens * 10) << 8 | 0x3030303030303030);
    memcpy(digits, &lanes, sizeof lanes);
}

static int count_digits(uint64_t value) {
    int at_least = (64 - __builtin_clzll(value | 1)) * 1233 >> 12; /* 1233 / 4096 is about log10(2) */
    return at_least + ((value | 1) >= power_of_ten(at_least));
}

/* Writes `count` digits, and up to seven bytes of no meaning after them. */
static inline void write_digits(uint64_t value, int count, char *digits) {
    uint64_t groups[] = {value, 0, 0};
    int later = (count - 1) / 8, leading = count - 8 * later;
    if (later == 1) {
        groups[0] = value / 100000000;
        groups[1] = value % 100000000;
    }
    if (later == 2) {
        groups[0] = value / 10000000000000000;
        groups[1] = value / 100000000 % 100000000;
        groups[2] = value % 100000000;
    }
    write_eight_digits(groups[0] * power_of_ten(8 - leading), digits);
    if (later >= 1) write_eight_digits(groups[1], digits + leading);
    if (later == 2) write_eight_digits(groups[2], digits + leading + 8);
}

size_t digits_of_unsigned(uint64_t value, char digits[DIGITS_ROOM]) {
    int count = count_digits(value);
    write_digits(value, count, digits);
    return (size_t)count;
}

size_t digits_of_int(int64_t value, char digits[DIGITS_ROOM]) {
    uint64_t size = value < 0 ? -(uint64_t)value : (uint64_t)value;
    int count = count_digits(size);
    digits[0] = '-';
    write_digits(size, count, digits + (value < 0));
    return (size_t)count + (value < 0);
}

/* number / 10^decimals */
typedef struct scaled {
    uint64_t number;
    int decimals;
} scaled;

/* Scales by the power of ten that leaves neighbouring doubles 1 to 10 apart. The numbers that round to this double
 * then include at most one multiple of ten, which is the shortest; without one, the nearest integer is. */
static bool find_shortest(double value, scaled *found) {
    uint64_t bits = (double_bits){.value = value}.bits, fraction = bits & ((UINT64_C(1) << FRACTION_BITS) - 1);
    int fraction_bits = EXPONENT_BIAS + FRACTION_BITS - (int)(bits >> FRACTION_BITS & 0x7ff);
    int decimals = fraction_bits > 0 ? (fraction_bits * 78913 >> 18) + 1 : 0; /* 78913 / 2^18 is about log10(2) */
    if (decimals == 0 || decimals > MAX_POWER) return false;

    /* In quarters of the gap, since the gap below a power of two is half as wide. */
    int shift = fraction_bits - decimals + 2;
    uint128 quarter = powers_of_five[decimals],
            middle = (uint128)(fraction | UINT64_C(1) << FRACTION_BITS) * 4 * quarter;
    uint64_t below = (uint64_t)((middle - (fraction == 0 ? quarter : 2 * quarter)) >> shift);
    uint64_t highest = (uint64_t)((middle + 2 * quarter) >> shift);
    uint64_t odd = (uint64_t)(middle >> shift) & 1; /* A tie goes to the even one. */
    uint64_t nearest = (uint64_t)((middle + ((uint128)1 << (shift - 1)) - 1 + odd) >> shift);
    bool has_round_one = highest / 10 * 10 > below;
    *found = (scaled){has_round_one ? highest / 10 : nearest, decimals - has_round_one};
    while (found->number % 10000 == 0) {
        found->number /= 10000;
        found->decimals -= 4;
    }
    while (found->number % 10 == 0) {
        found->number /= 10;
        found->decimals--;
    }
    return has_round_one || nearest > below;
}

/* Writes the number as %g would lay it out, and returns the address after it. */
static char *write_scaled(scaled value, char *at) {
    int count = count_digits(value.number), whole = count - value.decimals;
    if (whole < -3 || whole > MAX(count, 15)) {
        write_digits(value.number, count, at + 1);
        at[0] = at[1];
        at[1] = '.';
        at += count + (count > 1);
        int exponent = abs(whole - 1);
        *at++ = 'e';
        *at++ = whole > 0 ? '+' : '-';
        *at++ = (char)('0' + exponent / 10);
        *at++ = (char)('0' + exponent % 10);
        return at;
    }
    if (whole >= count) {
        write_digits(value.number * power_of_ten(whole - count), whole, at);
        return at + whole;
    }
    if (whole <= 0) {
        memset(at, '0', 8);
        at[1] = '.';
        write_digits(value.number, count, at + 2 - whole);
        return at + 2 - whole + count;
    }
    write_digits(value.number, count, at + 1);
    memmove(at, at + 1, (size_t)whole);
    at[whole] = '.';
    return at + count + 1;
}

size_t digits_of_double(double value, char digits[DIGITS_ROOM]) {
    scaled shortest;
    char *start = digits + (signbit(value) != 0);
    digits[0] = '-';
    if (value == 0) {
        *start = '0';
        return (size_t)(start + 1 - digits);
    }
    if (find_shortest(value, &shortest)) return (size_t)(write_scaled(shortest, start) - digits);
    for (int precision = 15;; precision++) {
        int size = snprintf(digits, DIGITS_ROOM, "%.*g", precision, value);
        if (precision == 17 || strtod(digits, NULL) == value) return (size_t)size;
    }
}

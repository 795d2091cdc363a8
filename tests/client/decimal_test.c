/* The command's own reading and writing of numbers, against the C library's. ZNEAR_NUMBERS sets how many. */
#include <inttypes.h>

#include "base/values.h"

#undef fail /* cmocka has its own. */
#include "support/testing.h"

static size_t trials(void) {
    return setting("ZNEAR_NUMBERS", 300000);
}

static double double_of(uint64_t bits) {
    double value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static bool same(double a, double b) {
    return a == b && signbit(a) == signbit(b);
}

/* Any bits, everyday sizes, short decimals, floats, and the neighbours of powers of two and of ten. */
static double random_double(randomness *random) {
    int exponent = (int)random_below(random, 110) - 45;
    double sign = one_in(random, 2) ? -1 : 1, toward = one_in(random, 2) ? 0 : INFINITY, power;
    switch (random_below(random, 6)) {
    case 0: return sign * double_of(random_bits(random) % 0x7ff0000000000000);
    case 1: return sign * ldexp(random_between(random, 1, 2), exponent);
    case 2:
        return sign * (double)(random_bits(random) >> random_below(random, 64)) /
               pow(10, (double)random_below(random, 20));
    case 3: return sign * (float)ldexp(random_between(random, 1, 2), exponent);
    case 4: power = ldexp(1, exponent); break;
    default: power = pow(10, floor(exponent / 3.0));
    }
    return sign * (one_in(random, 3) ? power : nextafter(power, toward));
}

static void expect_read_as_strtod(const char *digits) {
    char *end;
    double wanted = strtod(digits, &end), got = 0;
    bool valid = *digits != '\0' && *end == '\0' && isfinite(wanted);
    expect(read_double(znear_client_text_of(digits), &got) == valid && (!valid || same(got, wanted)),
           "'%s' is read as %a, not %a", digits, got, wanted);
}

static void doubles_are_written_in_the_fewest_digits_that_read_back(void **state) {
    (void)state;
    randomness random = {1};
    for (size_t left = trials(); left > 0; left--) {
        double value = random_double(&random);
        char got[DIGITS_ROOM], wanted[DIGITS_ROOM];
        got[format_double(value, got).size] = '\0';
        for (int precision = 15; precision <= 17; precision++)
            if (snprintf(wanted, sizeof wanted, "%.*g", precision, value) > 0 && strtod(wanted, NULL) == value) break;
        /* Beside a power of two, 16 digits that are not the nearest may do. */
        bool shorter = strlen(got) < strlen(wanted) && fabs(frexp(value, &(int){0})) == 0.5;
        expect(same(strtod(got, NULL), value) && (shorter || strcmp(got, wanted) == 0), "%s is written as %s", wanted,
               got);
    }
}

static void decimals_are_read_as_strtod_reads_them(void **state) {
    (void)state;
    randomness random = {2};
    for (size_t left = trials(); left > 0; left--) {
        char digits[400];
        double value = random_double(&random);
        int precision = (int)random_below(&random, 22);
        one_in(&random, 2) ? sprintf(digits, "%.*f", precision, value) : sprintf(digits, "%.*e", precision, value);
        expect_read_as_strtod(digits);

        /* Exactly halfway between two doubles, or one in the last digit from it. */
        int halvings = 1 + (int)random_below(&random, 3);
        uint64_t tie = (random_bits(&random) >> 10 | UINT64_C(1) << 53 | 1) * (uint64_t)pow(5, halvings);
        sprintf(digits, "%" PRIu64 "e-%d", tie + random_below(&random, 3) - 1, halvings);
        expect_read_as_strtod(digits);

        size_t size = random_below(&random, 12);
        for (size_t i = 0; i < size; i++) digits[i] = "00112345678999..e-+/:"[random_below(&random, 21)];
        digits[size] = '\0';
        expect_read_as_strtod(digits);
    }
}

static void integers_are_written_as_printf_writes_them(void **state) {
    (void)state;
    randomness random = {3};
    for (size_t left = trials(); left > 0; left--) {
        uint64_t value = random_bits(&random) >> random_below(&random, 64);
        if (one_in(&random, 4)) value = (uint64_t)pow(10, (double)random_below(&random, 20)) - random_below(&random, 2);
        if (one_in(&random, 4)) value = one_in(&random, 100) ? UINT64_C(1) << 63 : -value;
        char got[DIGITS_ROOM], wanted[DIGITS_ROOM];
        got[format_unsigned(value, got).size] = '\0';
        sprintf(wanted, "%" PRIu64, value);
        assert_string_equal(got, wanted);
        got[format_int((int64_t)value, got).size] = '\0';
        sprintf(wanted, "%" PRId64, (int64_t)value);
        assert_string_equal(got, wanted);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(doubles_are_written_in_the_fewest_digits_that_read_back),
        cmocka_unit_test(decimals_are_read_as_strtod_reads_them),
        cmocka_unit_test(integers_are_written_as_printf_writes_them),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

#include "support/testing.h"

char test_context[256];

void fail_at(const char *file, int line, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    fprintf(stderr, "%s:%d: [%s] ", file, line, test_context);
    vfprintf(stderr, format, arguments);
    fputc('\n', stderr);
    va_end(arguments);
    _fail(file, line);
    abort();
}

/* A counter, stirred by multiplications and shifts. */
uint64_t random_bits(randomness *random) {
    uint64_t bits = random->state += UINT64_C(0x9e3779b97f4a7c15);
    for (int round = 0; round < 3; round++) bits = (bits ^ bits >> 31) * UINT64_C(0xd6e8feb86659fd93);
    return bits ^ bits >> 32;
}

size_t setting(const char *name, size_t usual) {
    const char *value = getenv(name);
    return value != NULL ? strtoul(value, NULL, 10) : usual;
}

void *allocate_zeroed(size_t count, size_t size) {
    void *memory = calloc(count, size);
    assert_non_null(memory);
    return memory;
}

#include "base/hash.h"

#include <pthread.h>
#include <sys/random.h>

uint64_t hash_seed;

static void draw_seed(void) {
    if (getentropy(&hash_seed, sizeof hash_seed) != 0) hash_seed = (uintptr_t)&hash_seed;
}

void hash_start(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, draw_seed);
}

uint64_t hash_text(znear_text text) {
    return XXH3_64bits_withSeed(text.bytes, text.size, hash_seed);
}

#include "base/json_memory.h"

#include <jansson.h>
#include <pthread.h>

static _Thread_local json_allocator *own_allocator;
static _Thread_local void *own_context;

static void *allocate_for_jansson(size_t size) {
    return own_allocator(own_context, size);
}

static void forget(void *memory) {
    (void)memory;
}

static void prepare_jansson(void) {
    json_set_alloc_funcs(allocate_for_jansson, forget);
    json_object_seed(0);
}

void json_memory_use(json_allocator *allocate, void *context) {
    static pthread_once_t prepared = PTHREAD_ONCE_INIT;
    pthread_once(&prepared, prepare_jansson);
    own_allocator = allocate;
    own_context = context;
}

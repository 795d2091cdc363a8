#include "cluster/watch/basis.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

static uint64_t hash_in(uint64_t hash, uint64_t number) {
    return XXH3_64bits_withSeed(&number, sizeof number, hash);
}

watch_basis watch_basis_of(const call *call, size_t most_fields) {
    const lease *lease = &call->workspace->lease;
    znear_info info = {0};
    if (lease->view != NULL) lease_describe(lease, &info);
    watch_basis basis = {lease->entry->creation_version, MIN(info.config.field_count, most_fields)};
    if (basis.field_count > 0) basis.hash = hash_in(basis.hash, lease->last_field_serial);
    for (size_t i = 0; i < basis.field_count; i++)
        basis.hash =
            XXH3_64bits_withSeed(info.config.fields[i].name.bytes, info.config.fields[i].name.size, basis.hash);
    entry *zones = catalog_hold(&call->database->catalog, text_of_binary(call->request->watch->zones));
    if (zones != NULL) basis.hash = hash_in(basis.hash, zones->creation_version);
    entry_release(zones);
    return basis;
}

bool watch_check_basis(call *call, watch_basis wanted) {
    if (!lease_named(call)) return false;
    bool is_same = watch_basis_of(call, wanted.field_count).hash == wanted.hash;
    lease_end_view(&call->workspace->lease);
    return is_same || FAIL(&call->error, UNAVAILABLE, "the watched index or zone set is being replaced or altered");
}

/* From the parts of a request to the engine's arguments, which borrow from it and from the call's arena.
 * These check what only the wire can get wrong, such as lists of unequal length; the engine checks the rest. */
#pragma once

#include "api/call.h"

typedef struct decoder {
    arena *arena;
    error *error;
    size_t dimension; /* of the points met so far, which must all agree; 0 before the first */
    bool geo;
} decoder;

static inline decoder decoder_for(call *call) {
    return (decoder){.arena = &call->workspace->arena, .error = &call->error};
}

bool decode_points(decoder *decoder, const Znear__Points *points, const double **values, size_t *count);
bool decode_ids(decoder *decoder, const uint64_t *numbers, size_t number_count, const ProtobufCBinaryData *texts,
                size_t text_count, znear_ids *ids, size_t *count);
bool decode_filter(decoder *decoder, const Znear__Filter *given, znear_filter *filter);
bool decode_select(decoder *decoder, const Znear__Select *given, znear_select *select);
bool decode_regions(decoder *decoder, const Znear__Regions *given, znear_regions *regions);
bool decode_change(decoder *decoder, const Znear__Change *given, znear_change *change);
bool decode_claim(decoder *decoder, const Znear__Claim *given, znear_claim_request *claim);
bool decode_config(decoder *decoder, const Znear__Config *given, znear_config *config);
bool decode_alteration(decoder *decoder, const Znear__Alter *given, znear_alteration *alteration);

/* A claim, as a job for the write path, which makes its search. */
#include "api/decode.h"
#include "api/ops/handlers.h"

bool handle_claim(call *call) {
    decoder decoder = decoder_for(call);
    znear_claim_request request;
    if (!decode_claim(&decoder, call->request->claim, &request)) return false;
    znear_change row;
    mutation mutation = {.dimension = decoder.dimension, .geo = decoder.geo};
    point_claim *claim = point_claim_new(&request, &row, &mutation);
    if (claim == NULL) return FAIL_MEMORY(&call->error);
    if (!make_job(call, &mutation)) {
        point_claim_free(claim);
        return false;
    }
    row_shape shape = row_shape_of(decoder.dimension, decoder.geo, call->request->claim->query->select);
    claim->stats = shape.stats;
    claim->floats = shape.floats;
    call->job->point_claim = claim;
    return true;
}

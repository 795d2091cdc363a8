/* Creating and dropping an index. Each makes a job for the write path. */
#include "api/decode.h"
#include "api/ops/handlers.h"

bool handle_create(call *call) {
    decoder decoder = decoder_for(call);
    mutation mutation = {.type = MUTATION_CREATE};
    return decode_config(&decoder, call->request->create, &mutation.config) && make_job(call, &mutation);
}

bool handle_drop(call *call) {
    return make_job(call, &(mutation){.type = MUTATION_DROP});
}

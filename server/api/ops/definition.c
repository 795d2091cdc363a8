/* Creating, dropping, renaming and altering an index. Each makes a job for the write path. */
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

bool handle_rename(call *call) {
    const Znear__Rename *given = call->request->rename;
    mutation mutation = {.type = MUTATION_RENAME, .to = text_of_binary(given->to), .replaces = given->replace};
    return index_name_check(mutation.to, &call->error) && make_job(call, &mutation);
}

bool handle_alter(call *call) {
    decoder decoder = decoder_for(call);
    mutation mutation = {.type = MUTATION_ALTER};
    return decode_alteration(&decoder, call->request->alter, &mutation.alteration) && make_job(call, &mutation);
}

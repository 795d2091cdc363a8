/* The calls that are one request and one reply. */
#include "client.h"
#include "encode.h"

static status call_plain(znear_client *client, const char *index, Znear__Request__OpCase op, znear_client_out reply) {
    Znear__Request request = REQUEST(PING, ping, NEW_MESSAGE(client_begin(client), Empty, EMPTY));
    request.op_case = op; /* The Empty members of the union overlap, so setting one sets any. */
    return client_call(client, index, &request, reply);
}

status znear_client_ping(znear_client *client, znear_client_out reply) {
    return call_plain(client, NULL, ZNEAR__REQUEST__OP_PING, reply);
}

status znear_client_list(znear_client *client, znear_client_out reply) {
    return call_plain(client, NULL, ZNEAR__REQUEST__OP_LIST, reply);
}

status znear_client_info(znear_client *client, const char *index, znear_client_out reply) {
    return call_plain(client, index, ZNEAR__REQUEST__OP_INFO, reply);
}

status znear_client_drop(znear_client *client, const char *index, znear_client_out reply) {
    return call_plain(client, index, ZNEAR__REQUEST__OP_DROP, reply);
}

status znear_client_create(znear_client *client, const char *index, const znear_client_config *config,
                           znear_client_out reply) {
    return client_call(client, index, &REQUEST(CREATE, create, encode_config(config, client_begin(client))), reply);
}

status znear_client_rename(znear_client *client, const char *index, const char *to, bool replace,
                           znear_client_out reply) {
    Znear__Rename rename = ZNEAR__RENAME__INIT;
    rename.to = binary_of_string(to);
    rename.replace = replace;
    client_begin(client);
    return client_call(client, index, &REQUEST(RENAME, rename, &rename), reply);
}

status znear_client_alter(znear_client *client, const char *index, const znear_client_alteration *alteration,
                          znear_client_out reply) {
    return client_call(client, index, &REQUEST(ALTER, alter, encode_alteration(alteration, client_begin(client))),
                       reply);
}

status znear_client_create_polytope(znear_client *client, const char *name, const znear_client_polytope *polytope,
                                    znear_client_out reply) {
    if (polytope->count > 0 && polytope->halfspaces == NULL) return FAIL(INVALID, "the polytope lacks its halfspaces");
    if (polytope->dimension > UINT16_MAX || polytope->count > UINT32_MAX)
        return FAIL(LIMIT, "the polytope has too many dimensions or halfspaces");
    return client_call(client, name,
                       &REQUEST(CREATE_POLYTOPE, create_polytope, encode_polytope(polytope, client_begin(client))),
                       reply);
}

status znear_client_write(znear_client *client, const char *index, const znear_client_change *changes, size_t count,
                          znear_client_out reply) {
    for (size_t i = 0; i < count; i++) TRY(check_change(&changes[i]));
    return client_call(client, index, &REQUEST(WRITE, write, encode_write(changes, count, client_begin(client))),
                       reply);
}

status znear_client_put(znear_client *client, const char *index, znear_client_ids ids, znear_client_points points,
                        znear_client_out reply) {
    return znear_client_write(client, index, &(znear_client_change){.ids = ids, .points = points}, 1, reply);
}

status znear_client_delete(znear_client *client, const char *index, znear_client_ids ids, znear_client_out reply) {
    return znear_client_write(client, index, &(znear_client_change){.action = ZNEAR_CLIENT_DELETE, .ids = ids}, 1,
                              reply);
}

status znear_client_claim(znear_client *client, const char *index, const znear_client_claim_request *claim,
                          znear_client_out reply) {
    TRY(check_query(&claim->query));
    return client_call(client, index, &REQUEST(CLAIM, claim, encode_claim(claim, client_begin(client))), reply);
}

status znear_client_total(znear_client *client, const char *index, const znear_client_range *range,
                          znear_client_aggregate aggregate, const char *field, znear_client_out reply) {
    TRY(check_total(range, aggregate));
    if (range->zones != NULL)
        return FAIL(INVALID, "totals by zone are a stream; see znear_client_stream_zone_totals()");
    return client_call(client, index,
                       &REQUEST(RANGE, range, encode_total(range, aggregate, field, client_begin(client))), reply);
}

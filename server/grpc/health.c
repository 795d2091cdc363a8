#include "grpc/health.h"

#include "grpc/call_replies.h"
#include "grpc/call_requests.h"
#include "varint.h"

enum {
    SERVICE_TAG = 1 << 3 | PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED,
    STATUS_TAG = 1 << 3 | PROTOBUF_C_WIRE_TYPE_VARINT,
};

/* Whether the frame of a HealthCheckRequest asks about the whole server, or about its one service. */
static bool knows_service(const bytes *request) {
    static const char service[] = "znear.Znear";
    frame found;
    uint64_t length;
    if (frame_find(request->data, request->size, request->size, &found) != FRAME_WHOLE) return false;
    if (found.body_size == 0 || found.body[0] != SERVICE_TAG) return true;
    size_t head = 1 + varint_read(found.body + 1, found.body_size - 1, &length);
    if (head == 1 || length > found.body_size - head) return false;
    return length == 0 || (length == strlen(service) && memcmp(found.body + head, service, length) == 0);
}

static void report_health(grpc_call *self, health health) {
    static const error no_memory = {CODE(NO_MEMORY), NO_MEMORY_MESSAGE};
    if (health == self->state.health || call_has_unsent_replies(&self->state)) return;
    self->state.health = health;
    const uint8_t response[] = {2, STATUS_TAG, (uint8_t)health}; /* as a frame */
    bytes_append(&self->own_replies, response, sizeof response);
    if (self->own_replies.failed) return grpc_call_abort(self, &no_memory);
    call_send_replies(self, &self->own_replies, self->own_replies.size);
}

static health current_health(const grpc_call *self) {
    error unused;
    bool is_ready = !self->channel->stopping && database_is_ready(service_of(self)->database, &unused);
    return is_ready ? HEALTH_SERVING : HEALTH_NOT_SERVING;
}

void health_answer(grpc_call *self) {
    static const error unknown = {CODE(NOT_FOUND), "the only service here is znear.Znear"};
    bool is_known = knows_service(&self->requests);
    call_drop_requests(self);
    self->state.concluded = self->state.headers.method == METHOD_HEALTH_CHECK;
    if (!is_known && self->state.concluded) return grpc_call_abort(self, &unknown);
    report_health(self, is_known ? current_health(self) : HEALTH_SERVICE_UNKNOWN);
}

void health_look_again(grpc_call *self) {
    static const error stopping = {CODE(UNAVAILABLE), "the server is stopping"};
    call_state *state = &self->state;
    if (state->health != HEALTH_SERVICE_UNKNOWN) report_health(self, current_health(self));
    if (!self->channel->stopping || state->finished) return;
    call_set_failure(self, &stopping);
    state->concluded = true;
    if (!call_has_unsent_replies(state)) call_finish(self);
}

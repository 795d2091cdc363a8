/* A call's response: headers, then replies as the client's window allows, then the status. */
#pragma once

#include "grpc/grpc_call.h"

/* Sends the headers, if it has not, and has nghttp2 ask for replies. */
void call_respond(grpc_call *call);

/* Sends `size` bytes of whole frames, which must stay as they are until then. No others may be unsent. */
void call_send_replies(grpc_call *call, const bytes *replies, size_t size);
bool call_has_unsent_replies(const call_state *state);

/* As relay.replied. */
void call_take_replies(relay *relay);

/* Sets the status that call_finish() will send. */
void call_set_failure(grpc_call *call, const error *error);

/* Sends the status now. Replies that are still unsent never go. */
void call_finish(grpc_call *call);

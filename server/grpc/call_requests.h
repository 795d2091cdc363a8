/* A call's input: from the client's messages to the frames of its relayed connection. The client gets its window back
 * only as that connection takes them. */
#pragma once

#include "grpc/grpc_call.h"

void call_receive(grpc_call *call, const uint8_t *data, size_t size);
void call_end_input(grpc_call *call);

/* Gives the relayed connection what has come, if it is reading. */
void call_pass_on_requests(grpc_call *call);

/* Forgets what has not been passed on. */
void call_drop_requests(grpc_call *call);

/* Frees the buffer, which must be empty. */
void call_release_requests(grpc_call *call);

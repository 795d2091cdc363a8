/* The standard service grpc.health.v1.Health, whose messages have one field each. */
#pragma once

#include "grpc/grpc_call.h"

/* For a call of Check or Watch whose request has come. */
void health_answer(grpc_call *call);

/* For a Watch that has been answered: reports a change, and ends the call if the server is stopping. */
void health_look_again(grpc_call *call);

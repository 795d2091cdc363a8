/* The messages of grpc.health.v1, which have one field each. */
#pragma once

#include "base/base.h"

/* As HealthCheckResponse.ServingStatus. */
typedef enum health { HEALTH_SERVING = 1, HEALTH_NOT_SERVING, HEALTH_SERVICE_UNKNOWN } health;

/* Whether the frame of a HealthCheckRequest asks about the whole server, or about its one service. */
bool health_knows_service(const bytes *request);

/* Appends a HealthCheckResponse, as a frame. */
void health_write(health health, bytes *out);

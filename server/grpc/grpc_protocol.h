/* The protocol of the gRPC port. Its reader is a grpc_channel. */
#pragma once

#include "net/protocol.h"

extern const protocol grpc_protocol;

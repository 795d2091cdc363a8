/* The protocol of the binary port: protobuf frames both ways. Its reader is a frame_reader. */
#pragma once

#include "net/protocol.h"

extern const protocol frame_protocol;

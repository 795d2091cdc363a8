/* Replies as protobuf frames. */
#pragma once

#include "api/reply_sink.h"

extern const reply_format frame_format;

static inline reply_sink frame_sink(bytes *out) {
    return (reply_sink){.format = &frame_format, .out = out};
}

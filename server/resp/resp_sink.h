/* The reply format of the Redis port. It writes no replies itself, but gives them to the client's task. */
#pragma once

#include "api/reply_sink.h"

/* Its state is a resp_client. */
extern const reply_format resp_format;

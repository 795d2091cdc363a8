/* Joins the replies to a request that split.c sent in parts. */
#pragma once

#include "decode.h"

/* Makes one reply of the rows of several, copying all it needs into joined->arena. */
status replies_join(const decoded_reply *parts, size_t count, decoded_reply *joined);

/* Telling a client that has closed its socket from one that has only stopped sending.
 *
 * The two look alike until data is sent, which a closed socket answers with a reset. So the server sends the first byte
 * of its next frame early. That byte says that the frame's length is a multiple of 128, and the frame is padded to
 * match, with a field that the protocol reserves. */
#pragma once

#include "base/base.h"

enum { PROBE_BYTE = 0x80 };

/* Makes the first frame of `output` the rest of one that began with PROBE_BYTE. Check output->failed. */
void probe_complete(bytes *output);

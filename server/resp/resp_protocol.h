/* The Redis protocol, as a port's row: it takes commands from the input, and takes each task through its steps. */
#pragma once

#include "net/protocol.h"

extern const protocol resp_protocol;

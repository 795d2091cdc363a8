/* Lets a command that is told to stop say how far it got. */
#pragma once

#include <stdbool.h>

/* From now on SIGINT, SIGTERM or SIGHUP prints the message and ends the command with status 1. With `defer_first`, the
 * first of them only sets interrupt_is_pending(). */
void interrupt_set_message(const char *message, bool defer_first);

bool interrupt_is_pending(void);

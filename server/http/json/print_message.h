/* The replies that hold no rows, as JSON. */
#pragma once

#include "http/json/json_sink.h"

/* Prints the members of an object. */
void print_message(bytes *out, const Znear__Reply *reply, form form);

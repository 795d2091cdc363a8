/* A filter from the command line: its expression, and its parameters from words and from files. */
#pragma once

#include "arguments/command_line.h"

/* The expression in an option, with the values of the BINDING options that belong to it. */
znear_client_filter parse_filter(const arguments *arguments, option option);

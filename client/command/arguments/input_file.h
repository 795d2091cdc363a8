/* Reads a file as the options say, and ends the command if it cannot. */
#pragma once

#include "arguments/command_line.h"
#include "input/batch.h"

/* The options of every command that reads a file. */
#define READING (WITH(COORDS) | WITH(ENCODING) | WITH(DECIMAL) | WITH(NULL_TEXT) | WITH(QUOTE) | WITH(SKIP_BAD))

/* Scans the whole file. The result is never freed. */
const file_scan *read_file(const arguments *arguments, const char *path, destination destination, purpose purpose);

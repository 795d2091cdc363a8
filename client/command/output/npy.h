/* Writes points to standard output as a .npy file of records: id, lat and lon or x, the fields, and the expiry. */
#pragma once

#include "subcommands/target.h"

typedef struct npy_writer npy_writer;

npy_writer *npy_writer_new(const target_index *target);
void npy_writer_add(npy_writer *writer, const znear_client_reply *reply);

/* Nothing is written before this, since the header holds the number of rows and the width of each text. */
void npy_writer_finish(npy_writer *writer);

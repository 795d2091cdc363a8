/* Altering an entry's fields: prepare, log, commit. Readers use the live index throughout, and wait only for the
 * commit, which is short. The caller holds the entry's write lock. */
#pragma once

#include "catalog/catalog.h"

/* On success *out needs znear_altered_free(), whether or not it is committed. */
bool entry_prepare_alter(entry *entry, const znear_alteration *alteration, znear_altered **out, error *error);

void entry_commit_alter(entry *entry, const znear_alteration *alteration, znear_altered *altered);

/* For an alteration that there is no memory for. It is false. */
bool refuse_copy_to_alter(size_t bytes, error *error);

/* What the subcommands for zones share with those for points. */
#pragma once

#include "subcommands/subcommands.h"
#include "subcommands/target.h"

/* In zones.c. */
void require_zone_set(const target_index *target);
znear_client_config zone_config_from_options(const arguments *arguments); /* geo, unless they say otherwise */
command_function run_range_by_zone;

/* In load.c: the index's config with the new fields of `given`. Exits unless the options agree with it. */
znear_client_config merge_options(const arguments *arguments, const target_index *target,
                                  const znear_client_config *given);

/* In points.c. The last two return the exit status. */
znear_client_change parse_conditions(const arguments *arguments, znear_client_action action); /* and the expiry */
void parse_columns(const arguments *arguments, const target_index *target, size_t first_word,
                   znear_client_change *change);
int apply_change(const target_index *target, const znear_client_change *change, const char *const *ids);
int delete_ids(const arguments *arguments, const target_index *target);

/* An index's configuration: read from the options, and described in the words that they take. */
#pragma once

#include "arguments/command_line.h"

#define TUNING (WITH(EPS) | WITH(FACETS) | WITH(TREES) | WITH(VARIANT) | WITH(RECALL))

extern const char *const variant_names[3];

/* Reads --geo, --dim, --metric, --ids, --field, --kind, --precision and the TUNING options. */
znear_client_config config_from_options(const arguments *arguments);

/* The metric's name, as --metric takes it. Valid until the next call. */
const char *describe_metric(const znear_client_config *config);

/* As --precision takes it. */
const char *describe_precision(const znear_client_config *config);

/* The dimension and metric, such as "geo" or "3-D l2". Valid until the next call. */
const char *describe_space(const znear_client_config *config);

/* The settings of an index that is to replace one with `old`: the same, but for what the options state. */
znear_client_config config_override(const znear_client_config *old, const arguments *arguments,
                                    const znear_client_config *stated);

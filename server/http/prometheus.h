/* The metrics, in Prometheus's text format. docs/monitoring.md lists them. */
#pragma once

#include "net/worker.h"

#define PROMETHEUS_TYPE "text/plain; version=0.0.4; charset=utf-8"

/* With patterns, just the series of those indexes. From any thread, also during recovery. It holds the catalog's lock
 * only to take its leases. */
void expose_metrics(network *network, znear_text patterns, bytes *out);

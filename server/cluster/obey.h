/* Applying orders to a shard's catalog. */
#pragma once

#include "cluster/ledger.h"

/* Applies a run of orders, and fills `results`. Fails as ledger_take() does. */
bool obey_orders(ledger *ledger, uint32_t format, bytes orders, bytes *results, error *error);

/* Pauses after an allocation failed. False if the node is closing. */
bool await_memory(ledger *ledger, error *error);

/* Keeps a confined token to its own indexes, and logs who changed or copied the catalog. */
#pragma once

#include "api/call.h"
#include "api/tokens.h"

/* Refuses a request that names an index outside the patterns, in the same words whether or not that exists. */
bool access_check(znear_text patterns, const Znear__Request *request, error *error);

/* The indexes that a list or a backup may show. */
znear_text access_patterns(const call *call);

typedef struct audit_entry {
    size_t operation;
    znear_text index;
    znear_text new_name; /* of a rename */
    const grant *grant;  /* NULL if the server has no tokens */
    const error *error;  /* NULL if it was done */
} audit_entry;

/* Logs an audited operation that was done, may have been, or was forbidden. */
void access_audit(const audit_entry *entry);

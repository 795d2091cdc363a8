#include "api/access.h"

#include <stdio.h>

#include "api/session.h"

/* Empty unless the request concerns a second index or zone set. */
static znear_text second_name(const Znear__Request *request) {
    switch (request->op_case) {
    case OP(RANGE): return text_of_binary(request->range->zones);
    case OP(WATCH): return text_of_binary(request->watch->zones);
    case OP(RENAME): return text_of_binary(request->rename->to);
    default: return (znear_text){0};
    }
}

static bool check_name(znear_text patterns, znear_text name, error *error) {
    return name.size == 0 || name_patterns_match(patterns, name) ||
           FAIL(error, FORBIDDEN, "the token does not cover '%.*s'", TEXT_ARGS(name));
}

bool access_check(znear_text patterns, const Znear__Request *request, error *error) {
    return check_name(patterns, text_of_binary(request->index), error) &&
           check_name(patterns, second_name(request), error);
}

/* Another node has put its client's patterns in place of the index, which these requests do not use. */
znear_text access_patterns(const call *call) {
    return call->session != NULL ? grant_patterns(call->session->grant) : text_of_binary(call->request->index);
}

typedef struct terminated_name {
    char text[MAX_INDEX_NAME_BYTES + 1];
} terminated_name;

static terminated_name terminate_name(znear_text name) {
    terminated_name made = {""};
    if (name.size > 0) snprintf(made.text, sizeof made.text, "%.*s", TEXT_ARGS(name));
    return made;
}

/* NULL for a failure that changed nothing and shows no misuse. */
static const char *outcome_of(const error *error) {
    static log_quota refusals;
    if (error == NULL) return "done";
    if (error->code == CODE(OUTCOME_UNKNOWN)) return "unknown";
    return error->code == CODE(FORBIDDEN) && log_quota_take(&refusals) ? "forbidden" : NULL;
}

void access_audit(const audit_entry *entry) {
    const operation *operation = operation_of(entry->operation);
    const char *outcome = operation->audited ? outcome_of(entry->error) : NULL;
    if (outcome == NULL) return;
    terminated_name index = terminate_name(entry->index);
    terminated_name new_name = terminate_name(entry->new_name);
    detail details[5] = {{"operation", operation->name}};
    size_t count = 1;
    if (entry->index.size > 0) details[count++] = (detail){"index", index.text};
    if (entry->new_name.size > 0) details[count++] = (detail){"to", new_name.text};
    if (entry->grant != NULL) details[count++] = (detail){"token", entry->grant->label};
    details[count++] = (detail){"outcome", outcome};
    log_with(entry->error == NULL ? LEVEL_INFO : LEVEL_WARNING, "audit", details, count);
}

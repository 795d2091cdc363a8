/* Requests about the session itself: its token, whether it is alive, and the flow of its streams. */
#include "api/ops/handlers.h"
#include "api/stream_table.h"

bool handle_hello(call *call) {
    session *session = call->session;
    znear_text token = text_of_binary(call->request->hello->token);
    if (!session_authenticate(session,
                              session->has_token && token.size == 0 ? session->credential : credential_of(token)))
        return FAIL(&call->error, UNAUTHENTICATED, "the token is missing or not valid");
    backend *cluster = call->database->backend; /* A refusal here sends clients on to their next address. */
    if (cluster != NULL && !cluster->is_ready(cluster, call->request->stale, &call->error)) return false;
    reply_welcome(target_of(call), database_is_durable(call->database), session->rights == RIGHTS_READ);
    return true;
}

bool handle_ping(call *call) {
    reply_done(target_of(call));
    return true;
}

bool handle_credit(call *call) {
    streams_add_credit(call->session, call->request->id, call->request->credit->rows);
    return true;
}

bool handle_cancel(call *call) {
    streams_cancel(call->session, call->request->id);
    return true;
}

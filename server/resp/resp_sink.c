#include "resp/resp_sink.h"

#include <stdio.h>

#include "resp/command_table.h"

static bool take_rows(reply_target to, const znear_results *results, row_span span, row_shape shape, error *error) {
    (void)error;
    resp_client *client = to.sink->state;
    answer_add_rows(&client->answer, results, span, shape, client_answer_limit(client));
    return true;
}

/* A client takes this for the reply to its next command. So the connection ends in silence if there may be no such
 * command, or if that may have written something. */
static void write_last_error(resp_client *client, const error *error) {
    bool is_about_input = client->session->revocation == NULL && error->code != CODE(UNAVAILABLE);
    const resp_task *task = &client->task;
    bool may_have_written = task->next != NULL && task->next != command_start && task->command.spec->writes;
    if (is_about_input && !may_have_written) client_reply_error(client, error);
}

static void fill_answer(resp_client *client, const Znear__Reply *reply, const error *error) {
    answer *answer = &client->answer;
    bool describes = client->task.request.op_case == OP(INFO);
    if (describes && error == NULL)
        answer->key = key_info_of(reply->indexes->indexes[0]);
    else if (describes && error->code == CODE(NOT_FOUND))
        answer->key.type = KEY_MISSING;
    else if (error != NULL)
        answer_fail(answer, error);
}

static bool take_message(reply_target to, const Znear__Reply *reply, error *unused) {
    (void)unused;
    resp_client *client = to.sink->state;
    resp_task *task = &client->task;
    error copy;
    const error *error = reply->result_case == ZNEAR__REPLY__RESULT_ERROR ? &copy : NULL;
    if (error != NULL) {
        copy.code = reply->error->code;
        copy.not_ready = reply->error->not_ready;
        snprintf(copy.message, sizeof copy.message, "%.*s", (int)reply->error->message.len, reply->error->message.data);
    }
    if (error != NULL && to.id == 0) {
        write_last_error(client, error);
        return true;
    }
    (task->take_message != NULL ? task->take_message : fill_answer)(client, reply, error);

    /* A server that is stopping runs its readers no more, and the last write must still be acknowledged. */
    if (client->session->pending_writes == 1 && !task->has_request && !task->pipelines) client_step(client);
    return true;
}

const reply_format resp_format = {.write_rows = take_rows, .write_message = take_message};

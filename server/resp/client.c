#include "resp/client.h"

#include <stdarg.h>
#include <stdio.h>

#include "resp/command_table.h"

/* ---- Taking commands ---- */

static command_queue *current_queue(resp_client *self) {
    return self->transaction.state == EXECUTING ? &self->transaction.queue : &self->received;
}

/* Most commands are the same as the one before. */
static const command_spec *find_spec(const resp_client *self, znear_text name) {
    const command_spec *last = self->upcoming.spec;
    return last != NULL && word_is(name, last->name) ? last : command_find(name);
}

const resp_command *client_peek(resp_client *self) {
    command_queue *queue = current_queue(self);
    size_t most_bytes = self->transaction.state == EXECUTING ? SIZE_MAX : self->most_command_bytes;
    while (self->upcoming_state == RESP_PARTIAL && queue->taken < queue->bytes.size) {
        resp_parsed *parsed = &self->parsed;
        self->upcoming_state = resp_parse(&self->parser, (char *)queue->bytes.data + queue->taken,
                                          queue->bytes.size - queue->taken, most_bytes, parsed);
        if (self->upcoming_state != RESP_WHOLE) break;
        queue->taken += parsed->size;
        if (parsed->count == 0)
            self->upcoming_state = RESP_PARTIAL;
        else
            self->upcoming = (resp_command){find_spec(self, parsed->words[0]), parsed->words, parsed->count};
    }
    return self->upcoming_state == RESP_WHOLE ? &self->upcoming : NULL;
}

const resp_command *client_peek_like(resp_client *self, resp_step *start) {
    const resp_command *next = client_peek(self);
    bool joins = next != NULL && next->spec != NULL && next->spec->start == start && command_has_its_words(next) &&
                 (self->parsed.size <= QUICK_REQUEST_BYTES || self->transaction.state == EXECUTING);
    return joins ? next : NULL;
}

void client_take(resp_client *self) {
    self->upcoming_state = RESP_PARTIAL;
    self->task.commands++;
}

void client_step(resp_client *self) {
    resp_task *task = &self->task;
    resp_step *step = task->next;
    task->next = NULL;
    step(self);
    if (task->next != NULL) return;
    arena_reset(&task->memory, SIZE_MAX);
    answer_clear(&self->answer);
    row_list_clear(&self->kept_rows);
    task->commands = 0;
    task->take_message = NULL;
}

/* ---- Requests ---- */

void *client_allocate(resp_client *self, size_t size) {
    void *memory = arena_allocate(&self->task.memory, size);
    return memory != NULL ? memset(memory, 0, size) : NULL;
}

Znear__Request *client_ask(resp_client *self, Znear__Request__OpCase operation, znear_text key, resp_step *next) {
    resp_task *task = &self->task;
    answer_clear(&self->answer);
    task->request = (Znear__Request)ZNEAR__REQUEST__INIT;
    task->request.id = 1;
    task->request.index = binary_of_text(key);
    task->request.op_case = operation;
    task->has_request = true;
    task->pipelines = false;
    task->joined = 0;
    task->batch = NULL;
    task->next = next;
    return &task->request;
}

void client_ask_plain(resp_client *self, Znear__Request__OpCase operation, znear_text key, resp_step *next) {
    static const Znear__Empty empty = ZNEAR__EMPTY__INIT;
    client_ask(self, operation, key, next)->ping = (Znear__Empty *)&empty; /* All share one member of a union. */
}

Znear__Request *client_ask_create(resp_client *self, znear_text key, bool has_scores, resp_step *next) {
    static const Znear__Field score = {PROTOBUF_C_MESSAGE_INIT(&znear__field__descriptor),
                                       .name = {sizeof SCORE_FIELD - 1, (uint8_t *)SCORE_FIELD},
                                       .type = ZNEAR__TYPE__DOUBLE};
    static const Znear__Field *const fields[] = {&score};
    static const Znear__Config configs[] = {
        {PROTOBUF_C_MESSAGE_INIT(&znear__config__descriptor), .metric = ZNEAR__CONFIG__METRIC__GEO, .text_ids = true},
        {PROTOBUF_C_MESSAGE_INIT(&znear__config__descriptor), .metric = ZNEAR__CONFIG__METRIC__GEO, .text_ids = true,
         .n_fields = 1, .fields = (Znear__Field **)fields},
    };
    Znear__Request *request = client_ask(self, OP(CREATE), key, next);
    request->create = (Znear__Config *)&configs[has_scores];
    return request;
}

void client_describe(resp_client *self, znear_text key, resp_step *next) {
    client_ask_plain(self, OP(INFO), key, next);
}

/* A member that no index could have would fail the request, so another stands in for it. */
bool client_look_up(resp_client *self, znear_text key, const znear_text *members, size_t count, bool scored,
                    resp_step *next) {
    struct {
        Znear__Get get;
        Znear__Select select;
        ProtobufCBinaryData ids[];
    } *made = client_allocate(self, sizeof *made + count * sizeof *made->ids);

    if (made == NULL) return false;
    for (size_t i = 0; i < count; i++)
        made->ids[i] = is_storable_member(members[i]) ? binary_of_text(members[i]) : binary_of_string("-");
    made->select = (Znear__Select)ZNEAR__SELECT__INIT;
    made->select.points = true;
    made->select.all_fields = scored;
    made->get = (Znear__Get)ZNEAR__GET__INIT;
    made->get.n_text_ids = count;
    made->get.text_ids = made->ids;
    made->get.select = &made->select;
    client_ask(self, OP(GET), key, next)->get = &made->get;
    self->answer.collector.wants_scores = scored;
    return true;
}

const resp_row *client_found(const resp_client *self, size_t which, znear_text member) {
    const row_list *list = &self->answer.list;
    if (self->answer.failed || first_row_of(list, which) == first_row_of(list, which + 1)) return NULL;
    const resp_row *row = rows_of(list) + first_row_of(list, which);
    return words_equal(row_member(list, row), member) ? row : NULL;
}

void client_keep_rows(resp_client *self) {
    row_list spent = self->kept_rows;
    self->kept_rows = self->answer.list;
    self->answer.list = spent;
    row_list_clear(&self->answer.list);
}

/* The reply may be twice as large, and both buffers grow by doubling. Rows find their members by 32-bit offsets. */
size_t client_answer_limit(const resp_client *self) {
    return MIN(service_client_memory(self->session->service) / 6, (size_t)1 << 30);
}

/* ---- Replies ---- */

void client_refuse(resp_client *self, Znear__Error__Code code, const char *format, ...) {
    error error = {code};
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(error.message, sizeof error.message, format, arguments);
    va_end(arguments);
    client_reply_error(self, &error);
}

void client_lacks_memory(resp_client *self) {
    for (size_t i = 0; i < self->task.commands; i++) REFUSE(self, NO_MEMORY, NO_MEMORY_MESSAGE);
}

typedef struct diagnosis {
    error error;
    void *state;
    resp_step *next;
} diagnosis;

static void reply_with_diagnosis(resp_client *self) {
    const diagnosis *saved = self->task.state;
    client_reply_error(self, self->answer.key.type == KEY_OTHER ? &WRONG_TYPE : &saved->error);
    self->task.state = saved->state;
    self->task.next = saved->next;
}

bool client_reply_if_failed(resp_client *self, znear_text key, resp_step *next) {
    const answer *answer = &self->answer;
    if (!answer->failed || answer->error.code == CODE(NOT_FOUND)) return false;
    diagnosis *saved = answer->error.code == CODE(INVALID) ? client_allocate(self, sizeof *saved) : NULL;
    if (saved == NULL) {
        client_reply_error(self, &answer->error);
        self->task.next = next;
        return true;
    }
    *saved = (diagnosis){answer->error, self->task.state, next};
    self->task.state = saved;
    client_describe(self, key, reply_with_diagnosis);
    return true;
}

bool client_reply_unless_geo(resp_client *self) {
    const answer *answer = &self->answer;
    if (!answer->failed && answer->key.type != KEY_OTHER) return false;
    client_reply_error(self, answer->failed ? &answer->error : &WRONG_TYPE);
    return true;
}

void client_close(resp_client *self) {
    self->session->closing = true;
}

void transaction_end(transaction *transaction) {
    bytes_release(&transaction->queue.bytes);
    bytes_release(&transaction->key);
    bytes_release(&transaction->member);
    *transaction = (struct transaction){NO_TRANSACTION};
}

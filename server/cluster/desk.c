#include "cluster/desk.h"

#include "api/operations.h"
#include "api/stream.h"
#include "cluster/definitions.h"
#include "frames/frame_sink.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

/* A stream's watch points at the time budget, so the two live together. */
typedef struct cursor {
    struct cursor *next;
    uint64_t id;
    stream *stream;
    time_budget time_budget;
} cursor;

typedef struct inquiry {
    desk *desk;
    question_head question;
    bytes body;
    patience patience;
    workspace workspace;
    answer_head head;
    bytes *answer;
    error error;
} inquiry;

static void cursor_free(cursor *cursor) {
    if (cursor != NULL) stream_free(cursor->stream);
    free(cursor);
}

static cursor *take_cursor(desk *desk, uint64_t id) {
    pthread_mutex_lock(&desk->lock);
    cursor **link = &desk->cursors;
    while (*link != NULL && (*link)->id != id) link = &(*link)->next;
    cursor *found = *link;
    if (found != NULL) *link = found->next;
    pthread_mutex_unlock(&desk->lock);
    return found;
}

static uint64_t keep_cursor(desk *desk, cursor *kept) {
    kept->stream->last_active = steady_us();
    pthread_mutex_lock(&desk->lock);
    uint64_t id = kept->id = kept->id != 0 ? kept->id : ++desk->last_cursor;
    kept->next = desk->cursors;
    desk->cursors = kept;
    pthread_mutex_unlock(&desk->lock);
    return id;
}

static void prolong_cursor(desk *desk, uint64_t id) {
    pthread_mutex_lock(&desk->lock);
    for (cursor *each = desk->cursors; each != NULL; each = each->next)
        if (each->id == id) each->stream->last_active = steady_us();
    pthread_mutex_unlock(&desk->lock);
}

static void end_cursors(desk *desk, const limits *limits) {
    error unused;
    pthread_mutex_lock(&desk->lock);
    for (cursor **link = &desk->cursors, *each; (each = *link) != NULL;) {
        if (limits != NULL &&
            stream_is_within_limits(each->stream, limits, &desk->replica->database->catalog, steady_us(), &unused))
            link = &each->next;
        else {
            *link = each->next;
            cursor_free(each);
        }
    }
    pthread_mutex_unlock(&desk->lock);
}

void desk_review(desk *desk) {
    end_cursors(desk, &desk->replica->bus->options->limits);
}

void desk_destroy(desk *desk) {
    end_cursors(desk, NULL);
}

static time_budget time_budget_of(const inquiry *self) {
    return (time_budget){.off_loop = true, .deadline = self->patience.deadline, .abandoned = self->patience.abandoned};
}

/* Takes the cursor. */
static bool send_more(inquiry *self, cursor *cursor) {
    cursor->time_budget = time_budget_of(self);
    cursor->stream->credit = MAX(self->question.credit, 1);
    reply_sink sink = frame_sink(self->answer);
    stream_send(cursor->stream, &self->workspace, &cursor->time_budget, &self->desk->replica->bus->options->limits,
                &sink);
    bool sent = self->answer->size > sizeof self->head;
    if (sent && !cursor->stream->ended)
        self->head.cursor = keep_cursor(self->desk, cursor);
    else
        cursor_free(cursor);
    return sent || FAIL(&self->error, UNAVAILABLE, "the stream was given up");
}

static bool answer_more(inquiry *self) {
    cursor *found = take_cursor(self->desk, self->question.cursor);
    return found != NULL ? send_more(self, found)
                         : FAIL(&self->error, LIMIT,
                                "the stream was left unread, or its snapshot fell too far behind the writes");
}

static bool catch_up(inquiry *self) {
    replica *replica = self->desk->replica;
    return self->question.stale ? replica_is_ready(replica, true, &self->error)
                                : replica_catch_up(replica, steady_us(), self->patience, &self->error);
}

static void stamp_index(const lease *lease, answer_head *head) {
    head->stamp = lease->entry->born;
    if (lease->view == NULL) return;
    znear_info info;
    znear_describe(lease->view, &info);
    head->dimension = (uint32_t)info.config.dimension;
    head->geo = info.config.metric == ZNEAR_GEO;
    for (size_t i = 0; i < info.config.field_count; i++) {
        const znear_field *field = &info.config.fields[i];
        head->stamp = XXH3_64bits_withSeed(field->name.bytes, field->name.size, head->stamp + field->type);
    }
}

/* A backup that joined shards with different fields could not be restored. */
static bool stamp_all_indexes(inquiry *self, call *call) {
    size_t count;
    lease *leases = catalog_lease_all(&call->database->catalog, (znear_watch){0}, &count);
    if (leases == NULL) return FAIL_MEMORY(&call->error);
    for (size_t i = 0; i < count; i++) {
        answer_head one = {0};
        if (leases[i].view != NULL) stamp_index(&leases[i], &one);
        self->head.stamp += one.stamp;
    }
    leases_free(leases, count);
    return true;
}

static bool run_handler(inquiry *self, call *call) {
    ledger *ledger = &self->desk->replica->ledger;
    Znear__Request__OpCase op = call->request->op_case;
    handler *handle = call->operation->handle;
    if (call->operation->writes || call->operation->routing == ROUTE_SESSION)
        return FAIL(&call->error, UNSUPPORTED, "a node was asked for something that is no read");
    if (op != ZNEAR__REQUEST__OP_LIST && op != ZNEAR__REQUEST__OP_BACKUP) {
        if (!handle(call)) return false;
        if (call->workspace->lease.entry != NULL) stamp_index(&call->workspace->lease, &self->head);
        return true;
    }
    pthread_mutex_lock(&ledger->defining);
    self->head.stamp = ledger->mark.version;
    bool done = (op != ZNEAR__REQUEST__OP_BACKUP || stamp_all_indexes(self, call)) && handle(call);
    pthread_mutex_unlock(&ledger->defining);
    return done;
}

static bool answer_request(inquiry *self) {
    frame packed = {self->body.data, self->body.size, self->body.size};
    const ProtobufCMessageDescriptor *unknown;
    arena_reset(&self->workspace.arena, frame_unpack_budget(&packed));
    const Znear__Request *request =
        frame_unpack_beside(&packed, &znear__request__descriptor, &self->workspace.arena, &unknown);
    if (request == NULL || unknown != NULL)
        return FAIL(&self->error, UNSUPPORTED, "a node with znear %s cannot read the request", znear_version());
    if (!catch_up(self)) return false;
    cursor *opened = calloc(1, sizeof *opened);
    if (opened == NULL) return FAIL_MEMORY(&self->error);
    opened->time_budget = time_budget_of(self);
    reply_sink sink = frame_sink(self->answer);
    call call = {self->desk->replica->database,  &self->workspace, &opened->time_budget, request, &sink,
                 operation_of(request->op_case), .relayed = true};
    bool done = run_handler(self, &call);
    opened->stream = call.stream;
    if (done && call.stream != NULL) return send_more(self, opened);
    cursor_free(opened);
    if (!done) self->error = call.error;
    return done;
}

static bool answer_question(inquiry *self) {
    replica *replica = self->desk->replica;
    switch (self->question.type) {
    case ASK_REQUEST: return answer_request(self);
    case ASK_MORE: return answer_more(self);
    case ASK_KEEP: prolong_cursor(self->desk, self->question.cursor); return true;
    case ASK_CLOSE: cursor_free(take_cursor(self->desk, self->question.cursor)); return true;
    case ASK_SUBMIT: return replica_submit(replica, self->body, self->answer, &self->error);
    case ASK_DEFINITIONS:
        return catch_up(self) &&
               definitions_list(&replica->ledger, (znear_text){(const char *)self->body.data, self->body.size},
                                self->answer, &self->head.stamp, &self->error);
    default: return FAIL(&self->error, UNSUPPORTED, "a node with znear %s cannot read the call", znear_version());
    }
}

void desk_answer(desk *desk, bytes question, const atomic_bool *abandoned, bytes *answer) {
    inquiry self = {.desk = desk, .answer = answer};
    if (question.size >= sizeof self.question) {
        memcpy(&self.question, question.data, sizeof self.question);
        self.body = (bytes){question.data + sizeof self.question, question.size - sizeof self.question};
    }
    self.patience = (patience){steady_us() + self.question.timeout_us, abandoned};
    bytes_append(answer, &self.head, sizeof self.head);
    if (!answer->failed && !answer_question(&self)) {
        if (desk->closing && self.question.type != ASK_SUBMIT && self.question.type != ASK_MORE)
            (void)FAIL_FOR_NOW(&self.error, "a node of shard %zu is stopping", desk->replica->bus->options->shard);
        self.head = (answer_head){self.error.code, self.error.not_ready};
        answer->size = sizeof self.head;
        bytes_append(answer, self.error.message, strlen(self.error.message));
    }
    if (!answer->failed) memcpy(answer->data, &self.head, sizeof self.head);
    workspace_release(&self.workspace);
}

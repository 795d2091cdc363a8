#include "cluster/errands.h"

enum { READ_ATTEMPTS = 4 };

static const int64_t SUBMIT_FOR = SECONDS(15); /* NATS may take several to elect a leader */
static const atomic_bool never;

errand *errands_new(const node *node) {
    return calloc(node->options.shards, sizeof(errand));
}

void errands_free(node *node, errand *errands) {
    if (errands == NULL) return;
    errands_tell(node, errands, ASK_CLOSE);
    FOR_EACH_SHARD (shard, all_shards(node)) {
        bytes_release(&errands[shard].question);
        bytes_release(&errands[shard].answer);
        arena_release(&errands[shard].arena);
    }
    free(errands);
}

bytes *errand_begin(errand *errand, question_head head) {
    if (errand->question.failed) bytes_release(&errand->question);
    errand->question.size = 0;
    bytes_append(&errand->question, &head, sizeof head);
    return &errand->question;
}

void errand_request(errand *errand, const Znear__Request *request, uint64_t credit) {
    bytes *question = errand_begin(errand, (question_head){ASK_REQUEST, request->stale, 0, credit});
    uint8_t *room = bytes_room(question, znear__request__get_packed_size(request));
    if (room != NULL) question->size += znear__request__pack(request, room);
}

void errands_tell(node *node, errand *errands, question_type type) {
    FOR_EACH_SHARD (shard, all_shards(node)) {
        errand *errand = &errands[shard];
        question_head head = {.type = type, .cursor = errand->cursor};
        bytes question = {(uint8_t *)&head, sizeof head}, answer = {0};
        if (errand->cursor == 0) continue;
        if (shard == node->options.shard)
            desk_answer(&node->desk, question, &never, &answer);
        else
            peers_send(&node->peers, errand->node, &question, NULL, NULL);
        bytes_release(&answer);
        if (type == ASK_CLOSE) errand->cursor = 0;
    }
}

bool shard_is_ready(node *node, size_t shard, error *error) {
    return shard == node->options.shard ? replica_is_ready(&node->replica, false, error)
                                        : peers_choose(&node->peers, shard, false, &(uint64_t){0}, error);
}

static question_head *head_of(const errand *errand) {
    return (question_head *)errand->question.data;
}

static bool read_reply(errand *errand) {
    frame frame;
    errand->reply = errand->body.size > 0 &&
                            frame_find(errand->body.data, errand->body.size, MAX_FRAME_BYTES, &frame) == FRAME_WHOLE
                        ? frame_unpack(&frame, &znear__reply__descriptor, &errand->arena)
                        : NULL;
    if (errand->reply == NULL) return FAIL(&errand->error, UNAVAILABLE, "a shard's answer cannot be read");
    if (errand->reply->result_case != ZNEAR__REPLY__RESULT_ERROR) return true;
    const Znear__Error *wire = errand->reply->error;
    set_error(&errand->error, wire->code, "%.*s", (int)wire->message.len, (const char *)wire->message.data);
    return false;
}

static bool refuse_silence(errand *errand, size_t shard) {
    if (head_of(errand)->type == ASK_SUBMIT)
        return FAIL(&errand->error, OUTCOME_UNKNOWN, "the node of shard %zu that took the write fell silent", shard);
    if (head_of(errand)->type == ASK_MORE)
        return FAIL(&errand->error, UNAVAILABLE, "the node of shard %zu that held the stream is gone", shard);
    return FAIL_FOR_NOW(&errand->error, "the node of shard %zu that took the request fell silent", shard);
}

static bool read_answer(errand *errand, size_t shard) {
    const bytes *answer = &errand->answer;
    if (answer->failed || answer->size < sizeof errand->head) return refuse_silence(errand, shard);
    memcpy(&errand->head, answer->data, sizeof errand->head);
    errand->body = (bytes){answer->data + sizeof errand->head, answer->size - sizeof errand->head};
    errand->cursor = errand->head.cursor;
    if (errand->head.code == 0)
        return (head_of(errand)->type != ASK_REQUEST && head_of(errand)->type != ASK_MORE) || read_reply(errand);
    set_error(&errand->error, (Znear__Error__Code)errand->head.code, "%.*s", (int)errand->body.size,
              (const char *)errand->body.data);
    errand->error.not_ready = errand->head.not_ready;
    return false;
}

static bool set_out(node *node, errand *errand, size_t shard, patience patience) {
    if (errand->question.failed) return FAIL_MEMORY(&errand->error);
    if (errand->answer.failed) bytes_release(&errand->answer);
    errand->answer.size = 0;
    question_head *head = head_of(errand);
    head->timeout_us = MIN(patience.deadline - steady_us(), node->options.limits.request_us);
    if (shard == node->options.shard) return true;
    if (head->type != ASK_MORE && !peers_choose(&node->peers, shard, head->stale, &errand->node, &errand->error))
        return false;
    peers_send(&node->peers, errand->node, &errand->question, &errand->exchange, &errand->answer);
    return true;
}

static bool come_back(node *node, errand *errand, size_t shard, patience patience) {
    question_type type = head_of(errand)->type;
    /* Orders that are on their way cannot be called back, and their node ends the wait itself. */
    exchange_state state = peers_await(&node->peers, &errand->exchange,
                                       type == ASK_SUBMIT ? (struct patience){INT64_MAX, &never} : patience);
    if (state == EXCHANGE_ANSWERED) return read_answer(errand, shard);
    if (state == EXCHANGE_WAITING) return FAIL_TIMEOUT(&errand->error);
    peers_forget(&node->peers, shard);
    if (state == EXCHANGE_LOST || type == ASK_MORE) return refuse_silence(errand, shard);
    return FAIL_FOR_NOW(&errand->error, "a node of shard %zu has left", shard);
}

/* Returns the shards that are worth asking again. */
static shard_set run_once(node *node, errand *errands, shard_set shards, patience patience) {
    size_t own = node->options.shard;
    shard_set away = 0, again = 0;
    FOR_EACH_SHARD (shard, shards) {
        errands[shard].failed = !set_out(node, &errands[shard], shard, patience);
        if (!errands[shard].failed) away |= only_shard(shard);
    }
    if (away & only_shard(own)) {
        desk_answer(&node->desk, errands[own].question, patience.abandoned, &errands[own].answer);
        errands[own].failed = !read_answer(&errands[own], own);
    }
    FOR_EACH_SHARD (shard, away & ~only_shard(own))
        errands[shard].failed = !come_back(node, &errands[shard], shard, patience);
    FOR_EACH_SHARD (shard, shards) {
        const errand *errand = &errands[shard];
        if (!errand->failed || !errand->error.not_ready) continue;
        peers_forget(&node->peers, shard);
        /* A client can take a read elsewhere, but a write that other shards have taken should be seen through. */
        if (head_of(errand)->type == ASK_SUBMIT || (shard != own && (away & only_shard(shard))))
            again |= only_shard(shard);
    }
    return again;
}

bool errands_run(node *node, errand *errands, shard_set shards, patience patience, error *error) {
    int64_t start = steady_us();
    shard_set again = run_once(node, errands, shards, patience);
    for (int attempt = 1; again != 0 && patience_lasts(patience, error); attempt++) {
        bool submits = head_of(&errands[__builtin_ctzll(again)])->type == ASK_SUBMIT;
        if (submits ? steady_us() - start > SUBMIT_FOR : attempt == READ_ATTEMPTS) break;
        if (attempt > 1) pause_briefly();
        again = run_once(node, errands, again, patience);
    }
    FOR_EACH_SHARD (shard, shards)
        if (errands[shard].failed) {
            *error = errands[shard].error;
            return false;
        }
    return true;
}

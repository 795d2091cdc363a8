#include "cluster/nats/sync_check.h"

#include <jansson.h>

#include "base/json_memory.h"

#define RISK "so a power cut could lose acknowledged writes"
#define OVERRIDE "; --allow-unsynced-log accepts that risk"
#define QUESTION "$SYS.REQ.SERVER.PING.JSZ"

static const int64_t ANSWERS_WAIT = SECONDS(1), ASK_EVERY = SECONDS(30);

/* Before this release the setting does not cover the Raft log. */
static const long FIRST_TO_SYNC = 2010023;

typedef struct survey {
    size_t answers;  /* from servers that have JetStream, all of which sync */
    size_t expected; /* the size of JetStream's cluster */
    bool is_unheard; /* nothing listens to the question, or it is forbidden */
} survey;

/* 2.10.23 is 2010023. */
static long parse_version(const char *text) {
    long version = 0;
    for (int part = 0; part < 3; part++) {
        char *end;
        version = version * 1000 + strtol(text, &end, 10) % 1000;
        text = *end == '.' ? end + 1 : end;
    }
    return version;
}

static void *allocate(void *arena, size_t size) {
    return arena_allocate(arena, MAX(size, 1));
}

/* False if the server does not sync. A server leaves out of its answer whatever is false. */
static bool take_answer(const natsMsg *message, survey *survey, error *error) {
    arena arena = {.budget = SIZE_MAX};
    json_memory_use(allocate, &arena);
    json_t *answer = json_loadb(natsMsg_GetData(message), (size_t)natsMsg_GetDataLength(message), 0, NULL);
    const char *name = "", *version = "";
    int is_disabled = false, syncs = false, cluster_size = 1;
    bool is_readable = json_unpack(answer, "{s:{s:s, s:s}, s:{s?b, s?{s?b}, s?{s?i}}}", "server", "name", &name, "ver",
                                   &version, "data", "disabled", &is_disabled, "config", "sync_always", &syncs,
                                   "meta_cluster", "cluster_size", &cluster_size) == 0;
    bool good = true;
    if (is_readable && !is_disabled) {
        survey->answers++;
        survey->expected = MAX(survey->expected, (size_t)MAX(cluster_size, 1));
        if (parse_version(version) < FIRST_TO_SYNC)
            good = FAIL(error, INVALID,
                        "the NATS server %.80s is release %.20s, which cannot sync its log, " RISK
                        "; use 2.10.23 or later with `sync_interval: always`" OVERRIDE,
                        name, version);
        else if (!syncs)
            good = FAIL(error, INVALID,
                        "the NATS server %.80s does not sync before it acknowledges, " RISK
                        "; set `sync_interval: always` in its `jetstream` block" OVERRIDE,
                        name);
    }
    arena_release(&arena);
    return good;
}

static bool collect_answers(natsSubscription *answers, survey *survey, error *error) {
    int64_t until = steady_us() + ANSWERS_WAIT;
    bool good = true;
    while (good && survey->answers < survey->expected) {
        natsMsg *message = NULL;
        natsStatus status = natsSubscription_NextMsg(&message, answers, MAX((until - steady_us()) / 1000, 1));
        survey->is_unheard = status == NATS_NO_RESPONDERS || (status == NATS_OK && natsMsg_IsNoResponders(message));
        if (status == NATS_OK && !survey->is_unheard) good = take_answer(message, survey, error);
        natsMsg_Destroy(message);
        if (status != NATS_OK || survey->is_unheard || steady_us() > until) break;
    }
    return good;
}

static bool ask(natsConnection *connection, survey *survey, error *error) {
    natsInbox *inbox = NULL;
    natsSubscription *answers = NULL;
    natsStatus status = natsInbox_Create(&inbox);
    if (status == NATS_OK) status = natsConnection_SubscribeSync(&answers, connection, inbox);
    if (status == NATS_OK) status = natsConnection_PublishRequestString(connection, QUESTION, inbox, "{}");
    bool good = check_nats(status, "ask NATS whether it syncs", error) && collect_answers(answers, survey, error);
    const char *unused;
    if (good && survey->answers == 0 && natsConnection_GetLastError(connection, &unused) == NATS_NOT_PERMITTED)
        survey->is_unheard = true;
    natsSubscription_Destroy(answers);
    natsInbox_Destroy(inbox);
    return good;
}

static bool ask_as_system(const nats_client *nats, const nats_server *server, const atomic_bool *cancelled,
                          survey *survey, error *error) {
    dial_request request = {nats->options, nats->options->system_credentials_file, .cancelled = cancelled};
    natsConnection *connection = NULL;
    struct error failure;
    if (nats_dial(server, &request, &connection, &failure) != DIAL_CONNECTED) {
        set_error(error, CODE(UNAVAILABLE), "with --cluster-system-credentials, %s", failure.message);
        error->not_ready = failure.not_ready;
        return false;
    }
    bool good = ask(connection, survey, error);
    natsConnection_Destroy(connection);
    return good;
}

/* The error is INVALID if a server does not sync. */
static bool survey_servers(const nats_client *nats, const atomic_bool *cancelled, survey *survey, error *error) {
    *survey = (struct survey){.expected = 1};
    nats_session *session = nats_hold(nats);
    bool good = nats->options->system_credentials_file != NULL
                    ? ask_as_system(nats, session->server, cancelled, survey, error)
                    : ask(session->connection, survey, error);
    nats_release(session);
    return good;
}

bool sync_check_require(const nats_client *nats, error *error) {
    static const atomic_bool never;
    survey survey;
    if (nats->options->allow_unsynced_log) return true;
    if (!survey_servers(nats, &never, &survey, error)) return false;
    if (survey.is_unheard)
        return FAIL(error, INVALID,
                    "NATS will not tell this user whether it syncs, " RISK "; give --cluster-system-credentials for a "
                    "user of its system account who may publish to " QUESTION OVERRIDE);
    if (survey.answers <= survey.expected / 2)
        return FAIL_FOR_NOW(error, "only %zu of %zu NATS servers have said that they sync, " RISK OVERRIDE,
                            survey.answers, survey.expected);
    if (survey.answers < survey.expected)
        log_at(LEVEL_WARNING, "only %zu of %zu NATS servers have said that they sync; the others will be asked again",
               survey.answers, survey.expected);
    return true;
}

/* ---- Asking again ---- */

static uint64_t session_number(const nats_client *nats) {
    nats_session *session = nats_hold(nats);
    uint64_t number = session->number;
    nats_release(session);
    return number;
}

/* The node goes on, since stopping it would turn a risk into an outage. */
static void *keep_asking(void *context) {
    sync_monitor *self = context;
    uint64_t asked_in = session_number(self->nats);
    for (int64_t due = steady_us() + ASK_EVERY; !self->closing; pause_briefly()) {
        uint64_t session = session_number(self->nats);
        if (session == asked_in && steady_us() < due) continue;
        survey survey;
        error error;
        if (!survey_servers(self->nats, &self->closing, &survey, &error) && error.code == CODE(INVALID))
            log_at(LEVEL_ERROR, "%s", error.message);
        asked_in = session;
        due = steady_us() + ASK_EVERY;
    }
    return NULL;
}

bool sync_monitor_start(sync_monitor *monitor, const nats_client *nats, error *error) {
    monitor->nats = nats;
    if (!nats->options->allow_unsynced_log) return thread_start(&monitor->thread, keep_asking, monitor, error);
    log_at(LEVEL_WARNING, "with --allow-unsynced-log NATS is not asked whether it syncs, " RISK);
    return true;
}

void sync_monitor_stop(sync_monitor *monitor) {
    monitor->closing = true;
    thread_join(&monitor->thread);
}

#include "cluster/nats/server_monitor.h"

#include <jansson.h>

#include "base/json_memory.h"

#define RISK "so a power cut could lose acknowledged writes"
#define OVERRIDE "; --allow-unsynced-log accepts that risk"
#define QUESTION "$SYS.REQ.SERVER.PING.JSZ"

static const int64_t ANSWERS_WAIT = SECONDS(1), ASK_EVERY = SECONDS(1), ASK_EVERY_IF_SHORT = MILLISECONDS(100);
static const int64_t SHORT_OF_ROOM = 1 << 30;

/* Before this release the setting does not cover the Raft log. */
static const long FIRST_TO_SYNC = 2010023;

typedef struct survey {
    size_t answers;  /* from servers that have JetStream */
    size_t expected; /* the size of JetStream's cluster */
    bool is_unheard; /* nothing listens to the question, or it is forbidden */
    error objection; /* to a server that does not sync; its message is empty if there is none */
    int64_t room, safe_room;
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

static void judge_syncing(const char *name, const char *version, bool syncs, error *objection) {
    if (parse_version(version) < FIRST_TO_SYNC)
        set_error(objection, CODE(INVALID),
                  "the NATS server %.80s is release %.20s, which cannot sync its log, " RISK
                  "; use 2.10.23 or later with `sync_interval: always`" OVERRIDE,
                  name, version);
    else if (!syncs)
        set_error(objection, CODE(INVALID),
                  "the NATS server %.80s does not sync before it acknowledges, " RISK
                  "; set `sync_interval: always` in its `jetstream` block" OVERRIDE,
                  name);
}

/* A server leaves out of its answer whatever is false. */
static void take_answer(const natsMsg *message, survey *survey) {
    arena arena = {.budget = SIZE_MAX};
    json_memory_use(allocate, &arena);
    json_t *answer = json_loadb(natsMsg_GetData(message), (size_t)natsMsg_GetDataLength(message), 0, NULL);
    const char *name = "", *version = "";
    int is_disabled = false, syncs = false, cluster_size = 1;
    json_int_t used = 0, limit = 0;
    bool is_readable =
        json_unpack(answer, "{s:{s:s, s:s}, s:{s?b, s?I, s?{s?b, s?I}, s?{s?i}}}", "server", "name", &name, "ver",
                    &version, "data", "disabled", &is_disabled, "storage", &used, "config", "sync_always", &syncs,
                    "max_storage", &limit, "meta_cluster", "cluster_size", &cluster_size) == 0;
    if (is_readable && !is_disabled) {
        survey->answers++;
        survey->expected = MAX(survey->expected, (size_t)MAX(cluster_size, 1));
        judge_syncing(name, version, syncs, &survey->objection);
    }
    if (is_readable && !is_disabled && limit > 0 && used >= 0) {
        survey->room = MIN(survey->room, limit - used);
        survey->safe_room = MIN(survey->safe_room, limit - limit / 10 - used);
    }
    arena_release(&arena);
}

static void collect_answers(natsSubscription *answers, survey *survey) {
    int64_t until = steady_us() + ANSWERS_WAIT;
    while (survey->answers < survey->expected) {
        natsMsg *message = NULL;
        natsStatus status = natsSubscription_NextMsg(&message, answers, MAX((until - steady_us()) / 1000, 1));
        survey->is_unheard = status == NATS_NO_RESPONDERS || (status == NATS_OK && natsMsg_IsNoResponders(message));
        if (status == NATS_OK && !survey->is_unheard) take_answer(message, survey);
        natsMsg_Destroy(message);
        if (status != NATS_OK || survey->is_unheard || steady_us() > until) break;
    }
}

static bool ask(natsConnection *connection, survey *survey, error *error) {
    natsInbox *inbox = NULL;
    natsSubscription *answers = NULL;
    natsStatus status = natsInbox_Create(&inbox);
    if (status == NATS_OK) status = natsConnection_SubscribeSync(&answers, connection, inbox);
    if (status == NATS_OK) status = natsConnection_PublishRequestString(connection, QUESTION, inbox, "{}");
    bool good = check_nats(status, "ask NATS whether it syncs", error);
    if (good) collect_answers(answers, survey);
    const char *unused;
    if (good && survey->answers == 0 && natsConnection_GetLastError(connection, &unused) == NATS_NOT_PERMITTED)
        survey->is_unheard = true;
    nats_unsubscribe_from(connection, answers);
    natsInbox_Destroy(inbox);
    return good;
}

/* Keeps *system connected to the session's server, as the user of the system account. */
static bool connect_as_system(const nats_client *nats, const nats_server *server, const atomic_bool *cancelled,
                              natsConnection **system, error *error) {
    if (*system != NULL && !natsConnection_IsClosed(*system)) return true;
    natsConnection_Destroy(*system);
    *system = NULL;
    dial_request request = {nats->options, nats->options->system_credentials_file, .cancelled = cancelled};
    struct error failure;
    if (nats_dial(server, &request, system, &failure) == DIAL_CONNECTED) return true;
    set_error(error, CODE(UNAVAILABLE), "with --cluster-system-credentials, %s", failure.message);
    error->not_ready = failure.not_ready;
    return false;
}

/* *system starts as NULL, and is the caller's to destroy. */
static bool survey_servers(const nats_client *nats, const atomic_bool *cancelled, natsConnection **system,
                           survey *survey, error *error) {
    *survey = (struct survey){.expected = 1, .room = INT64_MAX, .safe_room = INT64_MAX};
    nats_session *session = nats_hold(nats);
    bool good = nats->options->system_credentials_file != NULL
                    ? connect_as_system(nats, session->server, cancelled, system, error) && ask(*system, survey, error)
                    : ask(session->connection, survey, error);
    nats_release(session);
    return good;
}

bool require_synced_servers(const nats_client *nats, error *error) {
    static const atomic_bool never;
    if (nats->options->allow_unsynced_log) return true;
    survey survey;
    natsConnection *system = NULL;
    bool has_asked = survey_servers(nats, &never, &system, &survey, error);
    natsConnection_Destroy(system);
    if (!has_asked) return false;
    if (*survey.objection.message != '\0') return FAIL(error, INVALID, "%s", survey.objection.message);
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

/* The node goes on with a server that does not sync, since stopping it would turn a risk into an outage. */
static void *keep_asking(void *context) {
    server_monitor *self = context;
    natsConnection *system = NULL;
    bool has_objected = false;
    for (int64_t due = 0; !self->closing; pause_briefly()) {
        if (steady_us() < due || !nats_client_is_connected(self->nats, &(error){0})) continue;
        survey survey;
        survey_servers(self->nats, &self->closing, &system, &survey, &(error){0});
        bool objects = *survey.objection.message != '\0' && !self->nats->options->allow_unsynced_log;
        if (objects && !has_objected) log_at(LEVEL_ERROR, "%s", survey.objection.message);
        if (objects || survey.answers >= survey.expected) has_objected = objects;
        self->room = survey.room;
        self->safe_room = survey.safe_room;
        due = steady_us() + (survey.safe_room < SHORT_OF_ROOM ? ASK_EVERY_IF_SHORT : ASK_EVERY);
    }
    natsConnection_Destroy(system);
    return NULL;
}

bool server_monitor_start(server_monitor *monitor, const nats_client *nats, error *error) {
    const cluster_options *options = nats->options;
    monitor->nats = nats;
    monitor->room = monitor->safe_room = INT64_MAX;
    if (options->allow_unsynced_log) log_at(LEVEL_WARNING, "with --allow-unsynced-log NATS need not sync, " RISK);
    if (options->allow_unsynced_log && options->system_credentials_file == NULL) return true;
    return thread_start(&monitor->thread, keep_asking, monitor, error);
}

void server_monitor_stop(server_monitor *monitor) {
    monitor->closing = true;
    thread_join(&monitor->thread);
}

#include "cluster/nats/streams.h"

#include <inttypes.h>
#include <stdio.h>

static const char *const roles[] = {[JETSTREAM_LOG] = "log", [JETSTREAM_SNAPSHOTS] = "snapshots"};

nats_name jetstream_name(const nats_client *nats, jetstream_role role, size_t shard) {
    nats_name name;
    snprintf(name.text, sizeof name.text, "%s-%s-%zu", nats->options->name, roles[role], shard);
    return name;
}

static nats_name describe(const nats_client *nats) {
    nats_name text;
    snprintf(text.text, sizeof text.text, "znear cluster %016" PRIx64 " with %zu shards", nats->cluster,
             nats->options->shards);
    return text;
}

typedef struct jetstream_info {
    bool exists;
    nats_name description;
    uint64_t first, last, count;
    bool has_majority;
} jetstream_info;

/* Followers answer their leader every second, and elect no other until it has been silent for four. */
static bool has_majority(const jsStreamInfo *info) {
    const int64_t recent_ns = SECONDS(2) * 1000;
    int64_t answered = 1;
    for (int i = 0; info->Cluster != NULL && i < info->Cluster->ReplicasLen; i++) {
        const jsPeerInfo *peer = info->Cluster->Replicas[i];
        answered += !peer->Offline && peer->Active > 0 && peer->Active < recent_ns;
    }
    return 2 * answered > info->Config->Replicas;
}

static bool look_up(const nats_client *nats, const nats_name *name, jetstream_info *found, error *error) {
    jsStreamInfo *info = NULL;
    jsErrCode code = 0;
    nats_session *session = nats_hold(nats);
    natsStatus status = js_GetStreamInfo(&info, session->jetstream, name->text, NULL, &code);
    nats_release(session);
    *found = (jetstream_info){.exists = status == NATS_OK};
    if (!found->exists) return code == JSStreamNotFoundErr || check_nats(status, "ask JetStream about a stream", error);
    const char *description = info->Config->Description;
    snprintf(found->description.text, sizeof found->description.text, "%s", description != NULL ? description : "");
    found->first = info->State.FirstSeq;
    found->last = info->State.LastSeq;
    found->has_majority = has_majority(info);
    found->count = info->State.Msgs;
    /* Without a leader, a copy that is behind may be the one to answer. */
    bool led = info->Cluster == NULL || (info->Cluster->Leader != NULL && *info->Cluster->Leader != '\0');
    jsStreamInfo_Destroy(info);
    return led || FAIL_FOR_NOW(error, "the stream %s has no leader", name->text);
}

static bool check(const nats_client *nats, const nats_name *name, const jetstream_info *found, error *error) {
    nats_name wanted = describe(nats);
    if (!found->exists)
        return FAIL(error, NOT_FOUND, "the stream %s of %s is missing from NATS", name->text, wanted.text);
    return strcmp(found->description.text, wanted.text) == 0 ||
           FAIL(error, INVALID, "the stream %s belongs to '%s', but this node to '%s'", name->text,
                found->description.text, wanted.text);
}

static bool add_stream(const nats_client *nats, nats_name name, nats_name description, nats_name subject,
                       error *error) {
    jsStreamConfig config;
    jsStreamConfig_Init(&config);
    config.Name = name.text;
    config.Description = description.text;
    config.Subjects = (const char *[]){subject.text};
    config.SubjectsLen = 1;
    config.Storage = js_FileStorage;
    config.Replicas = (int64_t)nats->options->log_copies;
    config.Discard = js_DiscardNew; /* A limit that someone adds must refuse writes, not forget them. */
    jsErrCode code = 0;
    nats_session *session = nats_hold(nats);
    natsStatus status = js_AddStream(NULL, session->jetstream, &config, NULL, &code);
    nats_release(session);
    if (check_nats(status, "create a stream", error)) return true;
    if (code != JSStreamReplicasNotSupportedErr) return false;
    return FAIL(error, INVALID, "this NATS server is in no cluster, so it needs --log-copies 1");
}

static bool create(const nats_client *nats, jetstream_role role, size_t shard, error *error) {
    return add_stream(nats, jetstream_name(nats, role, shard), describe(nats),
                      cluster_subject(nats, "%s.%zu.*", roles[role], shard), error);
}

/* Its name is also its subject. It holds nothing of the cluster's, so another that takes the name may keep it. */
static nats_name reserve_name(const nats_client *nats) {
    nats_name name;
    snprintf(name.text, sizeof name.text, "%s-reserve", nats->options->name);
    return name;
}

static bool create_reserve(const nats_client *nats, error *error) {
    nats_name name = reserve_name(nats);
    return add_stream(nats, name, (nats_name){"room that znear keeps for a full store"}, name, error);
}

/* Clustered NATS can take several racing creations of one stream, and the last stands. It applies creations in order,
 * so this waits for a later one, the reserve's, and reads the first stream again. An earlier cluster may have left a
 * reserve with other settings, which cannot be created again. */
static bool settle_first(const nats_client *nats, const nats_name *name, jetstream_info *found, error *error) {
    nats_client drawn = *nats;
    drawn.cluster = random_id();
    if (!found->exists && !create(&drawn, JETSTREAM_LOG, 0, error)) return false;
    if (!create_reserve(nats, error) && !jetstream_reserve_count(nats, &(uint64_t){0}, error)) return false;
    if (!look_up(nats, name, found, error)) return false;
    return found->exists || FAIL_FOR_NOW(error, "the stream %s does not show yet", name->text);
}

/* A node that loses a race may fail here, and finds the other's stream at its next attempt. */
static bool open_first(nats_client *nats, jetstream_info *found, error *error) {
    static const char prefix[] = "znear cluster ";
    nats_name name = jetstream_name(nats, JETSTREAM_LOG, 0);
    if (!look_up(nats, &name, found, error)) return false;
    if (nats->cluster == 0 && found->last == 0 && !settle_first(nats, &name, found, error)) return false;
    if (nats->cluster == 0 && strncmp(found->description.text, prefix, strlen(prefix)) == 0)
        nats->cluster = strtoull(found->description.text + strlen(prefix), NULL, 16);
    return check(nats, &name, found, error);
}

bool jetstream_open(nats_client *nats, error *error) {
    jetstream_info first, found;
    if (!open_first(nats, &first, error)) return false;
    for (size_t i = 1; i < 2 * nats->options->shards; i++) {
        jetstream_role role = i % 2 == 0 ? JETSTREAM_LOG : JETSTREAM_SNAPSHOTS;
        nats_name name = jetstream_name(nats, role, i / 2);
        if (!look_up(nats, &name, &found, error)) return false;
        if (!(!found.exists && first.last == 0 ? create(nats, role, i / 2, error) : check(nats, &name, &found, error)))
            return false;
    }
    return true;
}

bool jetstream_first_sequence(const nats_client *nats, uint64_t *first, error *error) {
    nats_name name = jetstream_name(nats, JETSTREAM_LOG, nats->options->shard);
    jetstream_info found;
    if (!look_up(nats, &name, &found, error) || !check(nats, &name, &found, error)) return false;
    *first = found.first;
    return true;
}

bool jetstream_last_sequence(const nats_client *nats, uint64_t *last, error *error) {
    nats_name name = jetstream_name(nats, JETSTREAM_LOG, nats->options->shard);
    jetstream_info found;
    if (!look_up(nats, &name, &found, error) || !check(nats, &name, &found, error)) return false;
    *last = found.last;
    return found.has_majority || FAIL_FOR_NOW(error, "the leader of the stream %s has no majority", name.text);
}

/* ---- Trimming ---- */

bool jetstream_remove(const nats_client *nats, jetstream_role role, uint64_t sequence, error *error) {
    nats_name name = jetstream_name(nats, role, nats->options->shard);
    jsErrCode code = 0;
    nats_session *session = nats_hold(nats);
    natsStatus status = js_DeleteMsg(session->jetstream, name.text, sequence, NULL, &code);
    nats_release(session);
    bool was_gone = code == JSSequenceNotFoundErr || code == JSStreamMsgDeleteFailed;
    return was_gone || check_nats(status, "trim a stream", error);
}

static bool purge(const nats_client *nats, const nats_name *name, jsOptions options, error *error) {
    options.Wait = 10000;
    nats_session *session = nats_hold(nats);
    natsStatus status = js_PurgeStream(session->jetstream, name->text, &options, NULL);
    nats_release(session);
    return check_nats(status, "trim a stream", error);
}

bool jetstream_trim(const nats_client *nats, jetstream_role role, uint64_t sequence, const atomic_bool *cancelled,
                    error *error) {
    nats_name name = jetstream_name(nats, role, nats->options->shard);
    if (sequence <= 1) return true; /* A purge that names no sequence takes everything. */
    if (!nats->options->allow_unsynced_log)
        return purge(nats, &name, (jsOptions){.Stream.Purge.Sequence = sequence}, error);
    /* When a server of the 2.9 series restarts, it may repeat a purge as one of all that the stream held at the time.
     */
    jetstream_info found;
    if (!look_up(nats, &name, &found, error)) return false;
    for (uint64_t next = MAX(found.first, 1); next < sequence && !*cancelled; next++)
        if (!jetstream_remove(nats, role, next, error)) return false;
    return true;
}

/* ---- The reserve ---- */

bool jetstream_reserve_count(const nats_client *nats, uint64_t *count, error *error) {
    nats_name name = reserve_name(nats);
    jetstream_info found;
    if (!look_up(nats, &name, &found, error)) return false;
    *count = found.count;
    return found.exists || create_reserve(nats, error);
}

bool jetstream_reserve_add(const nats_client *nats, const bytes *piece, jsErrCode *code, error *error) {
    jsPubAck *receipt = NULL;
    nats_session *session = nats_hold(nats);
    natsStatus status =
        js_Publish(&receipt, session->jetstream, reserve_name(nats).text, piece->data, (int)piece->size, NULL, code);
    nats_release(session);
    jsPubAck_Destroy(receipt);
    return check_nats(status, "add to the reserve", error);
}

bool jetstream_reserve_keep(const nats_client *nats, uint64_t count, error *error) {
    nats_name name = reserve_name(nats);
    jetstream_info found;
    return look_up(nats, &name, &found, error) &&
           (found.count <= count || purge(nats, &name, (jsOptions){.Stream.Purge.Keep = count}, error));
}

#include "cluster/streams.h"

#include <inttypes.h>
#include <stdio.h>

static const char *const roles[] = {[STREAM_LOG] = "log", [STREAM_SNAPSHOTS] = "snapshots"};

label stream_name(const bus *bus, stream_role role, size_t shard) {
    label name;
    snprintf(name.text, sizeof name.text, "%s-%s-%zu", bus->options->name, roles[role], shard);
    return name;
}

static label describe(const bus *bus) {
    label text;
    snprintf(text.text, sizeof text.text, "znear cluster %016" PRIx64 " with %zu shards", bus->cluster,
             bus->options->shards);
    return text;
}

typedef struct finding {
    bool exists;
    label description;
    uint64_t first, last;
} finding;

static bool find(const bus *bus, const label *name, finding *found, error *error) {
    jsStreamInfo *info = NULL;
    jsErrCode code = 0;
    natsStatus status = js_GetStreamInfo(&info, bus->jetstream, name->text, NULL, &code);
    *found = (finding){.exists = status == NATS_OK};
    if (!found->exists) return code == JSStreamNotFoundErr || bus_did(status, "ask JetStream about a stream", error);
    const char *description = info->Config->Description;
    snprintf(found->description.text, sizeof found->description.text, "%s", description != NULL ? description : "");
    found->first = info->State.FirstSeq;
    found->last = info->State.LastSeq;
    /* Without a leader, a copy that is behind may be the one to answer. */
    bool led = info->Cluster == NULL || (info->Cluster->Leader != NULL && *info->Cluster->Leader != '\0');
    jsStreamInfo_Destroy(info);
    return led || FAIL_FOR_NOW(error, "the stream %s has no leader", name->text);
}

static bool check(const bus *bus, const label *name, const finding *found, error *error) {
    label wanted = describe(bus);
    if (!found->exists)
        return FAIL(error, NOT_FOUND, "the stream %s of %s is missing from NATS", name->text, wanted.text);
    return strcmp(found->description.text, wanted.text) == 0 ||
           FAIL(error, INVALID, "the stream %s belongs to '%s', but this node to '%s'", name->text,
                found->description.text, wanted.text);
}

static bool make(const bus *bus, stream_role role, size_t shard, error *error) {
    label name = stream_name(bus, role, shard), description = describe(bus);
    label subject = bus_subject(bus, "%s.%zu.*", roles[role], shard);
    jsStreamConfig config;
    jsStreamConfig_Init(&config);
    config.Name = name.text;
    config.Description = description.text;
    config.Subjects = (const char *[]){subject.text};
    config.SubjectsLen = 1;
    config.Storage = js_FileStorage;
    config.Replicas = (int64_t)bus->options->log_copies;
    config.Discard = js_DiscardNew; /* A limit that someone adds must refuse writes, not forget them. */
    jsErrCode code = 0;
    if (bus_did(js_AddStream(NULL, bus->jetstream, &config, NULL, &code), "create a stream", error)) return true;
    if (code != JSStreamReplicasNotSupportedErr) return false;
    return FAIL(error, INVALID, "this NATS server is in no cluster, so it needs --log-copies 1");
}

/* If two nodes race, one of them fails here and finds the other's stream at its next attempt. */
static bool open_first(bus *bus, finding *found, error *error) {
    static const char prefix[] = "znear cluster ";
    label name = stream_name(bus, STREAM_LOG, 0);
    if (!find(bus, &name, found, error)) return false;
    if (bus->cluster == 0 && !found->exists) {
        struct bus drawn = *bus;
        drawn.cluster = random_id();
        if (!make(&drawn, STREAM_LOG, 0, error) || !find(bus, &name, found, error)) return false;
        if (!found->exists) return FAIL_FOR_NOW(error, "the stream %s does not show yet", name.text);
    }
    if (bus->cluster == 0 && strncmp(found->description.text, prefix, strlen(prefix)) == 0)
        bus->cluster = strtoull(found->description.text + strlen(prefix), NULL, 16);
    return check(bus, &name, found, error);
}

bool streams_open(bus *bus, error *error) {
    finding first, found;
    if (!open_first(bus, &first, error)) return false;
    for (size_t i = 1; i < 2 * bus->options->shards; i++) {
        stream_role role = i % 2 == 0 ? STREAM_LOG : STREAM_SNAPSHOTS;
        label name = stream_name(bus, role, i / 2);
        if (!find(bus, &name, &found, error)) return false;
        if (!(!found.exists && first.last == 0 ? make(bus, role, i / 2, error) : check(bus, &name, &found, error)))
            return false;
    }
    return true;
}

bool stream_first_sequence(const bus *bus, uint64_t *first, error *error) {
    label name = stream_name(bus, STREAM_LOG, bus->options->shard);
    finding found;
    if (!find(bus, &name, &found, error) || !check(bus, &name, &found, error)) return false;
    *first = found.first;
    return true;
}

/* When a server of the 2.9 series restarts, it may repeat a purge as one of all that the stream held at the time. */
static bool remove_singly(const bus *bus, const label *name, uint64_t sequence, const atomic_bool *cancelled,
                          error *error) {
    finding found;
    if (!find(bus, name, &found, error)) return false;
    for (uint64_t next = MAX(found.first, 1); next < sequence && !*cancelled; next++) {
        jsErrCode code = 0;
        natsStatus status = js_DeleteMsg(bus->jetstream, name->text, next, NULL, &code);
        bool was_gone = code == JSSequenceNotFoundErr || code == JSStreamMsgDeleteFailed;
        if (!was_gone && !bus_did(status, "trim a stream", error)) return false;
    }
    return true;
}

bool stream_trim(const bus *bus, stream_role role, uint64_t sequence, const atomic_bool *cancelled, error *error) {
    label name = stream_name(bus, role, bus->options->shard);
    if (bus->options->allow_unsynced_log) return remove_singly(bus, &name, sequence, cancelled, error);
    jsOptions options = {.Wait = 10000, .Stream.Purge.Sequence = sequence};
    return sequence <= 1 || /* A purge that names no sequence takes everything. */
           bus_did(js_PurgeStream(bus->jetstream, name.text, &options, NULL), "trim a stream", error);
}

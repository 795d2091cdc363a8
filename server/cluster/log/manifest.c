#include "cluster/log/manifest.h"

#include "cluster/log/shard_state.h"
#include "cluster/nats/streams.h"

nats_name snapshot_subject(const nats_client *nats, const char *what) {
    return cluster_subject(nats, "snapshots.%zu.%s", nats->options->shard, what);
}

static nats_name snapshot_stream(const nats_client *nats) {
    return jetstream_name(nats, JETSTREAM_SNAPSHOTS, nats->options->shard);
}

bool snapshot_get_message(const nats_client *nats, uint64_t sequence, natsMsg **message, error *error) {
    jsOptions waiting = {.Wait = SNAPSHOT_WAIT_MS};
    jsErrCode code = 0;
    *message = NULL;
    nats_session *session = nats_hold(nats);
    natsStatus status = js_GetMsg(message, session->jetstream, snapshot_stream(nats).text, sequence, &waiting, &code);
    nats_release(session);
    return code == JSNoMessageFoundErr || check_nats(status, "read a snapshot", error);
}

static bool open_manifest(const natsMsg *message, manifest *found, error *error) {
    return (message_open(message, found, sizeof *found, &(bytes){0}) && log_format_is_known(found->format)) ||
           FAIL(error, UNSUPPORTED, "the snapshot has a format that znear %s cannot read", znear_version());
}

static bool read_last(const nats_client *nats, manifest *found, uint64_t *sequence, error *error) {
    natsMsg *message = NULL;
    jsErrCode code = 0;
    nats_session *session = nats_hold(nats);
    natsStatus status = js_GetLastMsg(&message, session->jetstream, snapshot_stream(nats).text,
                                      snapshot_subject(nats, "manifest").text, NULL, &code);
    nats_release(session);
    if (status != NATS_OK) return code == JSNoMessageFoundErr || check_nats(status, "look for a snapshot", error);
    bool known = open_manifest(message, found, error);
    *sequence = natsMsg_GetSequence(message);
    natsMsg_Destroy(message);
    return known;
}

static bool prefer_if_whole(const nats_client *nats, const natsMsg *message, manifest *found, error *error) {
    manifest earlier;
    natsMsg *first_piece;
    if (!open_manifest(message, &earlier, error) ||
        !snapshot_get_message(nats, earlier.first_piece, &first_piece, error))
        return false;
    if (first_piece != NULL) *found = earlier;
    natsMsg_Destroy(first_piece);
    return true;
}

/* Goes back from the last manifest to the last piece of the one that counts, which is usually one message away. */
static bool skip_void(const nats_client *nats, manifest *found, uint64_t sequence, error *error) {
    nats_name manifests = snapshot_subject(nats, "manifest");
    bool good = true;
    for (bool is_at_own_piece = false; good && !is_at_own_piece && sequence > found->first_piece;) {
        natsMsg *message;
        snapshot_piece_head head;
        good = snapshot_get_message(nats, --sequence, &message, error);
        if (message == NULL) continue;
        if (strcmp(natsMsg_GetSubject(message), manifests.text) == 0)
            good = prefer_if_whole(nats, message, found, error);
        else
            is_at_own_piece = message_open(message, &head, sizeof head, &(bytes){0}) && head.id == found->id;
        natsMsg_Destroy(message);
    }
    return good;
}

bool manifest_read(const nats_client *nats, manifest *found, uint64_t *last_sequence, error *error) {
    *found = (manifest){0};
    *last_sequence = 0;
    return read_last(nats, found, last_sequence, error) && skip_void(nats, found, *last_sequence, error);
}

/* Links: streams of bytes in both directions between two nodes, over plain NATS messages.
 *
 * A link delivers every byte in order, or breaks. Each message says how much was sent before it, and an idle end sends
 * about one a second, so a lost message or a silent node is noticed within seconds. An end sends at most a window more
 * than the other's owner has read, and the pacer bounds what all links together have under way. They share one
 * subscription and one sending thread, so no call here waits for NATS. A link from a node to itself does without NATS.
 */
#pragma once

#include <sys/queue.h>

#include "cluster/rpc/pacer.h"

typedef struct node_link node_link;

/* Is called from any thread when a link has input, has sent all its output, or breaks. It must not call the link. */
typedef struct link_owner {
    void (*wake)(void *context);
    void *context;
} link_owner;

/* Takes over a link that another node has opened, under the same rule. An owner with no `wake` refuses it. */
typedef link_owner link_acceptor(void *context, node_link *link);

/* Starts as {0}. */
typedef struct link_hub {
    const nats_client *nats;
    pacer *pacer;
    link_acceptor *accept;
    void *context;
    nats_listener listener;
    thread sender;

    pthread_mutex_t lock; /* guards the members below, and every link */
    pthread_cond_t has_due;
    bool closing;
    id_table by_id[2]; /* by whether this node opened the link */
    LIST_HEAD(, node_link) links;
    STAILQ_HEAD(, node_link) due; /* those that have a message to send */
    TAILQ_HEAD(, node_link) held; /* those whose bytes wait for the pacer, longest first */
} link_hub;

/* Call link_hub_stop() whatever this returns, once every link is closed; and link_hub_destroy() after
 * nats_client_close(). */
bool link_hub_start(link_hub *hub, pacer *pacer, link_acceptor *accept, void *context, error *error);
void link_hub_stop(link_hub *hub);
void link_hub_destroy(link_hub *hub);

/* For the pacer to call when it has room again. */
void link_hub_resume(void *hub);

/* NULL if memory ran out. */
node_link *link_open(link_hub *hub, uint64_t node, link_owner owner);

/* Breaks the other end. The owner is not woken after this. Accepts NULL. */
void link_close(node_link *link);

/* Queues the bytes. The link breaks if they have failed, or if there is no memory for them. */
void link_send(node_link *link, const bytes *data);

/* What the owner has taken from a link, and how far it has got. Starts as {0}. */
typedef struct link_input {
    bytes data;
    size_t offset;
} link_input;

static inline bytes link_input_rest(const link_input *input) {
    return input->offset < input->data.size
               ? (bytes){input->data.data + input->offset, input->data.size - input->offset}
               : (bytes){0};
}

/* Drops what has been read of the input, and adds what has come. False if nothing has. Call it only when the rest is of
 * no use alone, since it lets the other end send more. */
bool link_receive(node_link *link, link_input *input);

bool link_is_broken(const node_link *link);

/* The bytes that are queued, and those that wait for link_receive(). */
size_t link_unsent(const node_link *link);
size_t link_unread(const node_link *link);

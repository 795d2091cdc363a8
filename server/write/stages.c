#include "write/stages.h"

void stages_init(stages *self) {
    *self = (stages){.lock = PTHREAD_MUTEX_INITIALIZER, .latest.server = random_id()};
}

stage_id stage_open(stages *self, open_stage *stage) {
    pthread_mutex_lock(&self->lock);
    if (stage->number == 0) {
        stage->number = ++self->latest.number;
        LIST_INSERT_HEAD(&self->open, stage, in_open);
    }
    stage_id id = {self->latest.server, stage->number, self->latest.shard};
    pthread_mutex_unlock(&self->lock);
    return id;
}

void stage_close(stages *self, open_stage *stage) {
    if (stage->number == 0) return;
    pthread_mutex_lock(&self->lock);
    LIST_REMOVE(stage, in_open);
    stage->number = 0;
    pthread_mutex_unlock(&self->lock);
}

static bool is_abandoned(stages *self, stage_id id, stage_judge judge) {
    if (id.server != self->latest.server) return judge.has_ended == NULL || judge.has_ended(judge.context, id);
    pthread_mutex_lock(&self->lock);
    const open_stage *found = LIST_FIRST(&self->open);
    while (found != NULL && found->number != id.number) found = LIST_NEXT(found, in_open);
    pthread_mutex_unlock(&self->lock);
    return found == NULL;
}

/* A drop that failed is made again by a later sweep, but not so often that it holds up clients' writes. */
static void free_drops(void *context, job *first, job *last) {
    enum { RETRY_US = 3000000 };

    stages *self = context;
    for (job *next = first, *end = last->next; next != end;) {
        job *finished = next;
        next = next->next;
        if (finished->refused) self->retry_at = steady_us() + RETRY_US;
        job_free(finished);
        self->unfinished_drops--;
    }
}

job_list stages_sweep(stages *self, catalog *catalog, stage_judge judge) {
    job_list drops = {0};
    name_buffer name;
    if (self->unfinished_drops > 0 || steady_us() < self->retry_at) return drops;
    for (size_t i = 0; catalog_staged_name(catalog, i, &name); i++) {
        if (!is_abandoned(self, stage_of_name(&name), judge)) continue;
        job *drop = job_new(&(mutation){MUTATION_DROP, name_text(&name)});
        if (drop == NULL) break;
        drop->queue = &self->queue;
        drop->deliver = free_drops;
        drop->mailbox = self;
        self->unfinished_drops++;
        job_list_join(&drops, drop, drop);
    }
    return drops;
}

#include "http/json/translate.h"

#include <stdio.h>

#include "http/json/parts.h"

typedef struct route {
    const char *pattern; /* the first * is a name, and the second an id */
    method methods;
    translator *translate; /* NULL for a hello */

    enum { READS = 0, WRITES = 1, HAS_POINTS = 2 } traits;
} route;

static const route routes[] = {
    {"/v1/indexes/*/nearest", GET | POST, translate_nearest, READS | HAS_POINTS},
    {"/v1/indexes/*/stream", GET | POST, translate_stream, READS | HAS_POINTS},
    {"/v1/indexes/*/range", GET | POST, translate_range, READS | HAS_POINTS},
    {"/v1/indexes/*/total", GET | POST, translate_total, READS | HAS_POINTS},
    {"/v1/indexes/*/get", GET | POST, translate_get, READS | HAS_POINTS},
    {"/v1/indexes/*/points/*", GET, translate_get, READS | HAS_POINTS},
    {"/v1/indexes/*/points/*", PUT, translate_put, WRITES | HAS_POINTS},
    {"/v1/indexes/*/points/*", PATCH, translate_update, WRITES | HAS_POINTS},
    {"/v1/indexes/*/points/*", DELETE, translate_delete, WRITES | HAS_POINTS},
    {"/v1/indexes/*/points", POST, translate_put, WRITES | HAS_POINTS},
    {"/v1/indexes/*/points", PATCH, translate_update, WRITES | HAS_POINTS},
    {"/v1/indexes/*/delete", POST, translate_delete, WRITES | HAS_POINTS},
    {"/v1/indexes/*", GET, translate_info, READS},
    {"/v1/indexes/*", PUT, translate_create, WRITES},
    {"/v1/indexes/*", DELETE, translate_drop, WRITES},
    {"/v1/indexes", GET, translate_list, READS},
    {"/v1/polytopes/*/contains", GET | POST, translate_contains, READS},
    {"/v1/polytopes/*/shoot", GET | POST, translate_shoot, READS},
    {"/v1/polytopes/*", PUT, translate_create_polytope, WRITES},
    {"/v1/server", GET, NULL, READS},
};

static const char *const method_names[] = {"GET", "POST", "PUT", "PATCH", "DELETE", "HEAD"};

method method_named(const char *name) {
    for (size_t i = 0; i < COUNT_OF(method_names); i++)
        if (strcmp(name, method_names[i]) == 0) return 1 << i;
    return 0;
}

static bool matches(const char *pattern, znear_text path, api_request *request) {
    const char *at = path.bytes, *end = at + path.size;
    request->name = request->id = (znear_text){0};
    for (; *pattern != '\0'; pattern++) {
        if (at == end || (*pattern == '*' ? *at == '/' : *at != *pattern)) return false;
        const char *start = at++;
        if (*pattern != '*') continue;
        while (at < end && *at != '/') at++;
        *(request->name.bytes == NULL ? &request->name : &request->id) = (znear_text){start, (size_t)(at - start)};
    }
    return at == end;
}

bool route_find(api_request *request, znear_text path, char allowed[static ALLOWED_ROOM]) {
    method others = 0;
    for (const route *each = routes; each != routes + COUNT_OF(routes); each++) {
        if (!matches(each->pattern, path, request)) continue;
        if (each->methods & request->method) {
            request->route = each;
            return true;
        }
        others |= each->methods;
    }
    allowed[0] = '\0';
    for (size_t i = 0, size = 0; i < COUNT_OF(method_names); i++)
        if (others >> i & 1)
            size +=
                (size_t)snprintf(allowed + size, ALLOWED_ROOM - size, "%s%s", size > 0 ? ", " : "", method_names[i]);
    return false;
}

bool route_writes(const api_request *request) {
    return request->route->traits & WRITES;
}

void translate_token(znear_text token, uint64_t id, bytes *frames) {
    Znear__Hello hello = ZNEAR__HELLO__INIT;
    Znear__Request request = ZNEAR__REQUEST__INIT;
    hello.protocol = PROTOCOL_VERSION;
    hello.token = binary_of_text(token);
    request.id = id;
    request.op_case = ZNEAR__REQUEST__OP_HELLO;
    request.hello = &hello;
    frame_append(frames, &request.base);
}

/* If the index is replaced by another sort before the request reaches it, the handler refuses the request. */
static bool learn_columns(translation *self, catalog *catalog) {
    znear_text name = text_of_binary(self->request.index);
    entry *entry = catalog_hold(catalog, name);
    bool found = entry != NULL ? entry_check_type(entry, ENTRY_INDEX, self->reader.error)
                               : refuse_unknown_index(name, self->reader.error);
    if (found) {
        znear_config config = entry_fixed_config(entry);
        self->geo = config.metric == ZNEAR_GEO;
        self->text_ids = config.text_ids;
    }
    entry_release(entry);
    return found;
}

typedef struct task {
    translation translation;
    const api_request *request;
    catalog *catalog;
    bytes *frames;
} task;

static void run_task(void *context) {
    task *task = context;
    const api_request *request = task->request;
    translation *self = &task->translation;
    reader *reader = &self->reader;
    bool in_body = request->method & WITH_BODY;
    if (in_body ? request->query.size > 0 : request->body.size > 0)
        REJECT(reader, INVALID, "with this method, the arguments go in the %s", in_body ? "body" : "URL");
    self->request.index = binary_of_text(read_escaped(reader, request->name, false));
    if ((request->route->traits & HAS_POINTS) && !learn_columns(self, task->catalog)) {
        if (request->looked_up) longjmp(reader->refusal, 1);
        translate_info(self);
        self->form.layout = AS_NOTHING;
        frame_append(task->frames, &self->request.base);
        return;
    }
    if (request->id.bytes != NULL) {
        znear_text id = read_escaped(reader, request->id, false);
        self->path_id = (argument){reader, "id", json_stringn_nocheck(id.bytes, id.size)};
    }
    self->arguments = in_body ? read_body(reader, request->body) : read_query(reader, request->query);
    self->request.timeout_ms = as_small_count(given(self, "timeout_ms"));
    if (request->route->translate != NULL) request->route->translate(self);
    refuse_leftovers(reader, self->arguments);
    if (request->route->translate == NULL)
        translate_token(request->token, REQUEST_ID, task->frames);
    else if (!frame_append(task->frames, &self->request.base))
        REJECT(reader, LIMIT, "the request would make a frame of more than %d bytes", MAX_FRAME_BYTES);
}

bool translate(const api_request *request, catalog *catalog, arena *arena, bytes *frames, form *form, error *error) {
    task task = {{.reader = {arena, error}, .request = ZNEAR__REQUEST__INIT}, request, catalog, frames};
    task.translation.request.id = REQUEST_ID;
    if (!reader_run(&task.translation.reader, run_task, &task)) return false;
    *form = task.translation.form;
    return !frames->failed || FAIL_MEMORY(error);
}

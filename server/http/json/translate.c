#include "http/json/translate.h"

#include <stdio.h>

#include "api/operations.h"
#include "http/json/parts.h"

typedef struct route {
    const char *pattern; /* the first * is a name, and the second an id */
    method methods;
    Znear__Request__OpCase op;
    translator *translate;
    bool has_points; /* so its translation depends on the index */
} route;

static const route routes[] = {
    {"/v1/indexes/*/nearest", GET | POST, OP(NEAREST), translate_nearest, true},
    {"/v1/indexes/*/stream", GET | POST, OP(STREAM), translate_stream, true},
    {"/v1/indexes/*/within", GET | POST, OP(WITHIN), translate_within, true},
    {"/v1/indexes/*/graph", GET | POST, OP(GRAPH), translate_self_join, true},
    {"/v1/indexes/*/pairs", GET | POST, OP(PAIRS), translate_self_join, true},
    {"/v1/indexes/*/range", GET | POST, OP(RANGE), translate_range, true},
    {"/v1/indexes/*/total", GET | POST, OP(RANGE), translate_total, true},
    {"/v1/indexes/*/locate", GET | POST, OP(LOCATE), translate_locate, true},
    {"/v1/indexes/*/watch", GET | POST, OP(WATCH), translate_watch, true},
    {"/v1/indexes/*/get", GET | POST, OP(GET), translate_get, true},
    {"/v1/indexes/*/points/*", GET, OP(GET), translate_get, true},
    {"/v1/indexes/*/points/*", PUT, OP(WRITE), translate_put, true},
    {"/v1/indexes/*/points/*", PATCH, OP(WRITE), translate_update, true},
    {"/v1/indexes/*/points/*", DELETE, OP(WRITE), translate_delete, true},
    {"/v1/indexes/*/points", POST, OP(WRITE), translate_put, true},
    {"/v1/indexes/*/points", PATCH, OP(WRITE), translate_update, true},
    {"/v1/indexes/*/claim", POST, OP(CLAIM), translate_claim, true},
    {"/v1/indexes/*/delete", POST, OP(WRITE), translate_delete, true},
    {"/v1/indexes/*/write", POST, OP(WRITE), translate_write, true},
    {"/v1/indexes/*/rename", POST, OP(RENAME), translate_rename},
    {"/v1/indexes/*/alter", POST, OP(ALTER), translate_alter},
    {"/v1/indexes/*", GET, OP(INFO), translate_info},
    {"/v1/indexes/*", PUT, OP(CREATE), translate_create},
    {"/v1/indexes/*", DELETE, OP(DROP), translate_drop},
    {"/v1/indexes", GET, OP(LIST), translate_list},
    {"/v1/polytopes/*/contains", GET | POST, OP(CONTAINS), translate_contains},
    {"/v1/polytopes/*/shoot", GET | POST, OP(SHOOT), translate_shoot},
    {"/v1/polytopes/*", PUT, OP(CREATE_POLYTOPE), translate_create_polytope},
    {"/v1/server", GET, OP(HELLO), translate_server},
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

size_t route_operation(const api_request *request) {
    return request->route->op;
}

bool route_writes(const api_request *request) {
    return operation_of(request->route->op)->writes;
}

bool route_takes_url_token(const api_request *request) {
    return request->route != NULL && request->route->op == OP(WATCH) && request->method == GET;
}

/* What the token does not cover is not looked at, since an error about its columns would tell of it. */
bool find_config(translation *self, znear_text name, znear_config *config, error *error) {
    entry *entry = name_patterns_match(self->patterns, name) ? catalog_hold(self->catalog, name) : NULL;
    if (entry == NULL) return refuse_unknown_index(name, error);
    bool found = entry_check_type(entry, ENTRY_INDEX, error);
    if (found) *config = entry->fixed_config;
    entry_release(entry);
    return found;
}

/* If the index is replaced by another sort before the request reaches it, the handler refuses the request. */
static bool learn_columns(translation *self) {
    znear_config config = {0};
    if (!find_config(self, text_of_binary(self->request.index), &config, self->reader.error)) return false;
    self->geo = config.metric == ZNEAR_GEO;
    self->text_ids = config.text_ids;
    self->zones = config.zones;
    return true;
}

typedef struct task {
    translation translation;
    const api_request *request;
    translated *translated;
} task;

static void fill_request(task *task) {
    const api_request *request = task->request;
    translation *self = &task->translation;
    reader *reader = &self->reader;
    bool in_body = request->method & WITH_BODY;
    if (in_body ? request->query.size > 0 : request->body.size > 0)
        REJECT(reader, INVALID, "with this method, the arguments go in the %s", in_body ? "body" : "URL");
    self->request.index = binary_of_text(read_escaped(reader, request->name, false));
    if (request->route->has_points && !learn_columns(self)) {
        if (request->looked_up) longjmp(reader->refusal, 1);
        self->request.op_case = OP(INFO);
        translate_info(self);
        self->form.layout = AS_NOTHING;
        return;
    }
    if (request->id.bytes != NULL) {
        znear_text id = read_escaped(reader, request->id, false);
        self->path_id = (argument){reader, "id", json_stringn_nocheck(id.bytes, id.size)};
    }
    self->arguments = in_body ? read_body(reader, request->body) : read_query(reader, request->query);
    self->request.timeout_ms = as_small_count(given(self, "timeout_ms"));
    if (route_takes_url_token(request)) given(self, URL_TOKEN_NAME); /* It has been checked. */
    self->wants_event_stream = request->wants_event_stream;
    self->request.op_case = request->route->op;
    request->route->translate(self);
    refuse_leftovers(reader, self->arguments);
}

static void run_task(void *context) {
    task *task = context;
    translation *self = &task->translation;
    fill_request(task);
    task->translated->size = protobuf_c_message_get_packed_size(&self->request.base);
    if (task->translated->size > MAX_FRAME_BYTES)
        REJECT(&self->reader, LIMIT, "the request would make a frame of more than %d bytes", MAX_FRAME_BYTES);
    Znear__Request *request = NEW_ARRAY(&self->reader, Znear__Request, 1);
    *request = self->request;
    task->translated->request = request;
    task->translated->form = self->form;
}

bool translate(const api_request *request, catalog *catalog, arena *arena, struct arena *scratch,
               translated *translated, error *error) {
    translation translation = {.reader = {arena, scratch, error},
                               .token = request->token,
                               .catalog = catalog,
                               .patterns = request->patterns,
                               .request = ZNEAR__REQUEST__INIT};
    task task = {translation, request, translated};
    if (reader_run(&task.translation.reader, run_task, &task)) return true;
    if (task.translation.in_change) {
        struct error reason = *error;
        set_error(error, reason.code, "change %zu: %s", task.translation.change, reason.message);
    }
    return false;
}

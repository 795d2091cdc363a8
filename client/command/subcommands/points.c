/* `znear put`, `update`, `claim`, `delete` and `get`. */
#include "arguments/filter.h"
#include "base/column_names.h"
#include "base/values.h"
#include "output/listing.h"
#include "subcommands/regions.h"
#include "subcommands/zones.h"

/* A field that the index lacks takes the type of its first value. */
static znear_client_column parse_assignment(const target_index *target, const char *word) {
    const char *equals = strchr(word, '=');
    if (equals == NULL) usage_error("'%s' is not FIELD=VALUE", word);
    znear_client_column column = {.name = copy_text((text){word, (size_t)(equals - word)})};
    const znear_client_field *field = config_field(&target->index.config, column.name);
    text given = znear_client_text_of(equals + 1);
    znear_client_type type = field != NULL ? field->type : type_of_text(given);
    znear_client_value *value = allocate(1, sizeof *value);
    if (!read_value(given, type, value))
        fail("field '%s' is %s, and cannot take '%s'", column.name, type_name(type), given.bytes);
    if (type != ZNEAR_CLIENT_TEXT && is_numeric_code(given))
        fail("field '%s' is %s, and would lose the start of '%s'; a code needs a text field, as --field %s:text makes",
             column.name, type_name(type), given.bytes, column.name);
    if (value->type == ZNEAR_CLIENT_INT) column.ints = &value->integer;
    if (value->type == ZNEAR_CLIENT_DOUBLE) column.doubles = &value->real;
    if (value->type == ZNEAR_CLIENT_TEXT) column.texts = &value->text;
    return column;
}

void parse_columns(const arguments *arguments, const target_index *target, size_t first_word,
                   znear_client_change *change) {
    znear_client_column *columns = allocate(arguments->word_count + arguments->option_count, sizeof *columns);
    for (size_t i = first_word; i < arguments->word_count; i++)
        columns[change->column_count++] = parse_assignment(target, arguments->words[i]);
    for (size_t i = 0; i < arguments->option_count; i++) {
        const char *name = arguments->options[i].values[0];
        if (arguments->options[i].option != OPTION_UNSET) continue;
        if (config_field(&target->index.config, name) == NULL) fail("there is no field '%s' to unset", name);
        columns[change->column_count++].name = name;
    }
    change->columns = columns;
}

static void parse_expiry(const arguments *arguments, znear_client_change *change) {
    static const int64_t never = 0;
    const char *ttl = option_value(arguments, OPTION_TTL);
    if (ttl != NULL && strcmp(ttl, "never") == 0)
        change->expires_at = &never;
    else if (ttl != NULL)
        change->ttl_ms = option_milliseconds(arguments, OPTION_TTL);
}

int apply_change(const target_index *target, const znear_client_change *change, const char *const *ids) {
    const znear_client_reply *reply;
    must(znear_client_write(target->client, target->name, change, 1, &reply));
    for (size_t i = 0; i < reply->skipped; i++)
        note("znear: the condition does not hold for %s", ids[reply->skipped_rows[i] % change->ids.count]);
    for (size_t i = 0; i < reply->missing; i++)
        note("znear: there is no %s %s", row_noun(target), ids[reply->missing_rows[i] % change->ids.count]);
    return reply->skipped > 0 ||
           (reply->missing > 0 && (change->action != ZNEAR_CLIENT_DELETE || change->where.expression != NULL));
}

znear_client_change parse_conditions(const arguments *arguments, znear_client_action action) {
    options_exclude(arguments, WITH(IF) | WITH(IF_ABSENT));
    znear_client_change change = {
        .action = action,
        .where = parse_filter(arguments, OPTION_IF),
        .if_absent = arguments->present & WITH(IF_ABSENT),
        .if_newer = option_value(arguments, OPTION_IF_NEWER),
    };
    parse_expiry(arguments, &change);
    return change;
}

static int write_point(const arguments *arguments, znear_client_action action) {
    znear_client_change change = parse_conditions(arguments, action);
    target_index target = open_target(arguments);
    change.ids = parse_ids(&target, arguments->words + 1, 1);
    bool has_point =
        action == ZNEAR_CLIENT_PUT || (arguments->word_count > 2 && strchr(arguments->words[2], '=') == NULL);
    if (action == ZNEAR_CLIENT_UPSERT && !has_point) usage_error("--upsert needs a point");
    if (has_point) change.points = parse_point(&target, arguments->words[2]);
    parse_columns(arguments, &target, 2 + has_point, &change);
    if (!has_point && change.column_count == 0 && !(arguments->present & WITH(TTL)))
        usage_error("update needs a point, a field, --unset or --ttl");
    return apply_change(&target, &change, arguments->words + 1);
}

int run_put(const arguments *arguments) {
    return write_point(arguments, ZNEAR_CLIENT_PUT);
}

int run_update(const arguments *arguments) {
    return write_point(arguments, arguments->present & WITH(UPSERT) ? ZNEAR_CLIENT_UPSERT : ZNEAR_CLIENT_UPDATE);
}

int run_claim(const arguments *arguments) {
    if (arguments->word_count == 2 && !(arguments->present & (WITH(TTL) | WITH(UNSET))))
        usage_error("claim needs a field, --unset or --ttl");
    znear_client_query query = {.k = option_count(arguments, OPTION_K, 1),
                                .capped = arguments->present & WITH(WITHIN),
                                .where = parse_filter(arguments, OPTION_WHERE)};
    znear_client_change values = {0};
    parse_expiry(arguments, &values);
    target_index target = open_target(arguments);
    listing listing = {&target, printer_new(arguments), .distances = true, .details = true};
    query.from = parse_point(&target, arguments->words[1]);
    query.region = parse_confine(arguments, &target);
    query.select = listing_select(&listing);
    if (query.capped) query.within = option_distance(arguments, OPTION_WITHIN, target.index.config.metric);
    parse_columns(arguments, &target, 2, &values);
    znear_client_claim_request claim = {query, values.columns, values.column_count, values.ttl_ms, values.expires_at};
    const znear_client_reply *reply;
    must(znear_client_claim(target.client, target.name, &claim, &reply));
    listing_add(&listing, reply);
    listing_finish(&listing);
    if (reply->count == 0) note("znear: there is no point to claim");
    return reply->count == 0;
}

int delete_ids(const arguments *arguments, const target_index *target) {
    znear_client_change change = {.action = ZNEAR_CLIENT_DELETE, .where = parse_filter(arguments, OPTION_IF)};
    change.ids = parse_ids(target, arguments->words + 1, arguments->word_count - 1);
    return apply_change(target, &change, arguments->words + 1);
}

int run_delete(const arguments *arguments) {
    target_index target = open_target(arguments);
    return delete_ids(arguments, &target);
}

int run_get(const arguments *arguments) {
    listing listing = {.printer = printer_new(arguments), .details = true};
    target_index target = open_target(arguments);
    listing.target = &target;
    znear_client_ids ids = parse_ids(&target, arguments->words + 1, arguments->word_count - 1);
    const znear_client_reply *reply;
    must(znear_client_get(target.client, target.name, ids, NULL, &reply));
    listing_add(&listing, reply);
    listing_finish(&listing);
    for (size_t i = 0; i < MIN(reply->query_count, ids.count); i++)
        if (reply->counts[i] == 0) note("znear: there is no %s %s", row_noun(&target), arguments->words[1 + i]);
    return 0;
}

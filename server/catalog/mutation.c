/* One set of functions walks a mutation for both directions, so that the encoder and the decoder cannot disagree. */
#include "catalog/mutation.h"

#include "base/limits.h"
#include "catalog/names.h"
#include "floats.h"

typedef struct codec {
    bool encodes;
    uint8_t *out; /* NULL to measure the encoding */
    size_t size;  /* of the encoding so far */
    const uint8_t *at, *end;
    arena *arena;
    bool broken;
    size_t dimension;
} codec;

static void emit(codec *codec, const void *data, size_t size) {
    if (codec->out != NULL && size > 0) memcpy(codec->out + codec->size, data, size);
    codec->size += size;
}

static void pad(codec *codec) {
    emit(codec, &(uint64_t){0}, -codec->size % 8);
}

/* Encodes `count` items from `data` and returns `data`; or returns where the next ones lie. Pads to 8 bytes. */
static const void *code_array(codec *codec, const void *data, size_t count, size_t item_size) {
    size_t size = count * item_size, padded = (size + 7) & ~(size_t)7;
    if (codec->encodes) {
        emit(codec, data, size);
        pad(codec);
        return data;
    }
    if (padded > (size_t)(codec->end - codec->at)) codec->broken = true;
    return codec->broken ? NULL : (codec->at += padded) - padded;
}

/* A struct of plain numbers, without padding. */
static void code_plain(codec *codec, void *value, size_t size) {
    const void *stored = code_array(codec, value, 1, size);
    if (!codec->encodes && stored != NULL) memcpy(value, stored, size);
}

/* When decoding, zeroed room for `count` items, each of which takes at least `least` of the bytes still to come. */
static void *code_room(codec *codec, const void *existing, size_t count, size_t item_size, size_t least) {
    if (codec->encodes) return (void *)existing;
    bool fits = !codec->broken && count * least <= (size_t)(codec->end - codec->at);
    void *room = fits ? arena_allocate(codec->arena, count * item_size) : NULL;
    codec->broken = room == NULL;
    return room != NULL ? memset(room, 0, count * item_size) : NULL;
}

static znear_text code_text(codec *codec, znear_text text, size_t size) {
    const char *bytes = code_array(codec, text.bytes, size, 1);
    return (znear_text){bytes, codec->broken ? 0 : size};
}

/* The sizes, then all the bytes. */
static const znear_text *code_texts(codec *codec, const znear_text *given, size_t count) {
    if (codec->encodes) {
        for (size_t i = 0; i < count; i++) emit(codec, &(uint32_t){(uint32_t)given[i].size}, 4);
        pad(codec);
        for (size_t i = 0; i < count; i++) emit(codec, given[i].bytes, given[i].size);
        pad(codec);
        return given;
    }
    znear_text *texts = code_room(codec, NULL, count, sizeof *texts, 4);
    const uint32_t *sizes = code_array(codec, NULL, count, 4);
    size_t total = 0;
    for (size_t i = 0; !codec->broken && i < count; i++) total += sizes[i];
    const char *bytes = code_array(codec, NULL, total, 1);
    for (size_t i = 0; !codec->broken && i < count; bytes += sizes[i++]) texts[i] = (znear_text){bytes, sizes[i]};
    return texts;
}

static void code_column(codec *codec, znear_column *column, size_t rows) {
    struct {
        uint32_t name_size;
        uint16_t type, has_absent;
    } head = {(uint32_t)column->name.size, column->type, column->absent != NULL};

    code_plain(codec, &head, sizeof head);
    codec->broken |= head.type > ZNEAR_TEXT;
    column->type = (znear_type)head.type;
    column->name = code_text(codec, column->name, head.name_size);
    if (head.has_absent) column->absent = code_array(codec, column->absent, rows, 1);
    if (head.type == ZNEAR_INT) column->ints = code_array(codec, column->ints, rows, 8);
    if (head.type == ZNEAR_DOUBLE) column->doubles = code_array(codec, column->doubles, rows, 8);
    if (head.type == ZNEAR_TEXT) column->texts = code_texts(codec, column->texts, rows);
}

static const znear_list *code_list(codec *codec, const znear_list *given) {
    znear_list list = codec->encodes ? *given : (znear_list){0};

    struct {
        uint32_t type, count;
    } head = {list.count > 0 ? list.type : ZNEAR_NULL, (uint32_t)list.count};

    code_plain(codec, &head, sizeof head);
    codec->broken |= head.type > ZNEAR_UINT || (head.type == ZNEAR_NULL && head.count > 0);
    list.type = (znear_type)head.type;
    list.count = head.count;
    if (head.type == ZNEAR_INT) list.ints = code_array(codec, list.ints, head.count, 8);
    if (head.type == ZNEAR_UINT) list.uints = code_array(codec, list.uints, head.count, 8);
    if (head.type == ZNEAR_DOUBLE) list.doubles = code_array(codec, list.doubles, head.count, 8);
    if (head.type == ZNEAR_TEXT) list.texts = code_texts(codec, list.texts, head.count);
    if (codec->encodes) return given;
    const znear_list *decoded = arena_copy(codec->arena, &list, sizeof list);
    codec->broken |= decoded == NULL;
    return decoded;
}

static void code_value(codec *codec, znear_value *value) {
    struct {
        uint32_t type, text_size;
    } head = {value->type, (uint32_t)value->text.size};

    code_plain(codec, &head, sizeof head);
    codec->broken |= head.type > ZNEAR_LIST;
    value->type = (znear_type)head.type;
    if (head.type == ZNEAR_INT) code_plain(codec, &value->integer, 8);
    if (head.type == ZNEAR_DOUBLE) code_plain(codec, &value->real, 8);
    if (head.type == ZNEAR_TEXT) value->text = code_text(codec, value->text, head.text_size);
    if (head.type == ZNEAR_UINT) code_plain(codec, &value->unsigned_integer, 8);
    if (head.type == ZNEAR_LIST) value->list = code_list(codec, value->list);
}

static void code_filter(codec *codec, znear_filter *filter) {
    struct {
        uint32_t size, parameters;
    } head = {(uint32_t)filter->expression.size, (uint32_t)filter->parameter_count};

    code_plain(codec, &head, sizeof head);
    filter->expression = code_text(codec, filter->expression, head.size);
    znear_value *values = code_room(codec, filter->parameters, head.parameters, sizeof *values, 8);
    for (size_t i = 0; !codec->broken && i < head.parameters; i++) code_value(codec, &values[i]);
    filter->parameters = values;
    filter->parameter_count = head.parameters;
}

static const double *code_points(codec *codec, const double *points, size_t count) {
    codec->broken |= codec->dimension == 0 && count > 0;
    return code_array(codec, points, count * codec->dimension, 8);
}

/* The same for points that are all floats. Decoding copies them to the arena. */
static const double *code_float_points(codec *codec, const double *points, size_t count) {
    size_t values = count * codec->dimension;
    if (codec->encodes) {
        if (codec->out != NULL) floats_from_doubles(codec->out + codec->size, points, values);
        codec->size += values * sizeof(float);
        pad(codec);
        return points;
    }
    codec->broken |= values == 0;
    const float *floats = code_array(codec, NULL, values, sizeof(float));
    points = codec->broken ? NULL : floats_widen(codec->arena, floats, values);
    codec->broken = points == NULL;
    return points;
}

static const double *code_region_array(void *codec, const double *array, size_t count, bool are_points) {
    return are_points ? code_points(codec, array, count) : code_array(codec, array, count, 8);
}

static void code_regions(codec *codec, znear_regions *regions) {
    struct {
        uint32_t count;
        uint16_t shape, outside;
        double eps;
    } head = {(uint32_t)regions->count, regions->shape, regions->outside, regions->eps};

    code_plain(codec, &head, sizeof head);
    regions->count = head.count;
    regions->shape = (znear_shape)head.shape;
    regions->outside = head.outside;
    regions->eps = head.eps;
    znear_regions_map(regions, code_region_array, codec);
}

static const znear_regions *code_row_regions(codec *codec, const znear_regions *given, size_t rows) {
    znear_regions *regions = code_room(codec, given, rows, sizeof *regions, 16);
    for (size_t row = 0; !codec->broken && row < rows; row++) {
        znear_regions copy = regions[row];
        code_regions(codec, codec->encodes ? &copy : &regions[row]);
    }
    return regions;
}

/* The parts of a change that follow its head, in this order. */
enum {
    HAS_IDS = 1 << 0,
    HAS_TEXT_IDS = 1 << 1,
    HAS_POINTS = 1 << 2,
    HAS_TTL = 1 << 3,
    HAS_EXPIRY = 1 << 4,
    HAS_WHERE = 1 << 5,
    HAS_IF_NEWER = 1 << 6,
    HAS_REGIONS = 1 << 7,
    IF_ABSENT = 1 << 8,
    FLOAT_POINTS = 1 << 9, /* says how HAS_POINTS is stored */
    HAS_ROW_REGIONS = 1 << 10,
    HAS_IF_AT = 1 << 11,
    KNOWN_PARTS = (1 << 12) - 1,
};

/* Short points are left as they are, so that decoding them copies nothing. */
static bool has_float_points(const znear_change *change, size_t dimension) {
    enum { MOST_IN_SHORT_POINT = 16 };

    return dimension > MOST_IN_SHORT_POINT && change->points != NULL && change->count > 0 &&
           are_floats(change->points, change->count * dimension);
}

static uint16_t parts_of(const znear_change *change, size_t dimension) {
    const znear_regions *regions = &change->regions;
    return (change->ids.numbers != NULL) * HAS_IDS | (change->ids.texts != NULL) * HAS_TEXT_IDS |
           (change->points != NULL) * HAS_POINTS | (change->ttl_ms != 0) * HAS_TTL |
           (change->expires_at != NULL) * HAS_EXPIRY | (change->where.expression.size > 0) * HAS_WHERE |
           (change->if_newer.size > 0) * HAS_IF_NEWER | change->if_absent * IF_ABSENT |
           has_float_points(change, dimension) * FLOAT_POINTS | (change->row_regions != NULL) * HAS_ROW_REGIONS |
           (regions->shape != ZNEAR_EVERYWHERE || regions->outside || regions->eps != 0) * HAS_REGIONS |
           (change->if_at != NULL) * HAS_IF_AT;
}

static void code_change(codec *codec, znear_change *change) {
    struct {
        uint32_t rows;
        uint16_t parts;
        uint8_t action, columns;
    } head = {(uint32_t)change->count, parts_of(change, codec->dimension), change->action,
              (uint8_t)change->column_count};

    code_plain(codec, &head, sizeof head);
    codec->broken |= head.parts > KNOWN_PARTS ||
                     (head.rows > 0 && !(head.parts & (HAS_IDS | HAS_TEXT_IDS | HAS_POINTS | HAS_ROW_REGIONS)));
    change->count = head.rows;
    change->action = (znear_action)head.action;
    change->if_absent = head.parts & IF_ABSENT;
    if (head.parts & HAS_IDS) change->ids.numbers = code_array(codec, change->ids.numbers, head.rows, 8);
    if (head.parts & HAS_TEXT_IDS) change->ids.texts = code_texts(codec, change->ids.texts, head.rows);
    if (head.parts & HAS_POINTS)
        change->points =
            (head.parts & FLOAT_POINTS ? code_float_points : code_points)(codec, change->points, head.rows);
    if (head.parts & HAS_TTL) code_plain(codec, &change->ttl_ms, 8);
    if (head.parts & HAS_EXPIRY) change->expires_at = code_array(codec, change->expires_at, head.rows, 8);
    if (head.parts & HAS_WHERE) code_filter(codec, &change->where);
    if (head.parts & HAS_IF_NEWER) {
        const znear_text *name = code_texts(codec, &change->if_newer, 1);
        if (!codec->broken) change->if_newer = *name;
    }
    if (head.parts & HAS_REGIONS) code_regions(codec, &change->regions);
    if (head.parts & HAS_ROW_REGIONS) change->row_regions = code_row_regions(codec, change->row_regions, head.rows);
    if (head.parts & HAS_IF_AT) change->if_at = code_points(codec, change->if_at, head.rows);
    if (head.columns == 0) return;
    znear_column *columns = code_room(codec, change->columns, head.columns, sizeof *columns, 8);
    for (size_t i = 0; !codec->broken && i < head.columns; i++) code_column(codec, &columns[i], head.rows);
    change->columns = columns;
    change->column_count = head.columns;
}

/* The flags of a write. */
enum {
    WRITE_GEO = 1 << 0,
    WRITE_SEPARATE_ROWS = 1 << 1,
    KNOWN_WRITE_FLAGS = (1 << 2) - 1,
};

static uint16_t write_flags_of(const mutation *mutation) {
    return mutation->geo * WRITE_GEO | mutation->separate_rows * WRITE_SEPARATE_ROWS;
}

static void code_write(codec *codec, mutation *mutation) {
    struct {
        uint32_t changes;
        uint16_t dimension, flags;
    } head = {(uint32_t)mutation->change_count, (uint16_t)mutation->dimension, write_flags_of(mutation)};

    code_plain(codec, &head, sizeof head);
    codec->dimension = mutation->dimension = head.dimension;
    codec->broken |= head.flags > KNOWN_WRITE_FLAGS;
    mutation->geo = head.flags & WRITE_GEO;
    mutation->separate_rows = head.flags & WRITE_SEPARATE_ROWS;
    mutation->change_count = head.changes;
    mutation->changes = code_room(codec, mutation->changes, head.changes, sizeof *mutation->changes, 8);
    for (size_t i = 0; !codec->broken && i < head.changes; i++) code_change(codec, &mutation->changes[i]);
}

static void code_field(codec *codec, znear_field *field) {
    struct {
        uint32_t name_size;
        uint16_t type, indexed;
    } head = {(uint32_t)field->name.size, field->type, field->indexed};

    code_plain(codec, &head, sizeof head);
    znear_field coded = {code_text(codec, field->name, head.name_size), (znear_type)head.type, head.indexed};
    if (!codec->encodes) *field = coded; /* When encoding, it is part of a schema that other threads are reading. */
}

/* How a create says that coordinates are kept. */
enum { STORAGE_UNSTATED, STORAGE_FLOATS_SO_FAR, STORAGE_DOUBLES, STORAGE_SINGLE };

static uint32_t storage_of(const znear_config *config) {
    if (config->precision == ZNEAR_SINGLE_PRECISION) return STORAGE_SINGLE;
    return config->stores_doubles ? STORAGE_DOUBLES : STORAGE_FLOATS_SO_FAR;
}

/* The last part of a create. Format 1 states no storage, as it rounded all vectors, and may leave the part out. */
static void code_settings(codec *codec, znear_config *config) {
    const znear_tuning *tuning = &config->tuning;

    struct {
        double eps, recall;
        uint32_t facets, trees, variant, storage;
    } all = {tuning->eps,
             tuning->recall,
             (uint32_t)tuning->facets,
             (uint32_t)tuning->trees,
             tuning->variant,
             codec->encodes ? storage_of(config) : STORAGE_UNSTATED};

    if (codec->encodes || codec->at < codec->end) code_plain(codec, &all, sizeof all);
    codec->broken |= all.storage > STORAGE_SINGLE;
    if (codec->encodes || codec->broken) return;
    config->tuning = (znear_tuning){all.eps, (int)all.facets, (int)all.trees, (znear_variant)all.variant, all.recall};
    bool is_single = all.storage == STORAGE_SINGLE || (all.storage == STORAGE_UNSTATED && znear_is_for_vectors(config));
    config->precision = is_single ? ZNEAR_SINGLE_PRECISION : ZNEAR_DOUBLE_PRECISION;
    config->stores_doubles = all.storage == STORAGE_DOUBLES;
}

static void code_training(codec *codec, znear_text *training) {
    uint64_t size = training->size;
    code_plain(codec, &size, sizeof size);
    codec->broken |= size > UINT32_MAX;
    if (!codec->broken) *training = code_text(codec, *training, size);
}

/* The flags of a create. */
enum {
    CONFIG_TEXT_IDS = 1 << 0,
    CONFIG_ZONES = 1 << 1,
    KNOWN_CONFIG_FLAGS = (1 << 2) - 1,
};

static void code_config(codec *codec, znear_config *config) {
    struct {
        uint32_t dimension, fields, kind_size;
        uint16_t metric, flags;
        double p;
        uint64_t next_id;
    } head = {(uint32_t)config->dimension,
              (uint32_t)config->field_count,
              config->kind != NULL ? (uint32_t)strlen(config->kind) + 1 : 0,
              config->metric,
              config->text_ids * CONFIG_TEXT_IDS | config->zones * CONFIG_ZONES,
              config->p,
              config->next_id};

    code_plain(codec, &head, sizeof head);
    codec->broken |= head.flags > KNOWN_CONFIG_FLAGS;
    const char *kind = head.kind_size > 0 ? code_array(codec, config->kind, head.kind_size, 1) : NULL;
    codec->broken |= kind != NULL && kind[head.kind_size - 1] != '\0';
    znear_field *fields = code_room(codec, config->fields, head.fields, sizeof *fields, 8);
    for (size_t i = 0; !codec->broken && i < head.fields; i++) code_field(codec, &fields[i]);
    *config = (znear_config){.dimension = (int)head.dimension,
                             .metric = (znear_metric)head.metric,
                             .p = head.p,
                             .kind = kind,
                             .text_ids = head.flags & CONFIG_TEXT_IDS,
                             .fields = fields,
                             .field_count = head.fields,
                             .next_id = head.next_id,
                             .tuning = config->tuning,
                             .precision = config->precision,
                             .stores_doubles = config->stores_doubles,
                             .zones = head.flags & CONFIG_ZONES};
    code_settings(codec, config);
}

static void code_polytope(codec *codec, znear_polytope_config *config) {
    struct {
        uint32_t rows;
        uint16_t dimension, facets;
        double eps;
    } head = {(uint32_t)config->count, (uint16_t)config->dimension, (uint16_t)config->facets, config->eps};

    code_plain(codec, &head, sizeof head);
    const double *rows = code_array(codec, config->halfspaces, head.rows, (head.dimension + 1) * sizeof(double));
    *config = (znear_polytope_config){head.dimension, rows, head.rows, head.eps, head.facets};
}

static void code_rename(codec *codec, mutation *mutation) {
    struct {
        uint32_t name_size, replaces;
    } head = {(uint32_t)mutation->to.size, mutation->replaces};

    code_plain(codec, &head, sizeof head);
    codec->broken |= head.replaces > 1 || head.name_size > MAX_INDEX_NAME_BYTES;
    mutation->to = code_text(codec, mutation->to, head.name_size);
    codec->broken = codec->broken || !index_name_check(mutation->to, &(error){0}); /* Else no snapshot would load. */
    mutation->replaces = head.replaces;
}

static void code_field_rename(codec *codec, znear_field_rename *rename) {
    znear_text given[] = {rename->name, rename->to};
    const znear_text *names = code_texts(codec, given, COUNT_OF(given));
    if (!codec->encodes && !codec->broken) *rename = (znear_field_rename){names[0], names[1]};
}

static void code_alteration(codec *codec, znear_alteration *alteration) {
    struct {
        uint16_t fields, drops, renames, unused;
    } head = {(uint16_t)alteration->field_count, (uint16_t)alteration->drop_count, (uint16_t)alteration->rename_count};

    code_plain(codec, &head, sizeof head);
    codec->broken |= head.unused != 0;
    znear_field *fields = code_room(codec, alteration->fields, head.fields, sizeof *fields, 8);
    for (size_t i = 0; !codec->broken && i < head.fields; i++) code_field(codec, &fields[i]);
    const znear_text *drops = code_texts(codec, alteration->drops, head.drops);
    znear_field_rename *renames = code_room(codec, alteration->renames, head.renames, sizeof *renames, 8);
    for (size_t i = 0; !codec->broken && i < head.renames; i++) code_field_rename(codec, &renames[i]);
    *alteration = (znear_alteration){fields, head.fields, drops, head.drops, renames, head.renames};
}

static void code_mutation(codec *codec, mutation *mutation) {
    struct {
        uint32_t size; /* filled in last */
        uint16_t type, name_size;
    } head = {0, mutation->type, (uint16_t)mutation->index.size};

    code_plain(codec, &head, sizeof head);
    mutation->type = (mutation_type)head.type;
    mutation->index = code_text(codec, mutation->index, head.name_size);
    if (head.type == MUTATION_CREATE || head.type == MUTATION_FIELDS)
        code_config(codec, &mutation->config);
    else if (head.type == MUTATION_WRITE)
        code_write(codec, mutation);
    else if (head.type == MUTATION_TRAINING)
        code_training(codec, &mutation->training);
    else if (head.type == MUTATION_POLYTOPE)
        code_polytope(codec, &mutation->polytope);
    else if (head.type == MUTATION_RENAME)
        code_rename(codec, mutation);
    else if (head.type == MUTATION_ALTER)
        code_alteration(codec, &mutation->alteration);
    else
        codec->broken |= head.type != MUTATION_DROP;
}

size_t mutation_encode_at(const mutation *given, uint8_t *out) {
    mutation copy = *given; /* Encoding writes back just what it read. */
    codec codec = {.encodes = true, .out = out};
    code_mutation(&codec, &copy);
    if (out != NULL) memcpy(out, &(uint32_t){(uint32_t)codec.size}, 4);
    return codec.size;
}

void mutation_encode(const mutation *mutation, bytes *out) {
    uint8_t *room = bytes_room(out, mutation_encode_at(mutation, NULL));
    if (room != NULL) out->size += mutation_encode_at(mutation, room);
}

size_t mutation_size(const uint8_t *data, size_t size) {
    uint32_t stated = 0;
    if (size >= 8) memcpy(&stated, data, 4);
    return stated % 8 == 0 && stated <= size ? stated : 0;
}

bool mutation_decode(const uint8_t *data, size_t size, arena *arena, mutation *mutation) {
    *mutation = (struct mutation){0};
    codec codec = {.at = data, .end = data + size, .arena = arena};
    code_mutation(&codec, mutation);
    return !codec.broken && codec.at == codec.end;
}

mutation_type mutation_type_of(const uint8_t *data, size_t size) {
    uint16_t type = 0;
    if (size >= 8) memcpy(&type, data + 4, sizeof type);
    return (mutation_type)type;
}

znear_text mutation_name(const uint8_t *data, size_t size) {
    uint16_t name_size = 0;
    if (size >= 8) memcpy(&name_size, data + 6, sizeof name_size);
    return size >= 8u + name_size ? (znear_text){(const char *)data + 8, name_size} : (znear_text){0};
}

size_t mutation_rows(const mutation *mutation) {
    size_t rows = 0;
    for (size_t i = 0; i < mutation->change_count; i++) rows += mutation->changes[i].count;
    return rows;
}

#define ADVANCE(array, rows) ((array) = (array) != NULL ? (array) + (rows) : NULL)

void change_slice(const znear_change *whole, size_t dimension, size_t first, size_t count, arena *arena,
                  znear_change *slice) {
    *slice = *whole;
    slice->count = count;
    if (first == 0) return;
    ADVANCE(slice->ids.numbers, first);
    ADVANCE(slice->ids.texts, first);
    ADVANCE(slice->points, first * dimension);
    ADVANCE(slice->if_at, first * dimension);
    ADVANCE(slice->expires_at, first);
    ADVANCE(slice->row_regions, first);
    if (whole->column_count == 0) return;
    znear_column *columns = arena_copy(arena, whole->columns, whole->column_count * sizeof *columns);
    slice->columns = columns;
    for (size_t i = 0; columns != NULL && i < whole->column_count; i++) {
        ADVANCE(columns[i].ints, first);
        ADVANCE(columns[i].doubles, first);
        ADVANCE(columns[i].texts, first);
        ADVANCE(columns[i].absent, first);
    }
}

/* Formats that GDAL reads. ogrinfo lists the file's layers, and ogr2ogr then prints the chosen ones as GeoJSON or CSV,
 * which the readers of those formats take as they come. */
#include <errno.h>

#include "base/column_names.h"
#include "base/values.h"
#include "input/formats/readers.h"

typedef enum family {
    FAMILY_MAP,      /* each layer is a table of its own, with a coordinate system */
    FAMILY_WORKBOOK, /* each layer is a sheet */
    FAMILY_KML,      /* layers are folders, and are read together */
    FAMILY_GPX,      /* three of its fixed layers hold the points, and are read together */
} family;

typedef struct ogr_format {
    const char *extension;
    family family;
} ogr_format;

static const ogr_format FORMATS[] = {{".shp", FAMILY_MAP},       {".gpkg", FAMILY_MAP},     {".fgb", FAMILY_MAP},
                                     {".xlsx", FAMILY_WORKBOOK}, {".ods", FAMILY_WORKBOOK}, {".kml", FAMILY_KML},
                                     {".kmz", FAMILY_KML},       {".gpx", FAMILY_GPX}};

static const ogr_format *find_format(const input_table *table) {
    for (size_t i = 0; i < COUNT_OF(FORMATS); i++)
        if (table_has_extension(table, FORMATS[i].extension)) return &FORMATS[i];
    return NULL;
}

bool ogr_recognise(const input_table *table) {
    return find_format(table) != NULL;
}

/* ---- Running GDAL's programs ---- */

typedef struct command_words {
    const char *words[32];
    size_t count;
} command_words;

#define ADD_WORDS(command, ...) add_words(command, (const char *const[]){__VA_ARGS__, NULL})

static void add_words(command_words *command, const char *const *words) {
    while (*words != NULL) command->words[command->count++] = *words++;
}

/* A file under any name may be a VRT, which would have GDAL open other files and addresses. */
static command_words start_command(const input_table *table, const char *program) {
    command_words command = {0};
    ADD_WORDS(&command, program, "--config", "GDAL_SKIP", "OGR_VRT");
    ADD_WORDS(&command, "--config", "OGR_XLSX_HEADERS", "DISABLE", "--config", "OGR_ODS_HEADERS", "DISABLE");
    if (table->options.encoding != NULL) ADD_WORDS(&command, "--config", "SHAPE_ENCODING", table->options.encoding);
    return command;
}

/* Makes the command's output the table's source. */
static bool run(input_table *table, const command_words *command) {
    source_close(&table->source);
    if (source_open_program(&table->source, command->words)) return true;
    if (errno != ENOENT) return file_error(table, "cannot run %s: %s", command->words[0], strerror(errno));
    return file_error(table,
                      "a %s file is read through GDAL's ogr2ogr and ogrinfo, and %s is not installed; on Debian "
                      "they are in gdal-bin",
                      find_format(table)->extension, command->words[0]);
}

/* ---- Choosing a layer ---- */

typedef struct layer {
    char *name;
    bool is_empty, has_geometry, has_crs;
    bool has_own_key; /* its key is a column that the user named, which GDAL leaves out of the fields */
} layer;

typedef struct layer_list {
    layer *layers;
    size_t count, capacity;
} layer_list;

static void take_description(layer *layer, const char *line, bool follows_crs_title) {
    layer->is_empty |= strcmp(line, "Feature Count: 0") == 0;
    layer->has_geometry |= starts_with(line, "Geometry") && strcmp(line, "Geometry: None") != 0;
    layer->has_own_key |= starts_with(line, "FID Column = ") && strcmp(line, "FID Column = fid") != 0;
    layer->has_crs |= follows_crs_title && strcmp(line, "(unknown)") != 0 && strstr(line, "\"Undefined") == NULL;
}

static bool list_layers(input_table *table, const char *path, layer_list *list) {
    static const char title[] = "Layer name: ";
    command_words command = start_command(table, "ogrinfo");
    ADD_WORDS(&command, "-ro", "-so", "-al", "-nomd", "-noextent", path);
    if (!run(table, &command)) return false;
    bool follows_crs_title = false;
    for (text read; source_line(&table->source, &read);) {
        char *line = copy_text(read);
        if (starts_with(line, title)) {
            list->layers = grow_array(list->layers, &list->capacity, list->count + 1, sizeof(layer));
            list->layers[list->count++] = (layer){format_text("%s", line + strlen(title))};
        } else if (list->count > 0) {
            take_description(&list->layers[list->count - 1], line, follows_crs_title);
        }
        follows_crs_title = strcmp(line, "Layer SRS WKT:") == 0;
        free(line);
    }
    return table_check_source(table);
}

/* The one layer that has rows, and in a map geometry too. NULL, with the table's error, if there is not just one. */
static const layer *choose_layer(input_table *table, const layer_list *list, family family) {
    const layer *chosen = NULL;
    char names[300] = "";
    size_t count = 0;
    for (size_t i = 0; i < list->count; i++) {
        const layer *each = &list->layers[i];
        if (each->is_empty || (family == FAMILY_MAP && !each->has_geometry)) continue;
        size_t size = strlen(names);
        snprintf(names + size, sizeof names - size, "%s'%s'", count > 0 ? ", " : "", each->name);
        chosen = each;
        count++;
    }
    if (count == 0)
        file_error(table, "it has no %s", family == FAMILY_MAP ? "layer with points" : "rows");
    else if (count > 1 && family == FAMILY_MAP)
        file_error(table, "it has the layers %s; take one out: ogr2ogr one.gpkg FILE LAYER", names);
    else if (count > 1)
        file_error(table, "it has the sheets %s; save one as CSV, or take it out: ogr2ogr one.xlsx FILE SHEET", names);
    else if (list->count > 1 && chosen->name[0] == '-')
        file_error(table, "ogr2ogr would take the name %s for an option; rename it", names);
    else
        return chosen;
    return NULL;
}

/* ---- Reading it ---- */

/* With no header, GDAL takes every column for text and prints each cell as stored, below a row of made-up names. */
static bool open_sheet(input_table *table, command_words *command) {
    text made_up;
    ADD_WORDS(command, "-f", "CSV", "-lco", "STRING_QUOTING=IF_NEEDED");
    ADD_WORDS(command, "--config", "OGR_XLSX_FIELD_TYPES", "STRING", "--config", "OGR_ODS_FIELD_TYPES", "STRING");
    if (!run(table, command)) return false;
    source_line(&table->source, &made_up);
    table->source.lines = 0;
    return delimited_open(table, ',');
}

static bool open_features(input_table *table, const command_words *command) {
    if (!run(table, command) || !json_open(table)) return false;
    table->numbers_rows = true;
    table->place_name = "feature";
    return true;
}

static bool open_map(input_table *table, command_words *command, const layer *layer) {
    const table_options *options = &table->options;
    if (!layer->has_crs && options->space == SPACE_OPEN && options->coords == NULL)
        return file_error(table, "it names no coordinate system; --geo loads its points as longitude and latitude, and "
                                 "--dim 2 as x,y");
    ADD_WORDS(command, "-f", "GeoJSON", "-lco", "SIGNIFICANT_FIGURES=17");
    if (layer->has_crs && options->space != SPACE_FLAT) ADD_WORDS(command, "-t_srs", "EPSG:4326");
    if (layer->has_own_key) ADD_WORDS(command, "-preserve_fid");
    return open_features(table, command);
}

static bool open_one_layer(input_table *table, command_words *command, const char *path, family family) {
    layer_list list = {0};
    const layer *chosen = list_layers(table, path, &list) ? choose_layer(table, &list, family) : NULL;
    if (chosen != NULL && list.count > 1) ADD_WORDS(command, chosen->name);
    bool opened =
        chosen != NULL && (family == FAMILY_MAP ? open_map(table, command, chosen) : open_sheet(table, command));
    for (size_t i = 0; i < list.count; i++) free(list.layers[i].name);
    free(list.layers);
    return opened;
}

static bool open_all_layers(input_table *table, command_words *command, family family) {
    if (family == FAMILY_GPX) ADD_WORDS(command, "waypoints", "route_points", "track_points");
    /* Newer versions of GDAL drop altitudes unless they are asked for. */
    if (family == FAMILY_KML) ADD_WORDS(command, "-nlt", "GEOMETRY25D", "-dim", "XYZ");
    ADD_WORDS(command, "-f", "GeoJSONSeq", "-lco", "COORDINATE_PRECISION=17");
    return open_features(table, command);
}

bool ogr_open(input_table *table) {
    family family = find_format(table)->family;
    if (table->source.is_gzip) return file_error(table, "ogr2ogr reads it only once it is unpacked; see gunzip");
    if (table_has_extension(table, ".xlsx") && !xlsx_check_dates(table)) return false;
    /* GDAL takes what starts with a dash for an option, and what starts like PG: for a database. */
    char *path = format_text("%s%s", table->options.path[0] == '/' ? "" : "./", table->options.path);
    command_words command = start_command(table, "ogr2ogr");
    ADD_WORDS(&command, "/vsistdout/", path);
    bool opened = family == FAMILY_KML || family == FAMILY_GPX ? open_all_layers(table, &command, family)
                                                               : open_one_layer(table, &command, path, family);
    free(path);
    return opened;
}

/* Formats that are known by their first bytes but not read from them, each with what to do instead.
 * Conversions go to JSON or a binary format, since these tools round numbers in CSV and in ascii PLY. */
#include "input/formats/readers.h"

#define MAGIC(bytes)                                                                                                   \
    { bytes, sizeof(bytes) - 1 }
#define BY_NAME(extension) "which is read only from a file that is not gzipped and is named *" extension

static const struct {
    text magic;
    const char *name, *remedy;
} FORMATS[] = {
    {MAGIC("PAR1\x15"), "Parquet", "so convert it: duckdb -c \"COPY (FROM 'FILE.parquet') TO 'out.jsonl'\""},
    {MAGIC("ARROW1\0"), "Arrow",
     "so convert it: python3 -c \"import json, pyarrow; [print(json.dumps(row, default=str)) for row in "
     "pyarrow.ipc.open_file('FILE').read_all().to_pylist()]\" > out.jsonl"},
    {MAGIC("\x89HDF\r\n"), "HDF5",
     "so convert one dataset of it: "
     "python3 -c \"import h5py, numpy; numpy.save('out.npy', h5py.File('FILE')['DATASET'])\""},
    {MAGIC("ASTM-E57"), "E57",
     "so convert it: pdal translate FILE.e57 out.ply --writers.ply.storage_mode='little endian'"},
    {MAGIC("\x28\xb5\x2f\xfd"), "zstd", "so unpack it: zstd -dc FILE | znear load NAME -"},
    {MAGIC("\3757zXZ"), "xz", "so unpack it: xz -dc FILE | znear load NAME -"},
    {MAGIC("BZh91AY&SY"), "bzip2", "so unpack it: bzip2 -dc FILE | znear load NAME -"},
    {MAGIC("SQLite format 3\0"), "SQLite",
     "so print a table of it: sqlite3 -json FILE 'select * from TABLE' > out.json; a GeoPackage must be named *.gpkg"},
    {MAGIC("\xd0\xcf\x11\xe0"), "an old Excel workbook", "so save it as .xlsx, or save the table as CSV"},
    {MAGIC("PK\3\4"), "an archive or a workbook",
     "so unpack it with unzip, or save the table as CSV; a workbook must be named *.xlsx or *.ods"},
    {MAGIC("\0\0\x27\x0a"), "part of a Shapefile", BY_NAME(".shp")},
    {MAGIC("fgb\3"), "FlatGeobuf", BY_NAME(".fgb")},
    {MAGIC("<gpx"), "GPX", BY_NAME(".gpx")},
    {MAGIC("<kml"), "KML", BY_NAME(".kml")},
    {MAGIC("<?xml"), "XML", "so name it *.gpx or *.kml if it is that, and else convert it: ogr2ogr out.gpkg FILE"},
};

bool refuse_other_formats(input_table *table, text start) {
    for (size_t i = 0; i < COUNT_OF(FORMATS); i++) {
        text magic = FORMATS[i].magic;
        if (start.size >= magic.size && memcmp(start.bytes, magic.bytes, magic.size) == 0)
            return file_error(table, "this is %s, %s", FORMATS[i].name, FORMATS[i].remedy);
    }
    return true;
}

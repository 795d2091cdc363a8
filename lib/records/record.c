#include "records/record.h"

void record_read(const schema *schema, point_ref ref, point_ref values, record *whole) {
    whole->id = *ref_id(ref, schema->width);
    whole->pending = NULL;
    whole->count = ref_read_values(values, whole->values);
    copy_words(whole->point, ref_point(ref, schema->width), schema->width);
}

void record_apply(const schema *schema, point_ref ref, const record *change, record *whole) {
    whole->id = change->id;
    whole->pending = change->pending;
    copy_words(whole->point, change->point, schema->width);
    int stored = ref_read_values(ref, whole->values);
    whole->count = 0;
    for (int i = 0; i < stored; i++)
        if (record_value(change, whole->values[i].column) == NULL) whole->values[whole->count++] = whole->values[i];
    for (int i = 0; i < change->count; i++)
        if (change->values[i].type != ZNEAR_NULL) whole->values[whole->count++] = change->values[i];
}

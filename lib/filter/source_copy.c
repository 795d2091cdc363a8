#include "filter/source_copy.h"

/* Lays arrays out one after another. Without a `start` it only measures them. */
typedef struct packer {
    char *start;
    size_t size;
} packer;

static void *pack(packer *self, const void *array, size_t size) {
    if (array == NULL) return NULL;
    void *copy = self->start != NULL ? memcpy(self->start + self->size, array, size) : NULL;
    self->size += round_up(size, sizeof(uint64_t));
    return copy;
}

static znear_text pack_text(packer *self, znear_text text) {
    return (znear_text){pack(self, text.bytes, text.size), text.size};
}

static const znear_list *pack_list(packer *self, const znear_list *given) {
    znear_list list = {given->type, given->count};
    if (list.type == ZNEAR_INT) list.ints = pack(self, given->ints, list.count * sizeof *list.ints);
    if (list.type == ZNEAR_UINT) list.uints = pack(self, given->uints, list.count * sizeof *list.uints);
    if (list.type == ZNEAR_DOUBLE) list.doubles = pack(self, given->doubles, list.count * sizeof *list.doubles);
    if (list.type == ZNEAR_TEXT && given->texts != NULL) {
        znear_text *texts = pack(self, given->texts, list.count * sizeof *texts);
        for (size_t i = 0; i < list.count; i++) {
            znear_text text = pack_text(self, given->texts[i]);
            if (texts != NULL) texts[i] = text;
        }
        list.texts = texts;
    }
    return pack(self, &list, sizeof list);
}

static znear_filter *pack_filter(packer *self, const znear_filter *source) {
    znear_filter *copy = pack(self, source, sizeof *source);
    size_t count = source->expression.size > 0 ? source->parameter_count : 0;
    znear_text expression = pack_text(self, source->expression);
    znear_value *parameters = pack(self, source->parameters, count * sizeof *parameters);
    for (size_t i = 0; i < count; i++) {
        znear_value value = source->parameters[i];
        if (value.type == ZNEAR_TEXT) value.text = pack_text(self, value.text);
        if (value.type == ZNEAR_LIST && value.list != NULL) value.list = pack_list(self, value.list);
        if (parameters != NULL) parameters[i] = value;
    }
    if (copy != NULL) *copy = (znear_filter){expression, parameters, count};
    return copy;
}

znear_filter *filter_source_copy(const znear_filter *source, size_t *bytes) {
    packer measured = {0};
    pack_filter(&measured, source);
    *bytes = measured.size;
    packer filled = {znear_malloc(measured.size)};
    return filled.start != NULL ? pack_filter(&filled, source) : NULL;
}

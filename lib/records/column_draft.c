#include "records/column_draft.h"

typedef struct drafted_column drafted_column;

/* The column, added or widened so that it takes values of this type. */
static drafted_column *column_for(column_draft *draft, int number, znear_type type) {
    drafted_column *found = &draft->columns[number];
    if ((draft->used[number / 64] >> number % 64 & 1) == 0) {
        draft->used[number / 64] |= UINT64_C(1) << number % 64;
        int at = draft->count++;
        for (; at > 0 && draft->numbers[at - 1] > number; at--) draft->numbers[at] = draft->numbers[at - 1];
        draft->numbers[at] = (uint8_t)number;
        found->present = 0;
        found->type = type;
        found->bits = 0;
    } else if (UNLIKELY(!type_takes(found->type, type))) {
        for (slot_set rest = found->present; rest != 0;) {
            cell *widened = &found->cells[pop_bit(&rest)];
            *widened = cell_as(type, found->type, *widened);
        }
        found->type = type;
    }
    return found;
}

INLINE uint64_t significant_bits(cell value) {
    return (uint64_t)(value ^ value >> 63);
}

INLINE void set_cell(drafted_column *target, int slot, znear_type type, cell value) {
    target->cells[slot] = cell_as(target->type, type, value);
    target->bits |= significant_bits(value);
    target->present |= 1U << slot;
}

void column_draft_add_record(column_draft *draft, int slot, const record *record) {
    for (const value *each = record->values; each != record->values + record->count; each++)
        set_cell(column_for(draft, each->column, each->type), slot, each->type, each->cell);
}

void column_draft_add_slots(column_draft *draft, int first, const page *page, slot_set slots) {
    for (const column *each = page_columns(page), *end = each + page_column_count(page); each != end; each++) {
        if ((each->present & slots) == 0) continue;
        drafted_column *target = column_for(draft, each->number, each->type);
        int to = first;
        for (slot_set rest = slots; rest != 0; to++) {
            int slot = pop_bit(&rest);
            if (column_has_slot(each, slot)) set_cell(target, to, each->type, column_get(page, each, slot));
        }
    }
}

void column_draft_expect(column_draft *draft, const record *record) {
    for (const value *each = record->values; each != record->values + record->count; each++)
        if (each->type != ZNEAR_NULL) column_for(draft, each->column, each->type)->bits |= significant_bits(each->cell);
}

static int size_log_of(const drafted_column *drafted) {
    if (drafted->type == ZNEAR_DOUBLE) return 3;
    return (drafted->bits > INT8_MAX) + (drafted->bits > INT16_MAX) + (drafted->bits > INT32_MAX);
}

column_sizes column_draft_sizes(const column_draft *draft) {
    column_sizes sizes = {draft->count * sizeof(column), 0};
    for (int i = 0; i < draft->count; i++)
        sizes.slot_bytes += (size_t)1 << size_log_of(&draft->columns[draft->numbers[i]]);
    return sizes;
}

void column_draft_store(const column_draft *draft, page *page, void *memory, int room) {
    *header_of(page) = (page_header){(uintptr_t)memory, (unsigned)draft->count, (unsigned)room};
    size_t offset = draft->count * sizeof(column);
    for (int i = 0; i < draft->count; i++) {
        const drafted_column *drafted = &draft->columns[draft->numbers[i]];
        column *stored = (column *)memory + i;
        *stored = (column){drafted->present, (uint16_t)offset, draft->numbers[i], drafted->type, size_log_of(drafted)};
        for (slot_set rest = drafted->present; rest != 0;) {
            int slot = pop_bit(&rest);
            column_set(page, stored, slot, drafted->cells[slot]);
        }
        offset += (size_t)room << stored->size_log;
    }
}

void column_draft_store_apart(const column_draft *draft, page *page, cow_arena *arena) {
    if (draft->count == 0) return column_draft_store(draft, page, page, PAGE_SLOTS);
    column_sizes sizes = column_draft_sizes(draft);
    size_t size = sizeof(object) + sizes.list_bytes + PAGE_SLOTS * sizes.slot_bytes + COLUMN_OVERREAD;
    column_draft_store(draft, page, (object *)cow_allocate(arena, size, 0) + 1, PAGE_SLOTS);
}

void page_replace_values(page *page, cow_arena *arena, int rows, int slot, const record *whole) {
    object *old = page_columns_object(page);
    column_draft columns;
    column_draft_init(&columns);
    if (old != NULL) {
        column_draft_add_slots(&columns, 0, page, low_bits(slot));
        column_draft_add_slots(&columns, slot + 1, page, low_bits(rows) & ~low_bits(slot + 1));
    }
    column_draft_add_record(&columns, slot, whole);
    column_draft_store_apart(&columns, page, arena);
    if (old != NULL) cow_retire(arena, old);
}

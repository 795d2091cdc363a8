/* Changes within one node, which the caller owns. */
#pragma once

#include "kinds/morton/list.h"

void node_init(const list_format *format, block *node, int lane);

/* Copies entries within a node or between two. Their float boxes then need node_fit(). */
void node_move_entries(const list_format *format, block *to, int at, const block *from, int first, int count);

void node_set_start(const list_format *format, block *node, int entry, const boundary *start);
void node_get_start(const list_format *format, const block *node, int entry, boundary *start);

/* Makes the node's own box afresh from its children's. */
void node_fit_box(const list_format *format, block *node);

/* That, and also the origin, the unit, every float box and which entries are leaves. */
void node_fit(const list_format *format, block *node);

/* After the leaf at `entry` has become two, and the later entries have moved up. */
void node_note_new_leaf(const list_format *format, block *node, int entry);

/* These bring one entry up to date with its child. */
void node_note_box(const list_format *format, block *node, int entry);
void node_note_column(const list_format *format, block *node, int entry, int column);
void node_note_contents(const list_format *format, block *node, int entry); /* the size and every column */

/* Of all that lies below a block of either sort. */
uint32_t block_size(const list_format *format, const block *block);
summary block_summary(const list_format *format, const block *block, int column);

#include "resp/commands/commands.h"
void store_rows(resp_client *client, znear_text key, const row_list *list, const resp_row *rows, size_t count,
                double score_unit) { (void)key;(void)list;(void)rows;(void)count;(void)score_unit; REFUSE(client, UNSUPPORTED, "TODO"); }

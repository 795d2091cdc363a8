#pragma once

#include "resp/client.h"

/* Lists the members in the regions, with their scores, from one snapshot. With no regions it lists the whole key, and
 * must directly follow client_describe(). */
void list_members(resp_client *client, Znear__Regions *regions, collector collector, resp_step *next);

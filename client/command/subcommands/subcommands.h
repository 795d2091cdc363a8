/* The subcommands, which the table in main.c calls once it has checked their options and the number of their words. */
#pragma once

#include "arguments/command_line.h"

/* Returns the exit status. */
typedef int command_function(const arguments *arguments);

command_function run_create, run_drop, run_rename, run_alter, run_list, run_info, run_ping, run_backup, run_load,
    run_bench;
command_function run_put, run_update, run_claim, run_get, run_delete, run_nearest, run_stream, run_graph, run_pairs,
    run_range, run_export;
command_function run_zones_create, run_zones_load, run_zones_put, run_zones_delete, run_zones_locate;
command_function run_watch;
command_function run_polytope_create, run_polytope_contains, run_polytope_shoot;

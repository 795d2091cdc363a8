/* Puts the same points into the engine and into the server at argv[1], and prints the nearest from each. */
#include <inttypes.h>
#include <stdio.h>
#include <znear.h>
#include <znear_client.h>

enum { COUNT = 3 };

static const double points[COUNT][2] = {{0, 0}, {3, 4}, {30, 40}}, from[2] = {6, 8};

static bool ask_engine(void) {
    znear_index *index;
    znear_results found = {0};
    if (znear_index_new(&(znear_config){.dimension = 2}, &index)) return false;
    bool good = true;
    for (uint64_t id = 0; good && id < COUNT; id++) good = !znear_put(index, id, points[id]);
    good = good && !znear_nearest(znear_live(index), &(znear_query){.k = 1}, from, 1, &found);
    if (good) printf("engine: %" PRIu64 " at %g\n", found.ids[0], found.distances[0]);
    znear_results_release(&found);
    znear_index_free(index);
    return good;
}

static bool ask_server(const char *address) {
    znear_client *client;
    const znear_client_reply *found;
    if (znear_client_connect(address, NULL, &client)) return false;
    bool good = !znear_client_create(client, "points", &(znear_client_config){.dimension = 2}, NULL);
    for (uint64_t id = 0; good && id < COUNT; id++)
        good = !znear_client_put(client, "points", ZNEAR_ID(id), ZNEAR_POINT(points[id][0], points[id][1]), NULL);
    znear_client_query query = {.from = ZNEAR_POINT(from[0], from[1]), .k = 1};
    good = good && !znear_client_nearest(client, "points", &query, &found);
    if (good) printf("server: %" PRIu64 " at %g\n", found->ids[0], found->distances[0]);
    good = good && !znear_client_drop(client, "points", NULL);
    znear_client_close(client);
    return good;
}

int main(int argc, char **argv) {
    if (argc == 2 && ask_engine() && ask_server(argv[1])) return 0;
    fprintf(stderr, "%s%s\n", znear_error(), znear_client_error());
    return 1;
}

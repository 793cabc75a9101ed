/* Calls the library as its input says, a command a line, and prints each status and result.
 * Being C, it also shows that the header is. Text comes as hex digits. */
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "edge_search.h"

static edge_bundle *bundle;
static edge_store *store;
static edge_info info;
static float vector[4096];
static char line[1 << 21];

static char *word(void) { return strtok(NULL, "\t\n"); }
static double number(void) { return strtod(word(), NULL); }

static const char *text(void) {
    char *digits = word();
    size_t size = digits ? strlen(digits) / 2 : 0;
    for (size_t at = 0; at < size; at++) {
        digits[at] = (char)strtol((char[]){digits[2 * at], digits[2 * at + 1], 0}, NULL, 16);
    }
    if (digits) digits[size] = 0;
    return digits ? digits : "";
}

static size_t read_vector(void) {
    size_t size = 0;
    for (char *next; (next = word());) vector[size++] = strtof(next, NULL);
    return size;
}

static int said(edge_status status) {
    printf("%d\t%s", status, status ? edge_error_message() : "");
    return status == EDGE_OK;
}

static void print_vector(edge_status status) {
    for (size_t at = 0, size = said(status) * info.dimension; at < size; at++) printf("%.9g ", vector[at]);
}

static void pixels(void) {
    FILE *file = fopen(word(), "rb");
    const size_t size = number(), stride = number();
    const int width = number(), height = number();
    uint8_t *rgb = malloc(size);
    if (fread(rgb, 1, size, file) != size) abort();
    print_vector(edge_embed_pixels(bundle, rgb, size, width, height, stride, vector, info.dimension));
    free(rgb), fclose(file);
}

static void search(void) {
    edge_period periods[8];
    edge_place places[8];
    edge_conditions wanted = {periods, 0, places, 0, NAN};
    size_t k = number(), count;
    wanted.now = number(), wanted.period_count = number(), wanted.place_count = number();
    for (edge_period *p = periods; p < periods + wanted.period_count; p++) p->first = number(), p->last = number();
    for (edge_place *p = places; p < places + wanted.place_count; p++) {
        p->latitude = number(), p->longitude = number(), p->radius_km = number();
    }
    edge_hit *hits = malloc(k * sizeof *hits);
    said(edge_store_search(store, vector, read_vector(), &wanted, hits, k, &count));
    for (edge_hit *h = hits; h < hits + count; h++) printf("%" PRIu64 " %.12g %.9g %d ", h->id, h->score, h->cosine, h->matches);
    free(hits);
}

static void nulls(void) {
    size_t count, size = info.dimension;
    edge_bundle *no_bundle;
    edge_store *no_store;
    const edge_status all[] = {
        edge_bundle_open(NULL, NULL, 1, &no_bundle), edge_bundle_open("x", NULL, 1, NULL),
        edge_bundle_open("x", NULL, 0, &no_bundle), edge_bundle_info(NULL, &info), edge_bundle_info(bundle, NULL),
        edge_bundle_check(NULL), edge_tokenize(bundle, "a", NULL, info.token_count), edge_tokenize(NULL, NULL, NULL, 0),
        edge_embed_text(bundle, NULL, vector, size), edge_embed_text(bundle, "a", NULL, size),
        edge_embed_text(bundle, "a", vector, size - 1), edge_embed_pixels(bundle, NULL, 3, 1, 1, 0, vector, size),
        edge_store_open(NULL, bundle, &no_store), edge_store_open("x", NULL, &no_store), edge_store_sync(NULL),
        edge_store_add(store, 1, NULL, size, NULL), edge_store_remove(NULL, 1), edge_store_ids(store, NULL, 1, &count),
        edge_store_search(store, vector, size, NULL, NULL, 1, &count),
        edge_store_search(store, vector, size, &(edge_conditions){NULL, 1, NULL, 0, 0}, NULL, 0, &count),
    };
    edge_bundle_unload(NULL), edge_bundle_close(NULL), edge_store_close(NULL);
    said(EDGE_OK);
    for (size_t at = 0; at < sizeof all / sizeof *all; at++) printf("%d ", all[at]);
}

#define ON(name) else if (!strcmp(command, name))

int main(void) {
    static int64_t tokens[4096];
    static uint64_t ids[1 << 16];
    while (fgets(line, sizeof line, stdin)) {
        const char *command = strtok(line, "\t\n");
        size_t count = 0;
        if (!command) continue;
        ON("open") {
            const char *folder = word();
            edge_bundle_close(bundle);
            if (said(edge_bundle_open(folder, word(), 1, &bundle))) edge_bundle_info(bundle, &info);
        }
        ON("tokens") count = said(edge_tokenize(bundle, text(), tokens, info.token_count)) * info.token_count;
        ON("store") edge_store_close(store), said(edge_store_open(word(), bundle, &store));
        ON("add") {
            const uint64_t id = strtoull(word(), NULL, 10);
            edge_facts facts;
            facts.taken_at = number(), facts.latitude = number(), facts.longitude = number(), facts.saved_at = number();
            said(edge_store_add(store, id, vector, read_vector(), &facts));
        }
        ON("ids") {
            for (said(edge_store_ids(store, ids, 1 << 16, &count)); count; count--) printf("%" PRIu64 " ", ids[count - 1]);
        }
        ON("check") said(edge_bundle_check(bundle));
        ON("text") print_vector(edge_embed_text(bundle, text(), vector, info.dimension));
        ON("remove") said(edge_store_remove(store, strtoull(word(), NULL, 10)));
        ON("sync") said(edge_store_sync(store));
        ON("pixels") pixels();
        ON("search") search();
        ON("nulls") nulls();
        for (size_t at = 0; at < count; at++) printf("%" PRId64 " ", tokens[at]);
        puts(""), fflush(stdout);
    }
    edge_store_close(store), edge_bundle_close(bundle);
    return 0;
}

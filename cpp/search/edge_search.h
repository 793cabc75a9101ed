/* Photo search for an app: a bundle's two towers, and a file of vectors. docs/app.md is the guide.
 *
 * Any thread may call any function, but for closing a handle that is still in use.
 * Text and paths are UTF-8, and end in a zero byte. No pointer is kept past its call. */
#ifndef EDGE_SEARCH_H
#define EDGE_SEARCH_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

typedef enum {
    EDGE_OK = 0,
    EDGE_BAD_ARGUMENT = 1,
    EDGE_FILE_ERROR = 2,    /* absent, forbidden, or the disk is full */
    EDGE_DAMAGED = 3,       /* the file was left as it is */
    EDGE_NEWER_FORMAT = 4,  /* the same */
    EDGE_UNSUPPORTED = 5,   /* a bundle that only Python runs */
    EDGE_PROBE_FAILED = 6,  /* this device gives other answers than the bundle's builder did */
    EDGE_OTHER_VERSION = 7, /* the store's vectors are of another feature_version */
    EDGE_BUSY = 8,          /* the store is open elsewhere */
    EDGE_NO_MEMORY = 9,
    EDGE_RUNTIME_ERROR = 10
} edge_status;

/* The cause and the fix of this thread's last failure. It lasts until the thread's next. */
const char *edge_error_message(void);

typedef struct edge_bundle edge_bundle;

typedef struct {
    size_t dimension;   /* of a vector */
    size_t token_count; /* of a padded sentence */
    int decode_side;    /* decode a photo to no less than this on each side. 0 means in full */
    char feature_version[32];
} edge_info;

/* A tower's files are checked, and its probes run, when it is first used. Passed probes are noted
 * in `cache_folder` and then not run again; with NULL they always run. `threads` share a sentence.
 * A photo takes one core, so embed as many at once as there are cores. */
edge_status edge_bundle_open(const char *folder, const char *cache_folder, int threads,
                             edge_bundle **bundle);
edge_status edge_bundle_info(const edge_bundle *bundle, edge_info *info);
/* Checks every file and runs all probes now, as after a download. */
edge_status edge_bundle_check(edge_bundle *bundle);
/* Frees the towers' memory. They load again when they are needed. */
void edge_bundle_unload(edge_bundle *bundle);
void edge_bundle_close(edge_bundle *bundle);

/* Words past `token_count` are cut. Vectors have length 1, and `dimension` numbers. */
edge_status edge_tokenize(edge_bundle *bundle, const char *text, int64_t *ids, size_t token_count);
edge_status edge_embed_text(edge_bundle *bundle, const char *text, float *vector, size_t dimension);
/* Upright sRGB at three bytes a pixel, in `size` bytes. A `stride` of 0 means 3 * width. */
edge_status edge_embed_pixels(edge_bundle *bundle, const uint8_t *rgb, size_t size, int width,
                              int height, size_t stride, float *vector, size_t dimension);

typedef struct edge_store edge_store;

/* Times are seconds, on any one clock. NAN stands for what is not known. */
typedef struct {
    double taken_at, latitude, longitude;
    double saved_at; /* new files rank a little higher */
} edge_facts;

typedef struct {
    double first, last; /* both are inside */
} edge_period;

typedef struct {
    double latitude, longitude, radius_km; /* out to twice the radius counts half */
} edge_place;

/* A photo fits if it lies in any of the periods, and in any of the places. Either may be none. */
typedef struct {
    const edge_period *periods;
    size_t period_count;
    const edge_place *places;
    size_t place_count;
    double now; /* for `saved_at`. NAN leaves freshness out */
} edge_conditions;

typedef struct {
    uint64_t id;
    double score; /* it orders one query's hits, and is no threshold */
    float cosine;
    int matches; /* it fits the conditions, and its content is not weak */
} edge_hit;

/* Opens or creates the file. The store ranks as this bundle says, and may outlive it. */
edge_status edge_store_open(const char *path, const edge_bundle *bundle, edge_store **store);
/* Adds or replaces. `facts` may be NULL. Once it has returned, a kill cannot undo it. */
edge_status edge_store_add(edge_store *store, uint64_t id, const float *vector, size_t dimension,
                           const edge_facts *facts);
/* An id that is not there is no error. */
edge_status edge_store_remove(edge_store *store, uint64_t id);
/* Makes all changes outlast a loss of power too, and may give space back. */
edge_status edge_store_sync(edge_store *store);
/* Writes up to `capacity` ids, and sets `count` to the number that the store has. */
edge_status edge_store_ids(edge_store *store, uint64_t *ids, size_t capacity, size_t *count);
/* Writes up to `k` hits, best first, and sets `count` to their number. `conditions` may be NULL. */
edge_status edge_store_search(edge_store *store, const float *query, size_t dimension,
                              const edge_conditions *conditions, edge_hit *hits, size_t k,
                              size_t *count);
/* Syncs as far as it can. Call edge_store_sync first to learn of a failure. */
void edge_store_close(edge_store *store);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif
#endif

/*
 * The shared store, through which servers pass templates, snapshots, paused boxes and records.
 *
 *   tenants/TENANT/index/KEY.TIME.SERVER.json   the manifest of a template's tag or of a snapshot
 *   tenants/TENANT/boxes/ID.TIME.SERVER.json    the manifest of a box that waits for a server
 *   either of those/KEY.TIME.gone               empty: that key has been deleted, or claimed
 *   tenants/TENANT/blobs/HASH.TIME.tar.zst      the files that manifests name (blobs.h)
 *   tenants/TENANT/records/RUN.TIME.tar.zst     the folder of a run that has ended (records.h)
 *   claims/ID/                                  who has a box that was moved (claims.h)
 *
 * TIME is in microseconds since 1970. No object is ever changed, and the newest of a key counts. So
 * the store needs no lock and no rename, but only that a listing shows every write that has ended.
 *
 * What has been replaced stays for the grace period. That is longer than any job lasts, by enough
 * for clocks that differ, so a sweep never removes what a job is reading or is about to name.
 *
 * This header's functions are pure.
 */
#pragma once

#include "lib/base/hash.h"
#include "lib/base/json.h"

#include <stdint.h>

#define SHARED_INDEX "index"
#define SHARED_BOXES "boxes"
#define SHARED_BLOBS "blobs"
#define SHARED_RECORDS "records"
#define SHARED_CLAIMS "claims"

#define GONE_SUFFIX "gone"
#define BLOB_SUFFIX "tar.zst"
#define PARTIAL_KEY "partial" /* of a file that is being written */

#define US_PER_S INT64_C(1000000)
#define SHARED_GRACE_US (US_PER_S * 4 * SHARED_JOB_S)

enum { SHARED_JOB_S = 60 * 60 };

/* KEY.TIME.SUFFIX */
struct object_name {
    char key[2 * SHA256_DIGEST_SIZE + 1];
    int64_t time;
    const char *suffix; /* within the text */
};

bool object_name_parse(const char *text, struct object_name *name);
char *object_name_make(const char *key, int64_t time, const char *suffix);

/* The key of a template's tag, or of a snapshot. */
struct hash index_key(bool is_snapshot, const char *name, const char *tag);

/*
 * `listing` has the names in a folder of manifests as its keys. The result maps each well-formed
 * one to the time at which another replaced it, or to INT64_MAX. Partial files are left out.
 */
json_t *listing_find_ends(json_t *listing);

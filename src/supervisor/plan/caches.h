/*
 * The kept caches of the agent's box (workspace/cache.h). A cache carries what one run wrote to the
 * next, so it carries the mark of untrusted content too, in both directions.
 */
#pragma once

#include "workspace/cache.h"

struct box_plan;
struct run_context;

struct caches {
    struct cache *items;
    size_t count;
    struct run_context *context;
};

/* Takes the policy's caches and adds their mounts to the settled plan, which it settles again. */
int caches_plan(struct box_plan *plan);

/* For the record: [{path, state, untrusted}], or NULL if there are none. */
json_t *caches_describe(const struct caches *caches);

/* Before the command: marks them if the run could read such content, in case it is killed. */
int caches_begin(const struct caches *caches);

/* Once the run's boxes and gateways have gone: sets the marks by what the run has read. */
int caches_finish(const struct caches *caches);

void caches_free(struct caches *caches);

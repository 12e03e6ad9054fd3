/*
 * What the frontend knows of the shared store (layout.h). A request that depends on the store waits
 * for a new listing first, so every server gives it the same answer. Without a store, nothing
 * waits.
 */
#pragma once

#include "frontends/serve/config.h"
#include "frontends/serve/peer.h"

/* For a route's `await`. Each returns 1 when the request may go on, and 0 until then. */
int sharing_await_listing(struct peer *peer);  /* of templates and snapshots */
int sharing_await_boxes(struct peer *peer);    /* unless the query leaves out the paused ones */
int sharing_await_creation(struct peer *peer); /* and for the files of what it starts from */
int sharing_await_build(struct peer *peer);    /* the same for a build */
int sharing_await_source(struct peer *peer);   /* of a snapshot: a listing, and the sandbox */
int sharing_await_session(struct peer *peer);  /* of MCP: its sandbox, or its template's files */

/* As last listed, and borrowed: `templates` and `boxes` of worker.h. Either may be NULL. */
json_t *sharing_templates(const struct tenant *tenant);
json_t *sharing_boxes(const struct tenant *tenant);

/* Takes `changes`, as in worker.h. */
void sharing_change(struct shared_wait *wait, struct task *task, const struct tenant *tenant,
                    json_t *changes);

/* Takes `body`. It answers once the job in the request's `shared`, if any, has succeeded. */
int sharing_reply(struct peer *peer, enum status status, json_t *body);

int sharing_claim(struct peer *peer); /* a route */

/* For jobs.c. `began` is on the loop's clock. */
void sharing_take_result(enum shared_job_type type, const json_t *request, json_t *result,
                         int64_t began);

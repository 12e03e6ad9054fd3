/*
 * What a person is asked to approve. It arrives as JSON from a process that is not trusted, and is
 * read here once. Decisions then rest on the typed members, and the JSON is only shown and
 * recorded.
 */
#pragma once

#include "supervisor/grants/access.h"

struct question {
    json_t *fields; /* as record/request.h reads them */
    char *scope;    /* the same for all questions that one lasting decision covers */
    /* What a lasting approval grants. With ACCESS_NONE it is remembered for the scope instead. */
    struct access grant;
    bool is_from_box; /* by motte-ask, which wants nothing but that grant */
};

#define AUTO_QUESTION SCOPED(question_free)

/* From a gateway, or from a tool runner for its call or its gateway. Takes `fields`. */
struct question question_of_request(json_t *fields);

/* From a client of the box. It can describe an action of its own, and can ask for no grant. */
struct question question_of_action(const json_t *given);

/* From motte-ask. `lifts` is as grants_would_widen_rule says. */
struct question question_of_access(struct access wanted, const char *reason, bool lifts);

/* Whether it asks only for a destination that granting `granted` allows. */
bool question_is_answered_by(const struct question *question, struct access granted);

struct question question_copy(const struct question *question);
void question_free(struct question *question);

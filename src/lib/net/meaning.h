/*
 * What a request asks for beyond its method and path. The gateway reads it (gateway/meaning/), and
 * the rules judge it (decision.h). All of this is pure.
 */
#pragma once

#include "lib/base/strv.h"

#define GRAPHQL_PATHS "/**/graphql" /* of a rule that has `graphql` and no `paths` */
#define PUSH_PATHS "/**/git-receive-pack"
#define REFS_PATHS "/**/info/refs"

enum operation_kind {
    OPERATION_QUERY,
    OPERATION_MUTATION,
    OPERATION_SUBSCRIPTION,
    OPERATION_PUSH, /* creates or moves a ref; from here on, they are git's */
    OPERATION_DELETE,
    OPERATION_PUSH_OPTION,
    OPERATION_PREPARE, /* a request that git sends before a push, and that changes nothing */
};

struct operation {
    enum operation_kind kind;
    char *name; /* a ref, an option, or a GraphQL operation's name and fields; may be empty */
};

struct meaning {
    struct operation *items; /* none unless all could be read */
    size_t count;
    const char *error;        /* why they could not */
    struct strv methods;      /* from `_method`, in upper case */
    const char *method_error; /* why there may be others */
};

void meaning_add(struct meaning *meaning, enum operation_kind kind, char *name); /* takes `name` */
void meaning_fail(struct meaning *meaning, const char *error); /* drops the operations */
void meaning_free(struct meaning *meaning);

/* Whether it writes even if the request's own method only reads. */
bool meaning_writes(const struct meaning *meaning);
bool method_reads(const char *method);

/*
 * One line for a person, as a new string; NULL if there is nothing to say. A long one is cut, and
 * ends in a hash of the whole, so that two meanings never have the same text.
 */
char *meaning_text(const struct meaning *meaning);
char *meaning_join(const struct strv *parts); /* into such a line */

const char *operation_word(enum operation_kind kind);
bool operation_reads(const struct operation *operation);
bool operation_is_git(const struct operation *operation);

/* Whether git takes `name` as the name of a ref, or as a part of one after a slash. */
bool ref_is_valid(const char *name);

/* Whether `ref` is a branch that one of `patterns` matches: exactly, or else in any letter case. */
bool branch_matches(const struct strv *patterns, const char *ref, bool exactly);

/* One repository while it is captured: what git says of it before the box, and after. */
#pragma once

#include "workspace/changeset/capture.h"
#include "workspace/changeset/object_store.h"

enum { BEFORE, AFTER, SIDES };

/* One of its checkouts. */
struct member {
    size_t number;
    json_t *refs[SIDES], *index[SIDES];
};

struct repository {
    struct capture *capture;
    struct member *members; /* the main one first */
    size_t count;
    struct object_store store;
    struct strv stash[SIDES];
    struct strv wanted, known; /* the objects that its changes name, and those that it had */
    struct strv named;         /* those of the first that only a merge or a rebase names */
    struct changes values;     /* the changes to its refs, HEADs, indexes and stash */
    json_t *first_parents;     /* of each new commit */
};

/* The commit of a checkout's HEAD, or NULL. */
const char *member_head(const struct repository *repository, const struct member *member, int side);

/*
 * history.c: reads the new commits from the store. Sets `first_parents`, marks the values that
 * bring a sensitive file, and gives the main checkout its `history`, an object with these lists:
 *
 *   commits     [ID, SUBJECT] of each new commit, parents first
 *   sensitive   [ID, PATH, REASON] for each sensitive file that one of them touches
 *   tags        the ids of the new annotated tags
 *   named       the ids of the commits that the files of a merge or a rebase name
 *   orphans     [ID, SUBJECT] of each commit of the user's that no ref reaches any more
 */
int history_read(struct repository *repository);

/* workspace/secrets/tracking.c: marks what git has made of each file of a checkout, and says what
 * is staged. */
int tracking_mark(struct repository *repository, const struct member *member);

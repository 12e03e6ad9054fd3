/*
 * Capturing a changeset from what a box wrote. Every name and byte is untrusted, so this happens in
 * a confined child, which has no network and can change only the box's own files and the changeset.
 * The box may have ended, or still be running.
 */
#pragma once

#include "workspace/changeset/changeset.h"
#include "workspace/hide.h"
#include "workspace/mirror/lower.h"
#include "workspace/plan.h"

enum capture_purpose {
    FOR_REVIEW,
    FOR_LIVE, /* to apply at once */
    /* The changes are the user's. Only git's values are sensitive, if they bring what is withheld.
     */
    FOR_SYNC,
};

struct capture_request {
    const struct state *state; /* only for a direct plan */
    const struct run *run;
    struct plan *plan;
    const char *folder; /* beneath the run's: where the changeset goes, if there are changes */
    bool is_derived;    /* the box may still be running, and its own files are not touched */
    /* Snapshots, or NULL for the mirror and for the box's files; and the store of their contents.
     */
    const struct changes *from, *to;
    const struct content *shared;
    enum capture_purpose purpose;
    const struct hide *hide; /* NULL for a review */
    const json_t
        *withheld; /* for a sync: its keys include the paths where hidden files have been */
    /* Adds the raw changes, if those are not to be read from the box's files. */
    int (*load)(const struct run *run, struct changeset *set);
};

int capture(const struct capture_request *request);

/* What the parts of a capture share. */
struct capture {
    const struct plan *plan;
    struct changeset *set;
    struct changes *changes;               /* the changeset's */
    struct lower lowers[CHANGE_TREES_MAX]; /* hold whatever did not change */
    bool is_migration;                     /* then the lowers are the user's own folders */
    json_t *folders;                       /* what classify.c knows of each folder so far */
    const struct capture_request *request;
};

/* The stages of a capture that have a file of their own, in the order in which they run. */
void classify(struct capture *capture);
int repositories_capture(struct capture *capture);
int databases_mark(struct capture *capture);
void ignored_mark(const struct content *content, struct changes *changes);

/* Gives a change that was added after classify its checkout, and its reason if it is sensitive. */
void classify_file(struct capture *capture, struct change *change);

/* The absolute path of a file with a repository's config, from before or after the box. */
char *checkout_config(const struct capture *capture, size_t tree, const char *folder,
                      bool is_after_box);

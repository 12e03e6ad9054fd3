/* The uploads for a template's build: one file with no name, in which each has a range. */
#pragma once

#include "frontends/serve/config.h"
#include "frontends/serve/peer.h"

struct spool {
    int fd;
    struct tenant *tenant;
    struct token token; /* in the address for uploads, which come with no key */
    json_t *uploads;    /* those that are whole, as in recipe.h */
    int64_t size;
    size_t holders;
    LIST_ENTRY(spool) in_all;
};

/* Makes a new one if `spool` is NULL. Returns NULL with an error. */
struct spool *spool_hold(struct spool *spool, struct tenant *tenant);
void spool_release(struct spool *spool); /* which may be NULL */

void spools_follow_config(void); /* as builds_follow_config */

/* Answers with the address to which the files with this hash are to go. */
int spool_offer(const struct spool *spool, struct peer *peer, const char *hash);

/* That address's route. */
int spool_check_upload(struct peer *peer);
int spool_upload(struct peer *peer);

/*
 * Merges one page from each server into one page. Pure. An item's `serial` is the time of its
 * creation, and a token is the serial at which the next page begins, so it holds on every server.
 */
#pragma once

#include "frontends/route/destination.h"
#include "lib/base/json.h"

struct merged_page {
    json_t *items;
    json_int_t next; /* or 0 if it is the last */
    json_t *ids;
    const char *listed_by;
    size_t limit; /* or 0 if the listing has no pages and no order */
    bool ascends;
};

void merged_page_begin(struct merged_page *page, const struct route_destination *to,
                       const char *target);
int merged_page_add(struct merged_page *page, struct span json, const char *next_token);
void merged_page_free(struct merged_page *page);

/*
 * What a run did, in a few plain lines: what was denied, written, approved and changed, and what
 * else happened. It leads the report and the console's page, and `motte log --summary` prints it.
 */
#pragma once

#include "lib/base/json.h"

#include <stdint.h>

enum topic { TOPIC_DENIED, TOPIC_WRITTEN, TOPIC_APPROVED, TOPIC_CHANGED, TOPIC_OTHER, TOPIC_COUNT };

/* All zeroes is empty. */
struct summary {
    struct topic_entries {
        json_t *entries; /* by a key that equal attempts share: {event, count, ...} */
        uint64_t left_out;
    } topics[TOPIC_COUNT];
    json_t *requests; /* for approval, by their numbers: {asked, answer} */
    json_t *grants;   /* those of hosts that are in force, by their rules */
    json_t *start;
    struct {
        json_t *processes; /* whether each is motte's own, by its id */
        json_int_t server; /* the id of a long-lived box's exec server */
        unsigned calls_due;
        bool has_screen;
    } own;
    uint64_t programs, git_changes, ignored_changes;
    bool has_ended, is_taken_over;
    bool awaits_refusal; /* of an action, whose request for approval has the entry */
};

/* Takes the stored events in their order. Nothing in them is trusted. */
void summary_add(struct summary *summary, const json_t *event);

/*
 * A new array with an object for each topic: its `title`, its `headline`, its `entries` and how
 * many were `left_out`. An entry has `seq`, `time`, `count`, `text`, `notes` and `details`, of
 * which the last two are lists of texts. All texts are escaped. More events may be added
 * afterwards.
 */
json_t *summary_describe(const struct summary *summary);

void summary_free(struct summary *summary);

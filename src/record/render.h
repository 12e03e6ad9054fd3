/*
 * Printing the record for `motte log`: a header, then a line for each event. Nothing in an event is
 * trusted, not even its shape: the box chose many of its strings, and the file may be damaged.
 */
#pragma once

#include "record/replies.h"

#include <stdint.h>

/* Set the first two, and leave the rest zero. */
struct renderer {
    FILE *out;
    bool lists_all;        /* it sums up no downloads */
    double start;          /* when the first event happened */
    uint64_t ignored, git; /* changed files that wait to be summed up */
    struct replies replies;
    json_t *downloads; /* in the current stretch of network events, by their description */
    double stretch_start;
};

/* Lets the times count from `event`, unless they already count from an earlier one. */
void render_set_origin(struct renderer *renderer, const json_t *event);
void render_event(struct renderer *renderer, const json_t *event);

/* Lines are held back to be joined or summed up. For a record that grows, this prints old ones. */
void render_catch_up(struct renderer *renderer, double now);
void render_finish(struct renderer *renderer); /* and frees what it holds */

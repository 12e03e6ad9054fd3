/*
 * The report of a run: one HTML page that loads nothing. All that it shows is one JSON document in
 * the page, which report.js puts into text nodes. So no string of the box's is ever markup.
 */
#pragma once

#include "state/run.h"

/* The document. A record that is damaged still has one, which says so. NULL with an error. */
json_t *report_gather(const struct state *state, const struct run *run, bool has_screenshots);

void report_print(FILE *out, const json_t *document);

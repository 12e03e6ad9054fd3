/* What a request's URL asks for: /SOURCE/VIEW/columns?NAME=VALUE, or the start of that. Pure. */
#pragma once

#include "lib/base/strv.h"

enum { TARGET_BYTES_MAX = 32 << 10 };

/* The kind of answer follows from the number of segments. */
enum resource { RESOURCE_SOURCES, RESOURCE_VIEWS, RESOURCE_ROWS, RESOURCE_COLUMNS };
enum { SEGMENT_SOURCE, SEGMENT_VIEW, SEGMENT_COLUMNS };

/* With their escapes undone. */
struct data_target {
    struct strv segments, parameters;
};

/* Fails with a fault, and keeps what it had read by then. */
int target_parse(struct data_target *target, const char *text);
void target_free(struct data_target *target);

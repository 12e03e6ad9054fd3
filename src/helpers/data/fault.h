/* Why a request gets no rows: an error (lib/base/error.h) that the box may see, and its kind. */
#pragma once

#include "lib/base/error.h"
#include "lib/base/json.h"

enum fault {
    /* the broker refuses */
    FAULT_MALFORMED,
    FAULT_METHOD,
    FAULT_SOURCE,
    FAULT_VIEW,
    FAULT_COLUMN,
    FAULT_QUERY,
    FAULT_RECORD_FULL,
    /* it was allowed, and failed */
    FAULT_REJECTED,
    FAULT_TOO_LARGE,
    FAULT_TIMEOUT,
    FAULT_UNAVAILABLE,
    FAULT_FAILED,
};

void fault_set(enum fault fault);
#define refuse(fault, ...) (fault_set(fault), fail(__VA_ARGS__))

/* Refuses `name` as a `noun`, with the `known` ones and the nearest of them. */
void fault_set_unknown(enum fault fault, const char *noun, const char *name,
                       const struct strv *known);
#define refuse_unknown(...) (fault_set_unknown(__VA_ARGS__), -1)

/*
 * After `refuse`: a message of the database's, for the record only, since it may hold hidden data.
 */
void fault_set_detail(const char *detail);

/* {status, denied, body, detail}. The body is for the box, and the detail for the record alone. */
json_t *fault_describe(void);

/* What a running box can be granted, and for how long. */
#pragma once

#include "lib/base/json.h"

#include <stdbool.h>

enum access_kind { ACCESS_NONE, ACCESS_ALLOW, ACCESS_READ, ACCESS_WRITE, ACCESS_PUBLISH };

struct access {
    enum access_kind kind;
    char *target; /* a host with perhaps a port, a path, or a published port */
    bool tunnel;  /* of a host: as that key of a rule */
};

#define AUTO_ACCESS SCOPED(access_free)

/* A kind's name is that of its flag, and of its member in events and requests. */
const char *access_name(enum access_kind kind);
enum access_kind access_kind_named(const char *name);

/* From the first of those members that `object` has. The target is never NULL. */
struct access access_from_json(const json_t *object);
void access_free(struct access *access);

/* A duration is in seconds, or one of these. */
#define FOR_ONCE 0.0
#define FOR_THE_RUN 1e9

/* Both use "once", "run" or a length of time. */
int grant_duration_parse(const char *text, double *for_s);
json_t *grant_duration_describe(double for_s);

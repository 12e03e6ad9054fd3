/* The secrets of a policy: where each comes from and where it may go. No value is ever here. */
#pragma once

#include "lib/net/rules.h"

/* One of the first three is set. But an AWS profile has a file, a command and the last two. */
struct secret_source {
    char *variable;
    char *file;
    struct strv command;
    char *profile, *config;
};

struct secret {
    char *name;
    struct secret_source from;
    char *env;
    struct rules hosts;                           /* with only a host and a port each */
    char *header, *field, *cookie, *query, *path; /* one of these, or else: */
    struct strv aws;                              /* the services for which an AWS key signs */
    struct strv pass_cookies;
    uint64_t max_requests; /* 0 for no limit */
    double refresh_s;      /* 0 for never */
    bool optional;
    char *place; /* where it was first written, for messages */
};

struct secrets {
    struct secret *items;
    size_t count;
};

enum { SECRETS_MAX = 64 };

#define PLACEHOLDER_PREFIX "motte-placeholder-"
#define SECRET_IN_PATH "{}"

void secret_source_free(struct secret_source *source);
void secrets_free(struct secrets *secrets);

/* Whether the box gets one of the secret's placeholders in this variable. */
bool secret_uses_variable(const struct secret *secret, const char *variable);

/* The profile that AWS's tools would use. */
const char *secret_aws_profile(void);

/*
 * What the box holds instead of the value, as a new string. It is worth nothing outside a box, so
 * it is the same in every run, and one that a kept home has saved still works. If `value`, which
 * may be NULL, is a code of digits for a field, the placeholder is as many digits.
 */
char *secret_placeholder(const struct secret *secret, const char *value);

/*
 * The grants that a running box has been given on top of its policy. This decides and records them,
 * and an enforcer carries them out.
 *
 * Unless it says otherwise, a function returns 0, or 1 with an error if it refuses, or -1 if the
 * run must end: the record cannot be written, or a grant cannot be taken back.
 */
#pragma once

#include "policy/policy.h"
#include "record/writer.h"
#include "supervisor/grants/access.h"

enum { LIVE_GRANTS_MAX = 256 };

struct grant {
    struct access access; /* a rule or a port in its one spelling, or a real path */
    int64_t until_ns;     /* INT64_MAX for the whole run */
    int mount;            /* of a path, or -1 */
};

struct grants {
    const struct policy *policy;
    struct record *record;
    const struct grant_enforcer *enforcer;
    void *box; /* for the enforcer */

    struct grant *items;
    size_t count;
    json_t *policy_rules; /* the policy's allow rules that have not been revoked; made on demand */
};

struct grant_enforcer {
    /* The real path, as a new string; or NULL, with an error that says why it cannot be granted. */
    char *(*check_path)(void *box, const struct grants *grants, const char *path, bool writable);
    int (*mount)(void *box, const char *path, bool writable); /* returns the mount, or -1 */
    int (*unmount)(void *box, int mount);
    /* Makes a destination reachable as far as the gateway. That allows nothing yet. */
    int (*open_host)(void *box, const char *rule);
    /* Replaces the allow rules. Once it returns, nothing passes by a rule that has gone. */
    int (*set_rules)(void *box, const json_t *rules);
    /* Sets the host's port if it was 0. No connection is taken before the supervisor's next turn.
     */
    int (*publish)(void *box, struct port_map *map);
    /* Sets `named` to a published port that it means. One number means that port on either side. */
    bool (*find_port)(void *box, struct port_map *named);
    /* Once it returns, nothing passes through that port. */
    int (*unpublish)(void *box, struct port_map map);
};

/* The target in its one spelling, as a new string; or NULL, with an error, if it is refused. */
char *grants_check(const struct grants *grants, struct access wanted);

/* With `is_exact` it refuses a path that leads elsewhere than to itself, the one that was shown. */
int grants_give(struct grants *grants, struct access wanted, bool is_exact, double for_s,
                const char *by);

/* Only the owner can give a port, so grants_check refuses one. Sets the host's port if it was 0. */
int grants_publish(struct grants *grants, struct port_map *map, double for_s, const char *by);

int grants_revoke(struct grants *grants, struct access named, const char *by);

int grants_expire(struct grants *grants);
int64_t grants_next_expiry(const struct grants *grants); /* INT64_MAX for none */

/* Whether exactly this has been granted, and still is. */
bool grants_have(const struct grants *grants, struct access access);

/* Whether it is a host to which the policy allows only some methods or paths. */
bool grants_would_widen_rule(const struct grants *grants, struct access access);

/* Why TLS to this host would be tunnelled although nobody asks for that, or NULL. */
const char *grants_unasked_tunnel(const struct grants *grants, struct access access);

/* Whether it is a host that any rule allows. */
bool grants_allow(struct grants *grants, struct access access);

void grants_free(struct grants *grants);

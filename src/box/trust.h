/*
 * Makes the box's runtimes trust the run's certificate authority (CA) with no set-up: the system's
 * bundle and Java's key stores are covered by copies that have it too, and variables point the rest
 * at those.
 */
#pragma once

#include "box/mount_plan.h"
#include "lib/net/certificate.h"
#include "state/run.h"

#define EXTRA_ROOTS_PATH "/.motte/ca.pem" /* in the box: the run's CA and the policy's `ca` */

/* In a build step, whose system bundle is the image's: settings that name the run's instead. */
#define APT_ROOTS_PATH "/.motte/apt.conf"
#define WGET_ROOTS_PATH "/.motte/wgetrc"
#define JAVA_ROOTS_PATH "/.motte/cacerts"

enum trust_file { TRUST_BUNDLE, TRUST_JAVA, TRUST_FILES };

struct trust {
    const struct run *run;       /* NULL in a run with no rules, which needs none of this */
    struct authority *authority; /* in secret memory, from trust_fill until the gateway has it */
    char *roots;                 /* the policy's, in PEM */
    char *extra;                 /* those and the run's CA */
    char *bundle;                /* its path in the box */
    char *system;                /* the host's path of the file that it covers, or NULL */
    int files[TRUST_FILES];
};

#define TRUST_CLOSED        \
    {                       \
        .files = { -1, -1 } \
    }

/* Reads `root_files`, and adds empty files in the run's folder to the mount plan. */
int trust_plan(struct trust *trust, const struct strv *root_files, const struct state *state,
               const struct run *run, struct mount_plan *mounts);

/* Where Java's own key stores cannot be covered: names another in JAVA_TOOL_OPTIONS. */
void trust_tell_java(struct strv *env, const char *store);

/*
 * Makes the CA and fills the files, which can be done while the box is being built. Java's
 * is slow to make and seldom wanted, so the second call is left until SIGIO, which must be blocked.
 */
int trust_fill(struct trust *trust);
int trust_fill_java(struct trust *trust);

/* Once the box is built: fills the small files in its root, by way of its `tmpfs`. */
int trust_deliver(const struct trust *trust, int tmpfs);

/* Once the box has them mounted, the run's folder need not keep them. */
void trust_unlink(const struct trust *trust);
/* The CA with its key, as a file in memory for the gateway, or -1 with errno. Wipes the key. */
int trust_hand_over(struct trust *trust, const char *run_id);

void trust_free(struct trust *trust);

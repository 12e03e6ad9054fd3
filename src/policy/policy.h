/*
 * The policy of a run: files and flags, checked and merged. Across `extends`, repeated files and
 * flags, lists add up, maps merge by key and a later scalar wins.
 */
#pragma once

#include "lib/base/json.h"
#include "policy/databases.h"
#include "policy/desktop.h"
#include "policy/dotfiles.h"
#include "policy/logins.h"
#include "policy/secrets.h"
#include "policy/setup.h"
#include "policy/tools.h"

#include <stdint.h>

/* The boundaries, by their names in a policy. The first is the default. See boundary/boundary.h. */
// clang-format off
#define BOUNDARIES(X) \
    X(container, CONTAINER) \
    X(process, PROCESS) \
    X(gvisor, GVISOR) \
    X(microvm, MICROVM) \
    X(wasm, WASM) \
    X(vm, VM)
// clang-format on

#define BOUNDARY_KIND(name, NAME) BOUNDARY_##NAME,
#define BOUNDARY_NAME(name, NAME) #name,
#define BOUNDARY_WORD(name, NAME) " " #name
#define BOUNDARY_LIST BOUNDARIES(BOUNDARY_WORD) /* for a message, with a space before each */

enum boundary_kind { BOUNDARIES(BOUNDARY_KIND) BOUNDARY_COUNT };
enum lifetime { LIFETIME_PER_TASK, LIFETIME_PER_SESSION };
enum rootfs { ROOTFS_READ_ONLY, ROOTFS_SCRATCH };
enum inputs { INPUTS_COPY_IN, INPUTS_READ_ONLY, INPUTS_LIVE, INPUTS_DIRECT, INPUTS_NONE };

/* Whether the box gets an overlay on a mirror of the workspace. */
static inline bool inputs_is_copy(enum inputs inputs)
{
    return inputs == INPUTS_COPY_IN || inputs == INPUTS_LIVE;
}

static inline bool inputs_are_writable(enum inputs inputs)
{
    return inputs_is_copy(inputs) || inputs == INPUTS_DIRECT;
}

enum egress { EGRESS_DENY, EGRESS_ASK, EGRESS_PUBLIC };
enum after_untrusted {
    AFTER_UNTRUSTED_CONFIRM,
    AFTER_UNTRUSTED_DENY,
    AFTER_UNTRUSTED_ALLOW,
    AFTER_UNTRUSTED_UNSET /* by a tool, while loading */
};
enum credentials { CREDENTIALS_NONE, CREDENTIALS_BROKER, CREDENTIALS_UNSET /* while loading */ };

/* Zero means that the policy does not set this limit. */
struct limits {
    double cpu;
    double wall_clock_s;
    uint64_t memory_mb;
    uint64_t max_processes;
    uint64_t disk_mb;
    uint64_t upload_mb;
};

/* Paths are absolute and clean, but not resolved: they may be links, or missing. */
struct policy {
    enum boundary_kind boundary;
    enum lifetime lifetime;
    char *user; /* or NULL */
    bool root, nested;
    bool is_build_step; /* no key; the image keeps its accounts, certificates, home and /tmp */
    enum rootfs rootfs;
    char *image; /* a path, perhaps with :TAG; or a name or a digest, which starts with no /; or
                    NULL */
    enum inputs inputs;
    struct strv writable;
    struct strv read;
    struct strv write;
    struct strv installed;   /* names and paths; what was found of them is in `read` */
    struct strv programs;    /* for each that the box's PATH would miss, NAME/and/its/real/path */
    struct strv execute;     /* names and paths, as written */
    struct strv executables; /* the real paths of those that were found */
    struct strv exposed;     /* the real paths that any box of the run may write on the host */
    struct strv foreign;     /* those, and the repositories around the workspace; if it is needed */
    struct strv etc;         /* FOLDER/FILE=TEXT */
    struct strv hide;        /* patterns as written, but with ~ expanded */
    struct strv show;        /* the same */
    char *home;              /* the name of a kept home, or NULL for a fresh one */
    struct strv caches;      /* paths in the box */
    struct strv env_pass;    /* names */
    struct strv env_set;     /* NAME=VALUE, each name once, and none that env_pass has */
    struct dotfiles dotfiles;
    enum egress egress;
    struct rule_set rules;
    bool records_no_content;
    char *signing_key;
    bool is_narrowed;  /* its allow rules, by policy/narrow.h */
    json_t *narrowing; /* an adjustable one, which the gateway applies; or NULL */
    struct strv sites; /* URLs; each has its rule among those */
    struct strv pass_cookies;
    enum after_untrusted after_untrusted;
    struct strv roots;   /* files of certificates to trust upstream */
    struct strv publish; /* each as port_map_text spells it */
    enum credentials credentials;
    struct secrets secrets;
    struct logins logins;
    struct databases data;
    struct setup setup;
    struct desktop desktop;
    struct limits limits;
    double approval_timeout_s;     /* 0 for the default */
    struct secret_source approver; /* only ever a command */
    struct tools tools;            /* none in a tool's own policy */
    struct strv files;             /* the policy files that were read, as real paths */
};

static inline bool policy_has_image(const struct policy *policy)
{
    return policy->image || policy->setup.dockerfile;
}

/* Policy number 0 is the agent's, and those of its tools follow. */
struct policy *policy_of_box(const struct policy *policy, size_t number);

#define BOXES_FOREACH(box, run)                                           \
    for (size_t at_##box = 0; at_##box <= (run)->tools.count; at_##box++) \
        for (struct policy * (box) = policy_of_box(run, at_##box); (box); (box) = NULL)

/* What a secret and a login have in common. */
struct brokered_credential {
    const char *kind; /* "secret" or "login" */
    char *name, *place;
    const struct rules *hosts;
    bool optional;
    size_t number;
};

/* The secrets come first. Past the last login, it has no kind. */
struct brokered_credential policy_credential(const struct policy *policy, size_t number);

#define POLICY_CREDENTIALS_FOREACH(item, policy)                                      \
    for (struct brokered_credential item = policy_credential(policy, 0); (item).kind; \
         (item) = policy_credential(policy, (item).number + 1))

/* One flag. `key` is dotted and lies beneath `sandbox`, as in "filesystem.read". */
struct policy_override {
    const char *flag; /* for errors: "--read" */
    const char *key;
    const char *value; /* one item for a list; NAME=VALUE for "env.set" */
};

struct policy_request {
    const char *workspace; /* relative paths in the policy resolve here */
    const char *home;      /* what ~ means */
    const struct strv *files;
    const struct policy_override *overrides;
    size_t override_count;
    enum lifetime lifetime; /* unless the policy says */
};

#define AUTO_POLICY SCOPED(policy_free)

int policy_load(const struct policy_request *request, struct policy *policy);
void policy_free(struct policy *policy);

/* The resolved policy in the shape of a policy file, with the values of variables redacted. */
json_t *policy_describe(const struct policy *policy);

/* The JSON Schema of a policy file. */
json_t *policy_schema(void);

/* Whether the box may reach anything from the start, or be asked about it. */
bool policy_has_network(const struct policy *policy);

/*
 * Whether the command may make user namespaces, which Chromium's own sandbox is built of. They open
 * much of a kernel to attack, so unless the policy asks only a browser gets them, of its guest's.
 */
static inline bool policy_may_nest(const struct policy *policy)
{
    return policy->nested || (policy->boundary == BOUNDARY_MICROVM && policy->sites.count);
}

/* Fails if this could not be one of its allow rules. */
int policy_check_rule(const struct policy *policy, const struct rule *rule);

/* Hides `path`, whatever characters it has. */
void policy_hide(struct policy *policy, const char *path);
void policy_hide_all_starting(struct policy *policy, const char *path); /* and longer names */

const char *boundary_name(enum boundary_kind boundary);
const char *inputs_name(enum inputs inputs);

enum { PUBLISHED_MAX = 64 };

/* An item of `publish`: as numbers, and as a policy file has it. */
struct port_map policy_port(const char *published);
json_t *policy_describe_port(const char *published);

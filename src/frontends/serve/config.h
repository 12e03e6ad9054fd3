/* What the operator has decided: where to listen, and the tenants with their templates. */
#pragma once

#include "frontends/serve/room.h"
#include "lib/base/hash.h"
#include "lib/base/json.h"

#include <stdint.h>

#define KEY_VARIABLE "E2B_API_KEY"
#define INTERPRETER_TEMPLATE "code-interpreter-v1" /* is the base, unless it is defined */
#define BASE_TEMPLATE "base"                       /* what a client asks for when it names none */

enum { CONFIG_VERSION = 1 };
enum { KEYS_MAX = 2 }; /* of a tenant: an old one and a new one */

struct box_template { /* a template */
    char *name;
    struct strv policies;
    char *workspace;     /* or NULL */
    char *start, *ready; /* shell commands, or NULL */
    bool emulate;
    /* What template_check has found in its policy. */
    bool has_client_home, has_root;
    double wall_clock_s, cpu;
    struct amounts limits, needs; /* of each box; the second with what motte adds */
};

struct tenant {
    char *name;
    char *key_sha256, *key_file, *key_env; /* as written: one of them */
    struct hash keys[KEYS_MAX];            /* a single key fills them all */
    struct box_template *templates;
    size_t template_count;
    uint64_t max_boxes, max_snapshots, starts_per_minute;
    double max_lifetime_s, keep_paused_s;
    uint64_t keep_runs, keep_mb;
    double keep_s;
    struct build_settings {
        char *template;     /* NULL if it may not build */
        struct strv images; /* patterns; with none, any */
        uint64_t at_once, max_mb;
    } builds;
    /* The server's own counts. */
    size_t requests;
    int64_t starts_paid_until;
};

struct server_config {
    char *listen, *name;
    char *domain, *tls_certificate, *tls_key; /* each may be NULL */
    bool has_public_ports, allow_tenants_without_kvm;
    double drain_s;
    bool reserves;                     /* it admits a box only if its limits fit in the `room` */
    struct amounts capacity, defaults; /* as written; the second for boxes that lack a limit */
    struct amounts room;
    bool is_sharing;
    struct shared_settings {
        char *folder, *rclone; /* one of them */
        char *rclone_config;   /* or NULL */
    } shared;
    struct tenant *tenants;
    size_t tenant_count;
    struct strv private_files; /* which no box may see */
    struct strv sources;       /* nor these, of any template's secrets and data; as patterns */
    char *made_key;            /* if the operator gave none */
};

#define TENANTS_FOREACH(item, config)                \
    for (struct tenant * (item) = (config)->tenants; \
         (item) && (item) < (config)->tenants + (config)->tenant_count; (item)++)

#define TEMPLATES_FOREACH(item, tenant)                      \
    for (struct box_template * (item) = (tenant)->templates; \
         (item) && (item) < (tenant)->templates + (tenant)->template_count; (item)++)

int server_config_read(const char *path, struct server_config *config);

/* Without a file: one tenant with one template. */
void config_default(struct server_config *config);

/* The operator's template of that name, or NULL. */
const struct box_template *tenant_template(const struct tenant *tenant, const char *name);

/* These return NULL if there is none. The second needs it to have kept all its keys too. */
struct tenant *config_tenant_named(const struct server_config *config, const char *name);
struct tenant *config_same_tenant(const struct server_config *config, const struct tenant *tenant);

/* Only what the frontend uses once it has started. */
json_t *config_to_json(const struct server_config *config);
void config_from_json(const json_t *described, struct server_config *config);

/* Reads the keys, and takes them out of the environment. Those stay as they are at a reload. */
int config_load_keys(struct server_config *config);

void config_free(struct server_config *config);

bool tenant_has_key(const struct tenant *tenant, const struct hash *key);

/* Takes as long whichever tenant it is, and however much of a key is right. */
struct tenant *config_tenant_of(const struct server_config *config, const char *key);

/* Unguessable, in hex. */
struct token {
    char text[41];
};
struct token token_make(void);
bool token_is(const struct token *token, const char *given); /* as slow whichever bytes are right */

/*
 * Reading the values of one box's secrets, outside the box, and keeping them out of it. Only the
 * supervisor has the values: in every process that it forks they are empty
 * (lib/os/secret_memory.h).
 */
#pragma once

#include "lib/proto/aws_key.h"
#include "record/writer.h"
#include "supervisor/secrets/databases.h"

struct credential {
    const struct secret *secret;
    char *value, *placeholder; /* the value is as the gateway takes it */
    struct aws_key *aws;       /* or NULL */
    int64_t read_ns;
};

/* What must be kept out of a box: the value, or an AWS key's secret key and session token. */
struct credential_parts {
    struct credential_part {
        const char *variable, *value, *placeholder;
    } items[2];
    size_t count;
};

int credential_read(const struct secret *secret, struct credential *credential);
struct credential_parts credential_parts(const struct credential *credential);
bool credential_is_refreshed(const struct credential *credential);

/* The secrets of one box that have a value, and its databases. */
struct box_credentials {
    struct credential *items;
    size_t count;
    struct found_databases databases;
};

/* For a step of a build, which is given no secret but must keep those of `policy` out. */
struct withheld_secrets {
    const struct policy *policy;
    const struct strv *texts; /* that the build is made from */
};

/* Hides the files that secrets come from, and marks as sensitive what runs outside the box. */
void credentials_protect_sources(struct policy *policy, const char *workspace);

int credentials_read(struct box_credentials *credentials, const struct policy *policy);

void credentials_set_variables(const struct box_credentials *credentials, struct strv *env);

/* Whether the box gets a placeholder in this variable. */
bool credentials_use_variable(const struct box_credentials *own, const char *variable);
/* Fails if the command or a variable would carry a value into the box whose secrets are `own`. */
int credentials_check_unshared(const struct box_credentials *credentials,
                               const struct policy *policy, const struct box_credentials *own,
                               char *const argv[]);

/* Takes the values out of the environment that forked processes get. */
void credentials_hide_variables(const struct box_credentials *credentials);

int credentials_add_to_record(const struct box_credentials *credentials, struct record *record);

/* The values as a file in memory, in the form that their reader takes; or -1 with errno. */
enum secrets_reader { SECRETS_FOR_GATEWAY, SECRETS_FOR_DATA_BROKER };
int credentials_open(const struct box_credentials *credentials, enum secrets_reader reader);

/* The placeholder of each, by its name; NULL if there is none. */
json_t *credentials_placeholders(const struct box_credentials *credentials);

/* Settings with which git offers the placeholders to the brokered hosts; a new string. */
char *credentials_for_git(const struct box_credentials *credentials, bool has_shell);

void credentials_free(struct box_credentials *credentials);

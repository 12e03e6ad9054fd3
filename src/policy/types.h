/*
 * The types of the policy's keys. Each checks and stores a value, shows it again, and states its
 * rule in JSON Schema. Values come as text, so that files and flags are judged by the same code.
 * types.c has the general ones, and network.c, secrets.c and tools.c those of their sections.
 */
#pragma once

#include "policy/keys.h"

#define DIGITS "0123456789"
#define LETTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"
#define UNUSED __attribute__((unused))

/* Lets a schema be written as the JSON that it is. */
#define SCHEMA(...) #__VA_ARGS__

/* What a file must hold for a key. */
enum shape {
    SHAPE_SECTION,
    SHAPE_SANDBOX, /* a tool's, with the keys of the agent's */
    SHAPE_TEXT,
    SHAPE_NUMBER,
    SHAPE_BOOLEAN,
    SHAPE_COMMAND,       /* text, or a list of any scalars that is one value */
    SHAPE_LIST,          /* of text; from here on, values add up */
    SHAPE_NONEMPTY_LIST, /* the same, but not empty, which might mean none or all */
    SHAPE_NUMBERS,
    SHAPE_RULES, /* a list of lists of any scalars */
    SHAPE_NONEMPTY_RULES,
    SHAPE_TABLE, /* of any scalars */
};

/* One scalar, or one item of a list or a table, on its way into a policy. */
struct setting {
    const struct policy_request *request;
    struct policy *policy;
    void *record;       /* what has the key's field: the policy, or a rule or a secret in it */
    const char *folder; /* of the policy file; NULL for a pipe */
    const struct key *key;
    const char *place; /* FILE:LINE:COLUMN, or the flag */
    const char *name;  /* in a table */
    const char *text;
    const struct strv *words; /* instead of the text, for a command */
    bool expands;             /* beneath `when`, variables are filled in */
};

/* The value in `field` as a policy file would have it, or NULL if it is not set. */
typedef json_t *describer(const struct key *key, const void *field);

struct type {
    enum shape shape;
    int (*set)(const struct setting *setting);
    describer *describe;
    const char *schema; /* to which the key adds its choices and its range */
    /* For items with keys of their own: gives the record for those, and then checks it. */
    void *(*open)(const struct setting *setting);
    int (*close)(const struct setting *setting);

    void (*release)(void *field); /* if the field is a string or a struct strv */
};

extern const struct type section_type, hint_type, version_type, extends_type, choice_type,
    whole_type, number_type, seconds_type, boolean_type, text_type, paths_type, caches_type,
    file_type, patterns_type, show_patterns_type, home_type, user_type, names_type, variables_type;
extern const struct type rules_type, hosts_type, host_type, port_type, address_type, methods_type,
    graphql_type, branches_type, url_paths_type, inverted_boolean_type, date_type, roots_type,
    published_type, otherwise_type, sites_type, tunnel_type;
extern const struct type image_type, key_combos_type, regions_type;
extern const struct type installed_type, execute_type, etc_type;
extern const struct type dotfiles_type, home_paths_type, key_paths_type, json_object_type;
extern const struct type tools_type, callers_type, argument_rules_type, nonempty_rules_type,
    sandbox_type;
extern const struct type secrets_type, source_type, secret_source_type, command_type, name_type,
    header_type, place_type, secret_path_type, cookies_type, aws_services_type;
extern const struct type logins_type, token_urls_type, token_fields_type, login_header_type,
    login_files_type, parameter_type;
extern const struct type shell_commands_type, workspace_patterns_type, build_arguments_type;
extern const struct type when_type, when_sandbox_type, condition_type;
extern const struct type databases_type, database_source_type, views_type;

/* Helpers for defining types. */
extern const char named_entries_schema[]; /* of secrets, logins and databases */
describer describe_text, describe_whole, describe_list, describe_nonempty_list;
json_t *describe_section(const void *record, const char *section);
void release_text(void *field), release_list(void *field);
void release_section(void *record, const char *section); /* every key in it that has `release` */
void *field_of(const struct setting *setting);
int set_text(const struct setting *setting);
int set_member(const struct setting *outer, const char *name, const char *text);
int add_item(const struct setting *setting, const char *item);
int parse_whole(const struct setting *setting, uint64_t *whole);
int check_variable(const char *name);
int check_label(const char *what, const char *name);
int check_home_path(const char *path); /* relative to the home folder */
int check_header(const char *name);
int check_field_name(
    const struct setting *setting); /* the name of a field, a cookie or a parameter */
int allow_unless_listed(const struct setting *flag, const char *host);

/* These give a new string, or NULL with an error. */
char *expand_home(const char *text, const char *home);
char *path_relative_to_policy(const struct setting *setting,
                              const char *text); /* the policy file */

/* A JSON number that prints as 2 and not as 2.0. */
json_t *json_number_of(double number);

/* Checks and defaults that must wait until every file and flag is loaded. */
int finalize_network(struct policy *policy);
int finalize_hosts(const struct policy *policy, struct rules *hosts); /* of a secret or a login */
int finalize_logins(struct policy *policy);
int finalize_secrets(struct policy *policy);       /* the logins too */
int finalize_tunnels(const struct policy *policy); /* after the secrets */
int finalize_databases(const struct policy *policy);
int finalize_tools(struct policy *policy);
int finalize_setup(struct policy *policy);

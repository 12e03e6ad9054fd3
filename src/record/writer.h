/*
 * Writing the record: events.jsonl in a run's folder, one JSON object a line, each of which holds
 * the hash of the line before. docs/reference/events.md defines the events.
 */
#pragma once

#include "lib/base/hash.h"
#include "lib/proto/gateway_events.h"
#include "record/secret_set.h"

enum { RECORD_FORMAT = 1 };

/* Which process an event comes from. */
enum event_source { SOURCE_SUPERVISOR, SOURCE_GATEWAY, SOURCE_GUEST };

struct record;

int record_create(int run_dir, struct record **record);

/* Goes on with the record of a run whose motte was killed. Refuses one whose chain is broken. */
int record_resume(int run_dir, struct record **record);

/*
 * From now on `value`, the value of the variable `name`, is kept out of commands and arguments.
 * Forks inherit it, so it must be a value that a box is given anyway.
 */
void record_redact(struct record *record, const char *name, const char *value);

/* The same for a secret, which is also kept out of every other text of an event or a kept file. */
void record_add_secret(struct record *record, const char *name, const char *value);

/*
 * For a secret that a forked process comes to know. Call the first before the fork, and leave the
 * descriptor of the second open. Once the third returns, no later event can hold the value.
 */
int record_expect_secrets(struct record *record);
int record_secrets_channel(const struct record *record); /* or -1 */
int record_send_secret(const struct record *record, const char *name, const char *value);

/* All that it has been given or sent so far. */
const struct secret_set *record_secrets(const struct record *record);
bool record_finds_secret(const struct record *record, const json_t *fields);

/* The values in the bodies of requests are kept out of the record while any of these holds. */
enum withholding {
    WITHHELD_BY_POLICY,
    WITHHELD_IN_TAKEOVER,  /* a person has the screen */
    WITHHELD_AFTER_TYPING, /* no form has been sent since they typed */
};

void record_withhold_values(struct record *record, enum withholding cause, bool holds);
bool record_keeps_values(const struct record *record);
bool record_awaits_typed_values(const struct record *record); /* for either of the last two */

/* The names of the fields into which an agent has typed what may be a password. */
void record_note_password_field(struct record *record, const char *name);
bool record_is_password_field(const struct record *record, const char *name);

/* A command as the record may hold it: a new array, with values, queries and passwords redacted. */
json_t *record_argv(const struct record *record, char *const argv[]);

/* The same for a call of any length: what would not fit in an event ends in "...". */
json_t *record_argv_cut(const struct record *record, char *const argv[]);

/* The same for one member of `fields`, in place. */
void record_redact_member(const struct record *record, json_t *fields, const char *key);

/*
 * Appends an event, and takes `fields`, an object. It is in the file when this returns, with no
 * secret in any member.
 */
int record_add(struct record *record, enum event_source source, const char *type, json_t *fields);

/*
 * The same for the gateway's events, at a tenth of the cost. It returns false, and adds nothing,
 * if any text would have to be escaped or redacted. The lines share one time and one write, which
 * is made by the next record_add or record_flush. Take the events from the gateway before the first
 * of these calls: only that one looks for secrets that were sent meanwhile.
 */
bool record_add_plain(struct record *record, const struct network_event *event);
int record_flush(struct record *record);

/* A new string with only the secrets taken out. It also works in a forked process. */
char *record_hide_secrets(const struct record *record, const char *text);
/* The same for one member, at any depth, but not in a forked process. */
void record_hide_secrets_in(const struct record *record, json_t *fields, const char *key);

/* For a forked process, which cannot write the record and knows no secret. Its parent does both. */
struct record_sink {
    void *context;
    int (*add)(void *context, enum event_source source, const char *type, json_t *fields);
    char *(*hide_secrets)(void *context, const char *word); /* a new string, or NULL if it failed */
};

void record_divert(struct record *record, struct record_sink sink);

/* The hash of the last line, and how many lines there are. */
struct hash record_head(const struct record *record);
uint64_t record_count(const struct record *record);

/* The event that the record ended in when it was resumed, or NULL if it had none. */
const json_t *record_last(const struct record *record);

void record_close(struct record **record);

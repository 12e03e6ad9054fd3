/*
 * The kinds of leak. Each is one row of a table: how to find it in a box, what it means, for which
 * threats it is unacceptable, and the edits of the policy that close it.
 */
#pragma once

#include "inspect/explain/box_info.h"

enum threat {
    THREAT_ACCIDENT,
    THREAT_UNTRUSTED_CODE,
    THREAT_CONFUSED_DEPUTY,
    THREAT_MULTI_TENANT,
    THREAT_COUNT,
    THREAT_NONE = THREAT_COUNT
};

/* Sets of threats. */
enum {
    TENANTS = 1 << THREAT_MULTI_TENANT,
    HOSTILE = 1 << THREAT_UNTRUSTED_CODE | TENANTS,
    CONFUSED_DEPUTY = 1 << THREAT_CONFUSED_DEPUTY,
    ANY_THREAT = 1 << THREAT_ACCIDENT | HOSTILE | CONFUSED_DEPUTY,
};

enum leak_class {
    LEAK_BOUNDARY,    /* it takes an escape, or is a gap in the boundary */
    LEAK_DATA,        /* it takes no escape */
    LEAK_REQUIREMENT, /* no leak, but something that a threat calls for */
    LEAK_REFUSAL,     /* no leak, but a reason why the run would not start */
};

/* A leak is present if it has a subject. It counts against a threat only if it has edits. */
struct leak {
    struct strv subjects;
    json_t *edits;
    const char *text;        /* in place of its kind's */
    struct strv writes;      /* the requests that it is about, for each rule */
    bool has_limited_writes; /* some of those are not all that a host takes */
};

struct leak_kind {
    const char *id;
    enum leak_class class;
    unsigned threats; /* the threats for which it is unacceptable */
    const char *text;
    void (*find)(const struct box_info *info, struct leak *leak);
    void (*find_in_rule)(const struct box_info *info, const struct rule *rule, struct leak *leak);
    bool (*is_exempt)(const struct box_info *info); /* from those threats; may be NULL */
};

/* Each ends in one with no id. */
extern const struct leak_kind host_leaks[], network_leaks[], credential_leaks[], data_leaks[],
    requirements[];

/* The kind after this one in those tables; the first for NULL, and NULL after the last. */
const struct leak_kind *leak_kind_after(const struct leak_kind *kind);

#define LEAKS_FOREACH(kind)                                              \
    for (const struct leak_kind *(kind) = leak_kind_after(NULL); (kind); \
         (kind) = leak_kind_after(kind))

#define AUTO_LEAK SCOPED(leak_free)

struct leak leak_find(const struct leak_kind *kind, const struct box_info *info);
void leak_free(struct leak *leak);

void leak_note(struct leak *leak, const char *subject);
void leak_note_path(struct leak *leak, const struct box_info *info, const char *path);
void leak_note_rule(struct leak *leak, const struct rule *rule);

/*
 * {do, key, value}: "set" a key, or "add" to or "remove" from a list or a map. Takes `value`; with
 * none, "remove" is of the key itself.
 */
json_t *edit_new(const char *verb, const char *key, json_t *value);
void leak_edit(struct leak *leak, const char *verb, const char *key, json_t *value);

/* The same within an allow rule; or with no `key`, the rule itself is removed. */
void leak_edit_rule(struct leak *leak, const struct box_info *info, const struct rule *rule,
                    const char *verb, const char *key, json_t *value);

/* Has a person confirm `methods`, if there are any. */
void leak_note_writes(struct leak *leak, const struct rule *rule, const struct strv *methods);
char *leak_describe(const struct leak *leak); /* its text, and then the writes */
void leak_confirm(struct leak *leak, const struct box_info *info, const struct rule *rule,
                  const struct strv *methods);

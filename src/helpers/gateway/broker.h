/* The secrets of a run, and the one place in a request where each may take its placeholder's. */
#pragma once

#include "lib/http/message.h"
#include "lib/net/rules.h"

/* A policy's 64 secrets, and then the 4 tokens of each of its 8 logins. */
enum { BROKERED_MAX = 96 };
typedef unsigned __int128 secret_bits; /* a bit for each */

struct brokered {
    char *name, *placeholder;
    /* Where it goes: one of these, or for a token the header and perhaps the query. */
    char *header, *field, *cookie, *query;
    char *path; /* what comes before it there */
    struct strv pass_cookies;
    struct rules hosts;
    uint64_t max_requests; /* 0 for no limit */
    _Atomic uint64_t *requests;
    int64_t refresh_ns, read_ns; /* 0 for never; and when it was last read */
    int64_t asked_ns;            /* for a new value that has not come yet; or 0 */
    int64_t failed_ns;           /* when that last went wrong */
    char *fault;
    struct strv values; /* the last is the present one; the others are still scrubbed */
    /* Only of a login's token. */
    struct account *account;
    char *issued_as; /* its field */
    bool is_absent;
};

/* One request. */
struct outbound {
    const struct endpoint *target;
    const struct http *request;
    bool secure;
};

struct brokered *broker_add(const struct brokered *secret); /* takes what `secret` holds */
void broker_set(struct brokered *secret, const char *value);
bool broker_covers(const struct endpoint *target);

struct brokered *
broker_after(const struct brokered *secret); /* NULL for the first, and at the end */
bool broker_belongs(const struct brokered *secret, const struct endpoint *target);
bool broker_only_refreshes(const struct brokered *secret); /* then it goes only to its token URL */
secret_bits broker_bit(const struct brokered *secret);
const char *broker_value(const struct brokered *secret);

/* Has these scrubbed too, and the last few before them. */
void broker_cover(const struct strv *live);

#define BROKERED_FOREACH(item) for (struct brokered * (item) = NULL; ((item) = broker_after(item));)

struct finding {
    enum reason reason;
    const char *secret; /* the name of one that it is about, or NULL */
    const char *header; /* that is at fault, or NULL */
    bool flagged;       /* a placeholder was on its way to another host */
    secret_bits used;   /* those that the request would carry */
    bool has_session;   /* it would carry cookies that the gateway keeps */
    bool refreshes;     /* a login, and does nothing else */
};

/* What is to be said against the credentials in a request's head. These change nothing. */
struct finding broker_check(struct outbound to);

/* And against sending those that it uses. */
struct finding broker_check_use(struct finding finding, bool secure);

/* 1 if these secrets are fresh; -1 with an error; 0 until every task is woken with new values. */
int broker_refresh(secret_bits used);
void broker_renew(size_t number, const char *value, const char *fault); /* one or the other */

/* For a request that has passed the check and goes over verified TLS. */
void broker_put_field(struct buffer *out, struct field field, secret_bits used);
void broker_count(secret_bits used);

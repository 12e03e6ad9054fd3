/* The secrets of a run, and the one place in a request where each may replace its placeholder. */
#pragma once

#include "lib/http/message.h"
#include "lib/net/rules.h"

/* A policy's 64 secrets, and then the 4 tokens of each of its 8 logins. */
enum { BROKERED_MAX = 96 };
typedef unsigned __int128 secret_bits; /* a bit for each */

struct brokered_secret {
    char *name, *placeholder;
    /* Where it goes: one of these, or for a token the header and perhaps the query. */
    char *header, *field, *cookie, *query;
    char *path;      /* the part of the URL's path that comes before the secret */
    struct strv aws; /* or it is an AWS key, which signs for these services */
    struct strv pass_cookies;
    struct rules hosts;
    uint64_t max_requests; /* 0 for no limit */
    _Atomic uint64_t *requests;
    int64_t refresh_ns, read_ns; /* the interval, or 0 for never; when it was last read */
    time_t renews_at, expires;   /* for an AWS key that expires; else 0 */
    int64_t asked_ns;            /* when a new value was requested, until it arrives; or 0 */
    int64_t failed_ns;           /* when a refresh last failed */
    char *fault;
    char *printed;      /* by the command that failed, or NULL; the box is not told */
    struct strv values; /* the last is the present one; the others are still scrubbed */
    /* These are only for a login's token. */
    struct account *account;
    char *issued_as; /* its field in the token response */
    bool is_absent;

    bool is_overdue; /* its last refresh has failed, or got no answer */
};

/* A request, and where it is going. */
struct outbound {
    const struct endpoint *target;
    const struct http *request;
    bool secure;
};

/* Takes what `secret` holds. */
struct brokered_secret *broker_add(const struct brokered_secret *secret);
void broker_set(struct brokered_secret *secret, const char *value);
bool broker_has_secret_for(const struct endpoint *target);

/* Give it NULL to get the first secret. Returns NULL after the last. */
struct brokered_secret *broker_next(const struct brokered_secret *secret);

/* A refresh token goes only to its token URL. */
bool broker_is_refresh_token(const struct brokered_secret *secret);
bool broker_is_for(const struct brokered_secret *secret, const struct endpoint *target);
secret_bits broker_bit(const struct brokered_secret *secret);
const char *broker_value(const struct brokered_secret *secret);

/* Scrubs these session cookies from responses too, and the last few that they replaced. */
void broker_scrub_sessions(const struct strv *live);

#define BROKERED_FOREACH(item) \
    for (struct brokered_secret * (item) = NULL; ((item) = broker_next(item));)

struct finding {
    enum reason reason;
    const char *secret; /* the name of one that it is about, or NULL */
    const char *where;  /* the header or other part that is at fault, or NULL */
    bool flagged;       /* a placeholder was on its way to another host */
    secret_bits used;   /* the secrets that the request would carry */
    bool has_session;   /* it would carry cookies that the gateway keeps */
    bool refreshes;     /* it refreshes a login, and does nothing else */
};

bool broker_is_credential(const char *header_name);

/*
 * Whether a field is a second Authorization that holds a scrubbed secret. It is left out of the
 * request. Gitea tells git-lfs to send back the header that it got, and git-lfs adds its own.
 */
bool broker_is_echo(struct outbound to, struct field field);

/* Checks the credentials in a request's head. This and the next change nothing. */
struct finding broker_check(struct outbound to);

/* Checks that the secrets which the request uses may be sent now. */
struct finding broker_check_use(struct finding finding, bool secure);

/*
 * Returns 1 if these secrets are fresh, or -1 with an error. Otherwise it requests new values and
 * returns 0; every task is woken when they arrive.
 */
int broker_refresh(secret_bits used, const char **printed);
void broker_renew(size_t number, const char *value, const char *fault); /* one or the other */

/* For a request that has passed the check and goes over verified TLS. */
void broker_add_field(struct http *head, struct field field, secret_bits used);
void broker_count(secret_bits used);

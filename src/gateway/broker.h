/* The secrets of a run, and the one place in a request where each may take its placeholder's. */
#pragma once

#include "gateway/http.h"
#include "net/rules.h"

struct brokered {
    char *name, *placeholder;
    char *header, *field, *cookie; /* one of them; gateway/login.h is for the last two */
    struct strv pass_cookies;
    struct rules hosts;
    uint64_t max_requests;
    _Atomic uint64_t *requests;
    int64_t refresh_ns, read_ns; /* 0 for never; and when it was last read */
    int64_t asked_ns;            /* for a new value that has not come yet; or 0 */
    int64_t failed_ns;           /* when that last went wrong */
    char *fault;
    struct strv values; /* the last is the present one; the others are still scrubbed */
};

void broker_add(const struct brokered *secret, const char *value); /* takes what `secret` holds */
bool broker_covers(const struct endpoint *target);

/* A bit for each of this host's secrets that go into a field or a cookie. */
uint64_t broker_logins(const struct endpoint *target);

/* For the broker's other half. */
struct brokered *
broker_after(const struct brokered *secret); /* NULL for the first, and at the end */
bool broker_belongs(const struct brokered *secret, const struct endpoint *target);
uint64_t broker_bit(const struct brokered *secret);
const char *broker_value(const struct brokered *secret);
void broker_cover(
    const struct strv *live); /* has these scrubbed too, and the last few before them */

#define BROKERED_FOREACH(item) for (struct brokered * (item) = NULL; ((item) = broker_after(item));)

struct finding {
    enum reason reason;
    const char *secret; /* the name of one that it is about, or NULL */
    const char *header; /* that is at fault, or NULL */
    bool flagged;       /* a placeholder was on its way to another host */
    uint64_t used;      /* a bit for each secret that the request would carry */
    bool has_session;   /* it would carry cookies that the gateway keeps */
};

/* What is to be said against the credentials in a request's head. These change nothing. */
struct finding broker_check(const struct http *request, const struct endpoint *target);

/* And against sending those that it uses. */
struct finding broker_check_use(struct finding finding, bool secure);

/* 1 if these secrets are fresh; -1 with an error; 0 until every task is woken with new values. */
int broker_refresh(uint64_t used);
void broker_renew(size_t number, const char *value, const char *fault); /* one or the other */

/* For a request that has passed the check and goes over verified TLS. */
void broker_put_field(struct buffer *out, struct field field, uint64_t used);
void broker_count(uint64_t used);

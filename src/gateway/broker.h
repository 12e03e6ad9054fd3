/* The secrets of a run, and the one place in a request where each may take its placeholder's. */
#pragma once

#include "gateway/http.h"
#include "net/rules.h"

struct brokered {
    char *name, *header, *placeholder;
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

struct finding {
    enum reason reason;
    const char *secret; /* the name of one that it is about, or NULL */
    const char *header; /* that is at fault, or NULL */
    bool flagged;       /* a placeholder was on its way to another host */
    uint64_t used;      /* a bit for each secret that the request would carry */
};

/* What is to be said against the credentials in a request. It changes nothing. */
struct finding broker_check(const struct http *request, const struct endpoint *target, bool secure);

/* 1 if these secrets are fresh; -1 with an error; 0 until every task is woken with new values. */
int broker_refresh(uint64_t used);
void broker_renew(size_t number, const char *value, const char *fault); /* one or the other */

/* For a request that has passed the check and goes over verified TLS. */
void broker_put_field(struct buffer *out, struct field field, uint64_t used);
void broker_count(uint64_t used);

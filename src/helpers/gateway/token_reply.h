/*
 * One request whose reply may hold tokens. That reply is read whole, and nothing of it goes to the
 * box until the tokens are out. Runs that share a kept login take turns to refresh it, and one that
 * finds it refreshed already is answered from the store.
 */
#pragma once

#include "helpers/gateway/login.h"

enum { ISSUE_BYTES_MAX = 128 << 10 };

/* All zeroes until the request is about to go. */
struct issue {
    bool is_read;            /* false if it is no such request */
    struct account *account; /* NULL if the policy has no login for it */
    bool is_certain;         /* it is to a token URL, and not just a password to that host */
    bool is_users;           /* only the user's own secret can have brought its tokens */
    bool is_refresh, has_turn;
    int64_t asked_ms, known_ms, replaces_ms;
    struct buffer body; /* the server's, and then the box's */
    char *stray;        /* the field of a token that no login takes, which is covered */
    json_t *client_id;  /* the request's, or NULL */
    json_t *login;      /* what came, if it has tokens */
};

/* May be repeated. */
void issue_begin(struct issue *issue, struct outbound to, struct span body,
                 const struct finding *finding);
void issue_free(struct issue *issue);

/* For a refresh. Another's turn may end at any time, and nothing says when. */
enum turn { TURN_LATER, TURN_NOW, TURN_ANSWERED /* in `body`, of the type issue_type */ };
enum turn issue_take_turn(struct issue *issue);
const char *issue_type(const struct issue *issue);

/* Whether a reply with this head must be read here. If not, it goes on as any other. */
bool issue_reads(const struct issue *issue, const struct http *request,
                 const struct http *response);

/* Puts placeholders in `body`. Fails, with an error, if that may hold tokens which it cannot find.
 */
int issue_take_tokens(struct issue *issue, const struct http *response);

/* What to ask before these tokens become the login; NULL if nothing. */
json_t *issue_question(const struct issue *issue, struct outbound to);

/* Fails, with an error, if they could not be stored. They still serve this run. */
int issue_accept(struct issue *issue, const struct endpoint *target);

/*
 * A request whose response may hold tokens. That response is read whole, and none of it goes to the
 * box until the tokens are taken out. Runs that share a kept login refresh it under a lock, and a
 * run that finds it refreshed already is answered from the stored response.
 */
#pragma once

#include "helpers/gateway/secrets/login.h"

enum { TOKEN_RESPONSE_MAX = 128 << 10 };

/* All zeroes until the request is about to go. */
struct token_request {
    bool may_hold_tokens;    /* false if it is no such request */
    struct account *account; /* NULL if the policy has no login for it */
    bool is_token_url;       /* it is to a token URL, and not just a password to that host */
    bool is_users_own;       /* only the user's own secret can have brought its tokens */
    bool is_refresh, holds_lock;
    int64_t asked_ms, known_ms, replaces_ms;
    struct buffer body; /* the server's, and then the box's */
    char *unclaimed;    /* the field of a token that no login takes, and that is scrubbed */
    json_t *client_id;  /* the request's, or NULL */
    json_t *login;      /* the new login, if the response has tokens */
};

/* May be repeated. */
void token_request_begin(struct token_request *token_request, struct outbound to, struct span body,
                         const struct finding *finding);
void token_request_free(struct token_request *token_request);

/* For a refresh. Nothing signals that another run has released the lock, so the caller polls. */
enum refresh_step { REFRESH_WAIT, REFRESH_SEND, REFRESH_ANSWERED /* from the store, in `body` */ };
enum refresh_step token_request_try_refresh(struct token_request *token_request);
const char *token_request_type(const struct token_request *token_request);

/* Whether a response with this head must be read here. If not, it is relayed like any other. */
bool token_request_reads(const struct token_request *token_request, const struct http *request,
                         const struct http *response);

/* Puts placeholders in `body`. Fails if the body may hold tokens that this cannot find. */
int token_request_take_tokens(struct token_request *token_request, const struct http *response);

/* The approval request that must pass before these tokens become the login; or NULL. */
json_t *token_request_question(const struct token_request *token_request, struct outbound to);

/* Fails, with an error, if they could not be stored. They still serve this run. */
int token_request_accept(struct token_request *token_request, const struct endpoint *target);

/*
 * Logins. The gateway takes the tokens out of what a token URL answers, and gives the box
 * placeholders. Each token is then a secret of the broker's, with the login's hosts.
 */
#pragma once

#include "helpers/gateway/secrets/broker.h"
#include "lib/base/json.h"

struct account {
    char *name;
    struct strv token_urls;
    struct brokered_secret *tokens; /* one for each field */
    size_t token_count;
    json_t *login;    /* as a kept one's file has it; NULL while nobody is logged in */
    json_t *stored;   /* what the file last held */
    int64_t known_ms; /* the box knows of all tokens issued until this time */
    int fd;           /* of a kept one (state/login.h), or -1 */
    bool is_damaged;  /* that file */
    bool is_refreshing;
};

/* Adds a login of the gateway's config. All secrets must have been added first. */
int login_add(const json_t *settings);
void login_keep(size_t number, int fd);

/* Reads the kept logins of this host again, since other runs may have changed them. */
void login_reload(const struct endpoint *target);

/* The login whose token URL this is, as any server must read it; or NULL. */
struct account *login_at(struct outbound to);

/* The login whose tokens the response may hold, however the URL is spelled; or NULL. */
struct account *login_issued_by(struct outbound to);

/* The login whose revocation URL this is; or NULL. */
struct account *login_revoked_at(struct outbound to);

/* The login with a token URL on that host, for a password sent to another URL there; or NULL. */
struct account *login_hosted_by(const struct endpoint *target);

/* Like password_check and password_fill, for a request to a token URL or a revocation URL. */
void login_check(struct outbound to, struct span body, struct finding *finding);
bool login_fill(struct outbound to, secret_bits used, struct buffer *body);

/* Notes that the server has answered 401 to these secrets. */
void login_note_refusal(secret_bits used);

/* Replaces the login, or with `is_refresh` renews those of its tokens that came. Takes `login`. */
int login_store(struct account *account, json_t *login, bool is_refresh);

int64_t login_issued_ms(const struct account *account); /* 0 if nobody is logged in */

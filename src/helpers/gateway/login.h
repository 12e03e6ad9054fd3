/*
 * Logins. The gateway takes the tokens out of what a token URL answers, and gives the box
 * placeholders. Each token is then a secret of the broker's, with the login's hosts.
 */
#pragma once

#include "helpers/gateway/broker.h"
#include "lib/base/json.h"

struct account {
    char *name;
    struct strv token_urls;
    struct brokered *tokens; /* one for each field */
    size_t token_count;
    json_t *login;    /* as a kept one's file has it; NULL while nobody is logged in */
    json_t *stored;   /* what the file last held */
    int64_t known_ms; /* the box has had, or begun with, all that was issued until then */
    int fd;           /* of a kept one (state/login.h), or -1 */
    bool is_damaged;  /* that file */
    bool is_refreshing;
};

int login_add(
    const json_t *settings); /* as supervisor/secrets/logins.c writes them, after all secrets */
void login_keep(size_t number, int fd);

/* Takes in what other runs have made of the kept logins of this host. */
void login_reload(const struct endpoint *target);

/* The login whose token URL this is, as any server must read it; or NULL. */
struct account *login_at(struct outbound to);

/* The login whose tokens the reply may hold, however the URL is spelled; or NULL. */
struct account *login_issued_by(struct outbound to);

/* The login whose host takes a token back there, for a logout; or NULL. */
struct account *login_revoked_at(struct outbound to);

/* The one on that host, for the reply to a password at another URL; or NULL. */
struct account *login_hosted_by(const struct endpoint *target);

/* These two are for a request at a token URL or for a logout, as password_check and password_fill.
 */
void login_check(struct outbound to, struct span body, struct finding *finding);
bool login_fill(struct outbound to, secret_bits used, struct buffer *body);

/* The host has answered 401 to these. */
void login_note_refusal(secret_bits used);

/* Replaces the login, or with `is_refresh` renews those of its tokens that came. Takes `login`. */
int login_store(struct account *account, json_t *login, bool is_refresh);

int64_t login_issued_ms(const struct account *account); /* 0 if nobody is logged in */

/*
 * A login's template for one JSON file in the home: the members that its client stores there, with
 * variables such as "{{access_token}}" for those that come from the login. These functions are
 * pure.
 */
#pragma once

#include "lib/base/json.h"
#include "policy/logins.h"

int login_template_check(const struct login *login, json_t *template);

/* Fills in the variables from `kept` (state/login.h), and sets the other members if missing. */
void login_template_fill(const struct login *login, json_t *template, const json_t *kept,
                         json_t *document);

/* Removes the template's members, and any inner object that has a token. */
void login_template_clear(const struct login *login, json_t *template, json_t *document);

/*
 * The reverse of filling. Adds to `found` what the document has in place of each variable: `tokens`
 * by field, members of the `reply`, its times, and `client_id`. What it has in place of a null goes
 * to `others`.
 */
void login_template_read(const struct login *login, json_t *template, const json_t *document,
                         json_t *found);

/* Whether it is for the client that this login was issued to. */
bool login_template_applies(const json_t *template, const json_t *kept);

bool login_template_has_token(const struct login *login, json_t *template);

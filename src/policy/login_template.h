/*
 * A login's template for one JSON file in the home: the members that its client keeps there, with
 * marks such as "{{access_token}}" for those that come from the login. All of this is pure.
 */
#pragma once

#include "lib/base/json.h"
#include "policy/logins.h"

int login_template_check(const struct login *login, json_t *template);

/* Makes the marked members agree with `kept` (state/login.h), and sets the others if missing. */
void login_template_fill(const struct login *login, json_t *template, const json_t *kept,
                         json_t *document);

/* Removes the template's members, and any inner object that has a token. */
void login_template_clear(const struct login *login, json_t *template, json_t *document);

/*
 * The way back. Adds to `found` what the document has in the marked places: `tokens` by field,
 * members of the `reply`, its times, and `client_id`; and to `others`, what stands for a null.
 */
void login_template_read(const struct login *login, json_t *template, const json_t *document,
                         json_t *found);

/* Whether it is for the client that this login was issued to. */
bool login_template_applies(const json_t *template, const json_t *kept);

bool login_template_has_token(const struct login *login, json_t *template);

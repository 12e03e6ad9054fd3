/*
 * A kept login: logins/NAME in the state folder, which is empty while nobody is logged in. The
 * gateways of all runs that share it hold it open, so it is changed in place and never replaced.
 *
 *   version     1
 *   token_url   the first of its policy's, when it was made
 *   client_id   of the request that made it, if that is known
 *   tokens      the real ones, by field
 *   issued_ms   when the last of those came, since 1970
 *   reply       what the host sent then, with placeholders for the tokens
 *   is_form     that was URL-encoded, and not JSON
 */
#pragma once

#include "lib/base/json.h"
#include "state/state.h"

enum { LOGIN_FORMAT = 1, LOGIN_BYTES_MAX = 256 << 10 };

/* Makes it if it is missing. Each descriptor has locks of its own. */
int login_file_open(const struct state *state, const char *name);

/* Adds the names of the files, empty ones too. */
int login_file_list(const struct state *state, struct strv *names);

/* Leaves *login NULL if the file is empty. */
int login_file_read(int fd, json_t **login);
int login_file_write(int fd, const json_t *login);
int login_file_clear(int fd);

/* Writes only to an empty file. Returns 1 if it then has those tokens, and 0 if it has others. */
int login_file_write_first(int fd, const json_t *login);

/* Only one gateway at a time refreshes a login. Taking the lock does not wait. */
bool login_file_try_lock_refresh(int fd);
void login_file_unlock_refresh(int fd);

/* When its access token ends, by the reply's `expires_in`; or 0 if that is unknown. */
int64_t login_end_ms(const json_t *login);
int64_t login_now_ms(void);

/* As in 2030-01-31T12:00:00Z, and back. They give NULL and 0 for what is no time. */
json_t *login_time(int64_t milliseconds);
int64_t login_parse_time(const char *text);

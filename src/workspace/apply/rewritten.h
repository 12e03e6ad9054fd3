/*
 * The new ids of commits that an apply signed or rebased. They are kept in the workspace store, so
 * that later work on top of the box's commits can be placed on top of the user's versions of them.
 */
#pragma once

#include "lib/base/json.h"
#include "workspace/git/program.h"

#define REWRITTEN_FILE "commits.json"

enum rewriting { BY_SIGNING, BY_REBASING };

int rewritten_read(int store, json_t **rewritten);
int rewritten_write(int store, const json_t *rewritten);
void rewritten_add(json_t *rewritten, enum rewriting how, const char *from, const char *to);

/* In all of these, `rewritten` and the ids may be NULL. */
const char *rewritten_as(const json_t *rewritten, enum rewriting how, const char *id); /* or NULL */
const char *rewritten_unsigned(const json_t *rewritten, const char *id);               /* or `id` */

/* Whether `commit`, or what it became, is in the history of `tip`. */
bool rewritten_is_in(const json_t *rewritten, const struct git *git, const char *commit,
                     const char *tip);

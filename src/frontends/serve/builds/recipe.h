/*
 * Carrying out a client's steps on the image builder, in a process of its own. A recipe has:
 *
 *   parent               what it starts from: a built template (catalog.h), or only `template`
 *   fromImage            an image in place of the parent's
 *   steps, force         as the client sent them
 *   startCmd, readyCmd   the same
 *   uploads              for each `filesHash`, the offset and the length of a tar in the spool
 */
#pragma once

#include "frontends/serve/config.h"
#include "lib/base/json.h"

/*
 * The build's log goes to stderr, and then one line of JSON: the new template, or an `error` and
 * its `step`. No other line begins with a brace. It keeps the image in the store until it is
 * killed.
 */
_Noreturn void recipe_follow(const struct tenant *tenant, json_t *recipe, int spool);

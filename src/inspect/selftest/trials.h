/*
 * For `motte doctor`: a quick real use of each optional boundary, frontend and program. Each trial
 * runs motte's own commands as a user would, on a throwaway workspace and state folder. It connects
 * to nothing but what it has started itself.
 */
#pragma once

#include "lib/base/json.h"
#include "state/state.h"

/* Of the trial at `index`, or NULL past the last. */
const char *trial_name(size_t index);

/*
 * Runs the `wanted` trials side by side, beneath the folder `top`, which holds work/ and state/. It
 * adds {"id", "works", "detail"} to `results` for each. `users` is the real state folder. Call
 * children_begin first.
 */
int trials_run(const struct state *users, const char *top, const struct strv *wanted,
               json_t *results);

/* The environment of a command under sudo. It follows sudo's habits, and guards nothing. */
#pragma once

#include "guest/sudo/account.h"
#include "guest/sudo/options.h"

void sudo_environment(const struct sudo_options *options, const struct unix_account *caller,
                      const struct unix_account *target, struct strv *env);

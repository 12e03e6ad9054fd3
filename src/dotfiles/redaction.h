/* Taking credentials out of free text, such as an instruction, a script or a command line. Pure. */
#pragma once

#include "workspace/secrets/mask.h"

#define LEFT_OUT "motte-left-out"

enum suspicion {
    SUSPECT_NOTHING,  /* only the brokered values go */
    SUSPECT_TOKENS,   /* for prose and code, whose examples of keys must stay */
    SUSPECT_ANYTHING, /* for a setting, where whatever may be a credential goes */
};

/* A new string. A brokered value becomes its placeholder, and any other credential `replacement`.
 */
char *redaction_replace(const char *text, enum suspicion suspicion,
                        const struct known_secrets *brokered, const char *replacement);

static inline char *redaction_apply(const char *text, enum suspicion suspicion,
                                    const struct known_secrets *brokered)
{
    return redaction_replace(text, suspicion, brokered, LEFT_OUT);
}

/* Whether `value` is only a placeholder or the name of a variable, perhaps after "Bearer". */
bool redaction_is_indirect(const char *value);

/* What the parts of motte-probe share. */
#pragma once

#include <stdbool.h>

enum { REMARK_MAX = 4096 };

/* Each returns whether it succeeded. */
struct step {
    const char *verb;
    bool (*take)(const char *argument);
    bool (*take_rest)(char **words); /* in place of `take` */
};

/* Those for which WASI has no calls. The last has no verb. */
extern const struct step linux_steps[];

/* The text that goes with an answer. If a step fails and leaves none, it is errno's. */
extern char remark[REMARK_MAX];

/* Reads to the end, as one line, and closes `fd`. */
bool read_remark(int fd);

/* The command lines of sudo, su and runuser, as far as motte's own take them. */
#pragma once

#include "lib/base/strv.h"

struct sudo_options {
    enum { SUDO_RUN, SUDO_VALIDATE, SUDO_LIST, SUDO_VERSION, SUDO_HELP } action;
    const char *user, *group, *directory, *shell; /* each may be NULL */
    bool keeps_environment, sets_home, is_login;
    bool omits_caller;    /* SUDO_USER and its relatives are not set */
    bool uses_shell;      /* then `words` are the shell's arguments */
    bool is_su;           /* which keeps the environment, but for what names the user */
    struct strv kept;     /* names of variables */
    struct strv settings; /* NAME=VALUE */
    struct strv words;
};

#define AUTO_SUDO_OPTIONS SCOPED(sudo_options_free)

/* Whether motte has a program of that name. */
bool sudo_is_name(const char *name);

/* `name` is one of those. The options point into `argv`, whose order may change. */
int sudo_options_parse(const char *name, int argc, char **argv, struct sudo_options *options);
void sudo_options_free(struct sudo_options *options);

/*
 * The sudo server runs commands as any user for the processes of its box. It asks for no password:
 * the policy has already given root to all of them.
 */
#pragma once

#include "lib/os/filter.h"

#include <stdbool.h>

struct sudo_server {
    /*
     * Whether this process is the real root of a kernel that the box has to itself. A command for
     * root then keeps that. Any other command gets a user namespace and no capability.
     */
    bool is_real_root;
    enum filter confinement;      /* is loaded once that namespace has been made */
    enum filter real_confinement; /* is loaded for real root instead */
    /* Root may ignore the modes of files. Only for a box that has none of the user's files. */
    bool overrides_modes;
    int (*prepare)(void *context); /* may be NULL; runs in the server before it serves */
    void *context;
};

/* Call it before any of the box's programs has started, while a user namespace can be made. */
int sudo_server_start(const struct sudo_server *server);

/*
 * Between `sudo` and the sudo server. The client sends one message (lib/os/channel.h) whose `value`
 * and `extra` are the user and the group. Its descriptors are the client's three standard streams
 * and a socket, on which the client then runs a mux.
 */
#pragma once

#include <sys/socket.h>
#include <sys/un.h>

/* An abstract name belongs to one network namespace, and so to one box. */
static const struct sockaddr_un sudo_address = {AF_UNIX, "\0motte-sudo"};
/* For user and group 0, where it is there. */
static const struct sockaddr_un sudo_root_address = {AF_UNIX, "\0motte-sudo-root"};

enum { SUDO_TRANSPORT = 3, SUDO_FDS };

#define SUDO_SYSTEM_PATH "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

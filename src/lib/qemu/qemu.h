/*
 * QEMU as a child process, and the connections to it. The microvm's snapshot, the microvm's
 * launcher and the vm's driver all start it from here. monitor.h reads what its monitor sends.
 */
#pragma once

#include "lib/base/scope.h"
#include "lib/os/spawn.h"

/* The descriptors that QEMU finds open. Only a microvm has the last two, its virtio ports. */
enum { QEMU_MONITOR = 3, QEMU_FILE, QEMU_AGENT, QEMU_MUX };

struct qemu {
    pid_t pid;
    int monitor, agent, mux; /* a read of the monitor times out after a minute */
    int log;                 /* its stdout and stderr: a pipe that blocks neither side */
};

#define QEMU_CLOSED ((struct qemu){0, -1, -1, -1, -1})
#define AUTO_QEMU SCOPED(qemu_close)

struct qemu_files {
    int input; /* its stdin, or SPAWN_NULL */
    int file;  /* becomes QEMU_FILE */
    bool has_ports;
};

/* `child` needs no `fds`. Close `qemu` even if this fails. */
int qemu_start(struct qemu *qemu, struct spawn child, struct qemu_files files);

/* Closes the connections, and leaves the process alone. */
void qemu_close(struct qemu *qemu);

/* Sends QMP commands to the monitor, with the descriptor `fd` unless it is -1. Sets only errno. */
int qemu_send(const struct qemu *qemu, const char *commands, int fd);

/* Appends what QEMU has printed to the pending error. Returns -1. */
int qemu_explain(const struct qemu *qemu);

/*
 * motte-microvm, the launcher, is the container's command. It starts QEMU from the snapshot, tells
 * the guest what its root is made of, and then is the mux's client.
 *
 *   launch [KEY=VALUE]... -- COMMAND...
 */
#pragma once

#include "guest/microvm/layout.h"
#include "lib/base/buffer.h"
#include "lib/qemu/machine.h"

struct launcher_settings {
    struct machine machine;
    uint64_t memory_bytes, disk_bytes, file_bytes, processes; /* 0 for no limit */
    uint64_t may_nest, has_root, is_contained;
    uint64_t is_lasting; /* a later run may go on from its files */
    bool has_disk;       /* of an earlier run */
    int memory; /* the saved memory of that run's guest, which restore_start closes; or -1 */
    bool writable_root;
    struct strv scratch, live; /* all the places of the container that can change */
    struct strv on_disk;       /* those of `scratch` that are not in memory */
    struct strv awaited; /* files that are filled when first opened, which 9p would not wait for */
    struct strv renewed; /* as in STEP_RENEW */
    struct strv host_ports, published;
};

struct root_plan {
    struct buffer steps;
    struct strv shared; /* the paths that the guest gets from the container */
};

int root_plan_make(struct root_plan *plan, const struct launcher_settings *settings);
void root_plan_add(struct root_plan *plan, enum root_step step, const char *subject,
                   const char *detail);

/* QEMU dials a published port of the guest through this one, which only root could listen on. */
static inline size_t published_through(size_t index)
{
    return index + 1;
}

/* The ports of a running guest. */
struct late_ports {
    const struct qemu *qemu;
    struct strv *published;
};

/* For a struct port_forwarder, with those as its context. */
void ports_forward(void *context, unsigned port);

/*
 * Two processes use the monitor: one to publish a port, and one from a freeze of the guest until
 * its thaw. Each holds this lock meanwhile.
 */
int monitor_lock(const struct qemu *qemu);
void monitor_unlock(const struct qemu *qemu);

/* Sends a command whose id is MONITOR_ID, with `fd` unless that is -1, and reads its reply. */
#define MONITOR_ID "\"launcher\""
enum { MONITOR_REPLY_MAX = 4096 };
int monitor_ask(const struct qemu *qemu, const char *command, int fd,
                char reply[MONITOR_REPLY_MAX]);

/* Whatever the first returns, the guest stands still until the second. */
int memory_save(const struct qemu *qemu, const struct machine *machine, int file);
int memory_continue(const struct qemu *qemu);

/* Takes a file of saved state, and returns the rest of it as a pipe for QEMU. Sets only errno. */
int memory_open_stream(int file);
int memory_await_loaded(const struct qemu *qemu); /* and lets the guest go on */

/* Starts QEMU, which may open no file of the box's but those `shared`. */
int restore_start(const struct launcher_settings *settings, const struct strv *shared,
                  struct qemu *qemu);

/* Starts a process that passes the guest agent's reports on to the supervisor, and the
 * supervisor's enum machine_message on to the guest agent. */
int reports_start(const struct qemu *qemu, const struct machine *machine, int supervisor);

/* Reads one report, with its path and then its arguments. False if it is cut short or too long. */
bool reports_receive(int agent, struct agent_report *report, struct strv *strings);

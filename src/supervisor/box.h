/*
 * One box while it runs, whether the agent's or a tool's: its processes, its terminal and streams,
 * and all that it sends. Call these in the order in which they stand here.
 */
#pragma once

#include "box/limits/watchdog.h"
#include "supervisor/network/data.h"
#include "supervisor/network/gateway.h"

/* The command has the first. That of an exec server lasts as long as any process that it started.
 */
enum { SECCOMP_LISTENERS_MAX = 16 };

struct box {
    struct box_plan *plan;
    struct box_host host;
    struct events events;
    struct terminal terminal;
    struct streams streams;
    struct watchdog watchdog;
    struct container container;
    struct gateway gateway;
    struct data_broker data;
    struct {
        int signals; /* this process's own */
        int ask;     /* where motte-ask and a boundary's launcher send */
        int tools;   /* where shims connect */
        int machine; /* the channel of GUEST_MACHINE */
    } fds;
    int syscalls[SECCOMP_LISTENERS_MAX]; /* the seccomp listeners, or -1 */
    pid_t ssh_agent;
    bool stop_was_asked;
    bool is_frozen; /* by supervisor/pause.h, so nothing of it is to be polled */
};

/* Starts nothing, and leaves it ready for box_close. It must stay where it is. */
void box_open(struct box *box, struct box_plan *plan, struct box_host host);

/* The first starts building the box, on this process's standard streams. The second waits. */
int box_build(struct box *box);
int box_await(struct box *box);
int box_start_command(struct box *box);

/* For each turn of the loop, until events.has_exited. After an error the box must be stopped. */
void box_watch(struct box *box, struct poller *poller);

/* Has the box start an exec server beside its command. */
int box_start_exec_server(struct box *box, int transport);

/* Passes a signal on to the command, if it is one that is passed on. */
void box_signal(struct box *box, int number);

/* Records the attempts and the limits that the gateway and the watchdog have yet to report. */
int box_catch_up(struct box *box);

/* Kills what is left of it, if anything, and gives the terminal back. */
void box_stop(struct box *box);

/* If the command did start: these record the rest of what it tried, and of what it used. */
int box_finish_network(struct box *box);
int box_finish(struct box *box);

void box_close(struct box *box);

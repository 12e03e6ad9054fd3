/*
 * A command in a box. It outlives the request that started it: any number of streams follow its
 * output, and the slowest sets its pace. With none, the output goes only to the record.
 *
 * It is a lasting call (lib/proto/exec_server.h), so a later server can reconnect to it. That one
 * holds its output, and then its end, for the first client that follows it.
 */
#pragma once

#include "frontends/serve/sandbox_call.h"

struct process {
    struct task task;
    struct sandbox_call box;
    int pid;         /* 0 until it has started */
    json_t *listing; /* its config and tag, as List shows them */
    struct buffer input;
    bool input_ends;   /* once that is written */
    int64_t paused_ms; /* what was left of its timeout when the sandbox was paused, or 0 */
    bool is_asking;    /* for a call to reconnect to, and has no answer yet */
    bool is_unclaimed; /* no client has followed it since then */
    bool has_timed_out;
    struct buffer held; /* while it is unclaimed: its latest messages, each NUL-ended */
    /* How it ended: one of these is set. */
    json_t *end;
    char *error;
    enum status fault;
    LIST_ENTRY(process) in_sandbox;
};

/*
 * From the peer's message, which has been checked. It is killed after `timeout_ms`, unless that is
 * 0.
 */
int process_start(struct peer *peer, struct winsize size, int64_t timeout_ms);

/* The peer's answer becomes a stream of its events. */
void process_follow(struct process *process, struct peer *peer);

bool process_is_running(const struct process *process);
bool process_can_be_followed(const struct process *process);

/* For the sandbox's task. Returns true once it has all the commands of an earlier server. */
bool processes_reconnect(struct sandbox *sandbox);

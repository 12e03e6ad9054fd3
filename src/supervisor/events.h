/* What happens in one box, on its way to the record, and the outcome that it adds up to. */
#pragma once

#include "box/limits/limit_set.h"
#include "lib/os/seccomp_listener.h"
#include "record/denials.h"
#include "record/writer.h"
#include "supervisor/recent_programs.h"

#include <sys/resource.h>

struct outcome {
    bool started; /* false: nothing ran, and no run is left */
    int status;
    int signal;           /* that ended the command, or 0 */
    const char *limit;    /* the name of the one that was hit, or NULL */
    bool interrupt_typed; /* as in struct terminal */
    json_t *changes;      /* the fields of the `file` events */
    json_t *denials;      /* as denials_list has them */
    char failure[512];    /* as denials_first_failure has it, or "" */
};

/* The fields with which the record ends a run or a call. `error` may be NULL. */
json_t *outcome_describe(const struct outcome *outcome, const char *error);

struct events {
    struct record *record;
    const struct limit_set *limits;
    struct outcome outcome;
    bool has_exited;
    int exec_errno; /* of the command itself, or 0 */
    bool wanted_udp;
    const char
        *sandbox_maker; /* the name of a program that ran and needs user namespaces, or NULL */
    struct denials denials;
    struct {
        bool of[LIMIT_COUNT];
        bool upload;
        uint64_t disk_reserve; /* in bytes, if the box drove the state folder's disk under it */
        uint64_t shared_limit; /* in bytes, if the box had to make way under that limit */
    } hit;
    struct {
        uint64_t count, bytes, omitted;
        json_t *seen; /* as programs_seen.h describes */
        json_t *pids; /* of the processes that have started a program, by their ids on the host */
        struct recent_programs recent;
        const char *root_advice; /* until it has been given; or NULL */
    } execs;
    uint64_t body_bytes;
    struct {
        int64_t started_ns, ended_ns;
        struct rusage usage;
        uint64_t memory_peak;
    } used;
};

/* All of these fail only if the record does. */

/* Past the limits on their number and size, it only counts them. */
int events_exec(struct events *events, const struct syscall *call, enum event_source source);

/* `is_fatal` says that the box was ended for it. Each limit is recorded once. */
int events_limit(struct events *events, enum limit limit, bool is_fatal, enum event_source source);
int events_killed(struct events *events, pid_t pid, const char *name); /* by the watchdog */
int events_disk_reserve(struct events *events, uint64_t reserve, bool is_fatal);
int events_shared_limit(struct events *events, uint64_t bytes, bool is_fatal);
int events_upload_limit(struct events *events, uint64_t upload_mb);

/* Keeps what an event says of a denial or a failure for the summary, and gives notice of a failure.
 */
void events_note_attempt(struct events *events, const char *type, const json_t *fields);

/* The members of an attempt in which a box's own words can turn up. */
#define ATTEMPT_TEXTS "host", "method", "path", "operation", "detail", "error"

/* A network event. Takes `fields`. */
int events_network(struct events *events, enum event_source source, const char *type,
                   json_t *fields);

/* The command has ended with this wait status, and left so many processes behind. */
int events_exit(struct events *events, int status, int left_behind);

/* Once the box is empty. */
int events_finish(struct events *events);

/* The `resources` of run.end. */
json_t *events_describe_resources(const struct events *events);

/* {value, by, soft}, as limit_setting_describe gives for the other limits. */
json_t *upload_limit_describe(uint64_t upload_mb);

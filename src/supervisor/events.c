#include "supervisor/events.h"

#include "lib/base/alloc.h"
#include "lib/base/clock.h"
#include "lib/base/error.h"
#include "lib/base/path.h"
#include "lib/base/text.h"
#include "lib/os/process_tree.h"
#include "supervisor/network/body_redaction.h"
#include "supervisor/notices.h"
#include "supervisor/programs_seen.h"
#include "supervisor/root_advice.h"

#include <string.h>
#include <sys/wait.h>

enum { EXECS_MAX = 100000, EXEC_BYTES_MAX = 256 << 20, BODY_BYTES_MAX = 256 << 20 };

json_t *outcome_describe(const struct outcome *outcome, const char *error)
{
    return json_pack("{si so* ss* so*}", "status", outcome->status, "signal",
                     outcome->signal ? json_integer(outcome->signal) : NULL, "limit",
                     outcome->limit, "error", error ? json_bytes(error) : NULL);
}

static const char *find_sandbox_maker(const struct syscall *call)
{
    static const char *const names[] = {
        "bwrap",   "unshare", "chromium", "chromium-browser", "chrome", "chrome-headless-shell",
        "electron"};

    for (size_t i = 0; call->path && i < COUNT(names); i++)
        if (text_is(path_name(call->path), names[i]) && !strv_has(&call->argv, "--no-sandbox"))
            return names[i];
    return NULL;
}

/*
 * The id in the box of the nearest ancestor that has started a program, or 0. Those between are
 * subshells and the like. This process is such an ancestor from now on.
 */
static pid_t note_parent(struct events *events, const struct syscall *call)
{
    enum { GENERATIONS = 3 };
    json_t *known = events->execs.pids;
    pid_t host = known ? call->host_parent : 0, parent = 0;

    for (int i = 0; host > 1 && !parent && i < GENERATIONS; i++) {
        AUTO_FREE char *key = xformat("%d", i ? host = process_ids_of(host).parent : host);

        parent = (pid_t)json_integer_value(json_object_get(known, key));
    }

    AUTO_FREE char *own = xformat("%d", call->thread);
    events->execs.pids = known ?: json_object();
    json_object_set_new(events->execs.pids, own, json_integer(call->pid));
    return parent;
}

int events_exec(struct events *events, const struct syscall *call, enum event_source source)
{
    events->sandbox_maker = events->sandbox_maker ?: find_sandbox_maker(call);
    if (++events->execs.count > EXECS_MAX || events->execs.bytes > EXEC_BYTES_MAX) {
        events->execs.omitted++;
        return 0;
    }
    STRV_FOREACH (word, &call->argv)
        events->execs.bytes += strlen(word);
    if (call->path && call->argv.count)
        programs_seen_add(&events->execs.seen, call->path, call->argv.items);
    if (events->execs.root_advice && call->path && call->argv.count &&
        root_is_needed_by(call->path, call->argv.items))
        notice("%s", (const char *)take(&events->execs.root_advice));

    json_auto_t *path = record_argv(events->record, (char *[]){call->path, NULL});
    pid_t parent = note_parent(events, call);
    return record_add(events->record, source, "exec",
                      json_pack("{si so* sO* so so* so*}", "pid", call->pid, "parent",
                                parent ? json_integer(parent) : NULL, "path",
                                json_array_get(path, 0), "argv",
                                record_argv(events->record, call->argv.items), "truncated",
                                call->truncated ? json_true() : NULL, "unreadable",
                                call->unreadable ? json_true() : NULL));
}

/* Limits */

static void blame_limit(struct events *events, const char *name, bool is_fatal)
{
    if (is_fatal || !events->outcome.limit)
        events->outcome.limit = name;
}

/* Takes both objects. */
static int record_limit(struct events *events, enum event_source source, json_t *fields,
                        json_t *setting)
{
    json_object_update_new(fields, setting);
    return record_add(events->record, source, "limit", fields);
}

int events_limit(struct events *events, enum limit limit, bool is_fatal, enum event_source source)
{
    blame_limit(events, limit_name(limit), is_fatal);
    if (events->hit.of[limit])
        return 0;
    events->hit.of[limit] = true;
    if (!is_fatal && !events->has_exited)
        notice_early("the box has hit its limit (%s: %.10g)", limit_key(limit),
                     events->limits->of[limit].value);
    return record_limit(events, source, json_pack("{ss}", "limit", limit_name(limit)),
                        limit_setting_describe(&events->limits->of[limit]));
}

int events_killed(struct events *events, pid_t pid, const char *name)
{
    const struct limit_setting *setting = &events->limits->of[LIMIT_MEMORY];
    json_t *fields = json_pack("{ss si so}", "limit", limit_name(LIMIT_MEMORY), "pid", pid,
                               "killed", json_bytes(name));

    blame_limit(events, limit_name(LIMIT_MEMORY), false);
    events->hit.of[LIMIT_MEMORY] = true;
    record_redact_member(events->record, fields, "killed");
    notice_early("the box has hit its limit (%s: %.10g), so its largest process was killed",
                 limit_key(LIMIT_MEMORY), setting->value);
    return record_limit(events, SOURCE_SUPERVISOR, fields, limit_setting_describe(setting));
}

int events_disk_reserve(struct events *events, uint64_t reserve, bool is_fatal)
{
    blame_limit(events, limit_name(LIMIT_DISK), is_fatal);
    events->hit.disk_reserve = reserve;
    return record_limit(
        events, SOURCE_SUPERVISOR,
        json_pack("{ss sb}", "limit", limit_name(LIMIT_DISK), "floor", true),
        limit_setting_describe(&(struct limit_setting){(double)reserve / MIB, BY_WATCHDOG}));
}

int events_shared_limit(struct events *events, uint64_t bytes, bool is_fatal)
{
    blame_limit(events, limit_name(LIMIT_MEMORY), is_fatal);
    events->hit.shared_limit = bytes;
    return record_limit(
        events, SOURCE_SUPERVISOR,
        json_pack("{ss sb}", "limit", limit_name(LIMIT_MEMORY), "shared", true),
        limit_setting_describe(&(struct limit_setting){(double)bytes / MIB, BY_WATCHDOG}));
}

json_t *upload_limit_describe(uint64_t upload_mb)
{
    return json_pack("{sI ss sb}", "value", (json_int_t)upload_mb, "by", "gateway", "soft", false);
}

int events_upload_limit(struct events *events, uint64_t upload_mb)
{
    if (events->hit.upload)
        return 0;
    events->hit.upload = true;
    blame_limit(events, "upload", false);
    notice_early("the box has hit its limit (upload_mb: %ju)", (uintmax_t)upload_mb);
    return record_limit(events, SOURCE_SUPERVISOR, json_pack("{ss}", "limit", "upload"),
                        upload_limit_describe(upload_mb));
}

void events_note_attempt(struct events *events, const char *type, const json_t *fields)
{
    AUTO_FREE char *text = denials_notice(fields);

    denials_add(&events->denials, type, fields);
    if (text)
        notice_early("%s", text);
}

/* On a boundary's own kernel, it is not known which programs have ended. */
static void name_client(const struct events *events, json_t *fields)
{
    const struct recent_program *program = recent_programs_at(
        &events->execs.recent, json_integer_value(json_object_get(fields, "client_seen_ns")));

    json_object_del(fields, "client_seen_ns");
    if (!program)
        return;

    const char *member = program->pid ? "program" : "last_program";
    json_object_set_new(fields, member, json_bytes(program->name));
    record_redact_member(events->record, fields, member);
}

static void unpack_body(struct events *events, json_t *fields)
{
    const char *text = json_word(fields, "body");
    json_auto_t *body = json_loads(text, 0, NULL);

    if ((events->body_bytes += strlen(text)) > BODY_BYTES_MAX) {
        json_int_t count = json_integer_value(json_object_get(body, "left_out")) +
                           (json_int_t)json_array_size(json_object_get(body, "fields"));

        if (json_object_del(body, "fields") == 0) {
            json_object_del(body, "hash"); /* of a text that was not searched for secrets */
            json_object_set_new(body, "left_out", json_integer(count));
        }
        if (events->body_bytes > 2ULL * BODY_BYTES_MAX)
            json_object_del(body, "files");
    }
    json_object_del(fields, "body");
    json_object_update_new(fields, body_redact(events->record, body));
    if (json_object_get(body, "fields"))
        record_withhold_values(events->record, WITHHELD_AFTER_TYPING, false);
}

int events_network(struct events *events, enum event_source source, const char *type,
                   json_t *fields)
{
    static const char *const texts[] = {ATTEMPT_TEXTS};

    for (size_t i = 0; i < COUNT(texts); i++)
        record_redact_member(events->record, fields, texts[i]);
    if (json_object_get(fields, "body"))
        unpack_body(events, fields);
    name_client(events, fields);
    events_note_attempt(events, type, fields);
    return record_add(events->record, source, type, fields);
}

/* The end */

int events_exit(struct events *events, int status, int left_behind)
{
    struct outcome *outcome = &events->outcome;
    const struct limit_setting *processes = &events->limits->of[LIMIT_PROCESSES];

    events->has_exited = true;
    outcome->signal = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
    outcome->status = outcome->signal ? EXIT_SIGNAL_BASE + outcome->signal : WEXITSTATUS(status);
    if (outcome->signal == SIGXFSZ && events->limits->of[LIMIT_DISK].is_explicit)
        return events_limit(events, LIMIT_DISK, true, SOURCE_SUPERVISOR);
    /* A command that gives up at a refused fork is often gone before the watchdog's next check. */
    if (status && processes->by == BY_RLIMIT &&
        left_behind + 1 >= processes->value + processes->spare && !events->exec_errno &&
        processes->value > 1)
        return events_limit(events, LIMIT_PROCESSES, false, SOURCE_SUPERVISOR);
    return 0;
}

int events_finish(struct events *events)
{
    if (events->hit.of[LIMIT_WALL_CLOCK])
        events->outcome.status = EXIT_TIMEOUT;
    return events->execs.omitted
               ? record_add(events->record, SOURCE_SUPERVISOR, "exec",
                            json_pack("{sI}", "omitted", (json_int_t)events->execs.omitted))
               : 0;
}

static double seconds(struct timeval time)
{
    return (double)time.tv_sec + (double)time.tv_usec / 1e6;
}

json_t *events_describe_resources(const struct events *events)
{
    const struct rusage *usage = &events->used.usage;
    uint64_t peak = events->used.memory_peak, largest = (uint64_t)usage->ru_maxrss * 1024;

    if (events->limits->of[LIMIT_MEMORY].by == BY_WATCHDOG && largest > peak)
        peak = largest; /* the watchdog only takes samples */
    return json_pack("{sf sf sI}", "wall_s",
                     (double)(events->used.ended_ns - events->used.started_ns) / NS_PER_S, "cpu_s",
                     seconds(usage->ru_utime) + seconds(usage->ru_stime), "memory_peak_mb",
                     (json_int_t)((peak + MIB - 1) / MIB));
}

#include "frontends/serve/shared/jobs.h"

#include "frontends/serve/admission.h"
#include "frontends/serve/launcher.h"
#include "frontends/serve/metrics.h"
#include "frontends/serve/shared/sharing.h"
#include "frontends/serve/shared/upkeep.h"
#include "lib/base/alloc.h"
#include "lib/base/fs.h"
#include "lib/base/say.h"
#include "lib/base/text.h"

enum { AT_ONCE = 4, RETRY_MS = 10, READ_BYTES = 64 << 10, RESULT_MAX = 32 << 20 };

struct shared_job {
    struct task task;
    enum { JOB_QUEUED, JOB_RUNNING, JOB_ENDED } phase;
    enum shared_job_type type;
    char *subject;
    json_t *request, *result;
    int64_t began;
    int lifetime_fd;
    struct watch output;
    struct buffer printed;
    LIST_HEAD(, shared_wait) waits;
    TAILQ_ENTRY(shared_job) in_phase;
};

/* For each type, oldest first. */
static TAILQ_HEAD(shared_jobs, shared_job) lists[SHARED_JOB_TYPES][JOB_ENDED + 1];

static struct shared_jobs *list_of(enum shared_job_type type, int phase)
{
    struct shared_jobs *list = &lists[type][phase];

    if (!list->tqh_last)
        TAILQ_INIT(list);
    return list;
}

static void enter_phase(struct shared_job *job, int phase)
{
    TAILQ_REMOVE(list_of(job->type, job->phase), job, in_phase);
    TAILQ_INSERT_TAIL(list_of(job->type, phase), job, in_phase);
    job->phase = phase;
}

static struct shared_job *find_job(enum shared_job_type type, int phase, const char *subject)
{
    struct shared_job *job;

    TAILQ_FOREACH (job, list_of(type, phase), in_phase)
        if (subject && job->subject && text_is(job->subject, subject))
            return job;
    return NULL;
}

static size_t count_jobs(enum shared_job_type type, int phase)
{
    const struct shared_job *job;
    size_t count = 0;

    TAILQ_FOREACH (job, list_of(type, phase), in_phase)
        count++;
    return count;
}

size_t shared_count_queued(enum shared_job_type type)
{
    return count_jobs(type, JOB_QUEUED);
}

static void start_next(enum shared_job_type type)
{
    struct shared_job *job, *next;
    size_t running = count_jobs(type, JOB_RUNNING);

    for (job = TAILQ_FIRST(list_of(type, JOB_QUEUED)); job && running < AT_ONCE; job = next) {
        next = TAILQ_NEXT(job, in_phase);
        if (find_job(type, JOB_RUNNING, job->subject))
            continue;
        enter_phase(job, JOB_RUNNING);
        loop_wake(&job->task);
        running++;
    }
}

static void free_job(struct shared_job *job)
{
    TAILQ_REMOVE(list_of(job->type, job->phase), job, in_phase);
    loop_remove(&job->task);
    free(job->subject);
    json_decref(job->request);
    json_decref(job->result);
    free(job);
}

/* What went wrong may name the operator's files, so only the operator is told. */
static void finish(struct shared_job *job)
{
    struct shared_wait *wait;

    job->result =
        json_loadb(buffer_span(&job->printed).data, buffer_length(&job->printed), 0, NULL);
    buffer_free(&job->printed);
    loop_unwatch(&job->output);
    fd_close(&job->lifetime_fd);
    if (job->result && !json_object_get(job->result, "error")) {
        sharing_take_result(job->type, job->request, job->result, job->began);
    } else {
        metrics.shared_failures++;
        if (job->type == SHARED_CLAIM)
            upkeep_note_failed_claim();
        say_problem("the shared store%s%s: %s",
                    *json_word(job->request, "id") ? ", for sandbox " : "",
                    json_word(job->request, "id"),
                    job->result ? json_word(job->result, "error")
                                : "a job was killed, or its result is too large");
        json_decref(take(&job->result));
    }
    enter_phase(job, JOB_ENDED);
    LIST_FOREACH (wait, &job->waits, in_job)
        loop_wake(wait->task);
    start_next(job->type);
}

/* Returns true when there is no more. */
static bool read_output(struct shared_job *job)
{
    while (job->output.readable && buffer_length(&job->printed) < RESULT_MAX) {
        ssize_t got = read(job->output.fd, buffer_reserve(&job->printed, READ_BYTES), READ_BYTES);

        if (got < 0 && errno == EAGAIN)
            job->output.readable = false;
        else if (got <= 0)
            return true;
        else
            job->printed.end += (size_t)got;
    }
    return job->output.readable;
}

size_t shared_count_claims(void)
{
    const struct shared_job *job;
    size_t count = 0;

    TAILQ_FOREACH (job, list_of(SHARED_CLAIM, JOB_RUNNING), in_phase)
        count += json_object_get(job->request, "reserved") != NULL;
    return count;
}

/* A claim may have waited in the queue for long, so it learns only now what room there is. */
static void tell_room(json_t *request)
{
    json_object_del(request, "reserved");
    if (admission_is_open())
        json_object_update_new(
            request, json_pack("{so sI}", "reserved", amounts_to_json(admission_reserved()),
                               "other_claims", (json_int_t)shared_count_claims()));
}

static void run(struct task *task)
{
    struct shared_job *job = (struct shared_job *)task;

    task_set_timeout(task, 0);
    if (job->phase == JOB_RUNNING && job->output.fd < 0) {
        job->began = loop_now();
        if (job->type == SHARED_CLAIM)
            tell_room(job->request);
        if (launcher_request_shared(job->request, &job->output, task, &job->lifetime_fd) == 0)
            return;
        if (errno == EAGAIN || errno == ETOOMANYREFS)
            task_set_timeout(task, RETRY_MS);
        else
            finish(job);
    } else if (job->phase == JOB_RUNNING && read_output(job)) {
        finish(job);
    }
    if (job->phase != JOB_RUNNING && LIST_EMPTY(&job->waits))
        free_job(job);
}

void shared_begin(struct shared_wait *wait, struct task *task, enum shared_job_type type,
                  const char *subject, json_t *request)
{
    AUTO_FREE char *whole =
        subject ? xformat("%s %s", json_word(request, "tenant"), subject) : NULL;
    struct shared_job *job = find_job(type, JOB_QUEUED, whole);

    if (!job) {
        job = xalloc(sizeof *job);
        *job = (struct shared_job){
            .type = type, .subject = take(&whole), .lifetime_fd = -1, .output.fd = -1};
        TAILQ_INSERT_TAIL(list_of(type, JOB_QUEUED), job, in_phase);
        loop_add(&job->task, run);
    }
    json_decref(job->request);
    job->request = request;
    json_object_set_new(request, "type", json_integer(type));
    *wait = (struct shared_wait){job, task};
    LIST_INSERT_HEAD(&job->waits, wait, in_job);
    start_next(type);
}

void shared_cancel(struct shared_wait *wait)
{
    if (!wait->job)
        return;
    LIST_REMOVE(wait, in_job);
    loop_wake(&wait->job->task);
    wait->job = NULL;
}

int shared_poll(struct shared_wait *wait, json_t **result)
{
    const struct shared_job *job = wait->job;

    if (!job || job->phase != JOB_ENDED)
        return !job;
    shared_cancel(wait);
    if (result)
        *result = json_incref(job->result);
    return job->result ? 1
                       : fail("the servers' shared store has failed; the server's log says why");
}

void shared_jobs_end_all(void)
{
    struct shared_job *job;

    for (enum shared_job_type type = 0; type < SHARED_JOB_TYPES; type++)
        TAILQ_FOREACH (job, list_of(type, JOB_RUNNING), in_phase) {
            fd_close(&job->lifetime_fd);
            loop_unwatch(&job->output);
        }
}

#include "client/tool_call.h"

#include "lib/base/clock.h"
#include "lib/base/error.h"
#include "record/reader.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/stat.h>
#include <sys/wait.h>

enum { LAST_WORDS_MS = 2000 }; /* for a killed job's output to arrive */

struct underway {
    struct sortie *sortie;
    struct box_job *job;
    struct client client;
    size_t written;
    int64_t deadline_ns;
    bool is_over;
};

static int lost(const struct sortie *sortie)
{
    owned_box_explain(sortie->call->context);
    return -1;
}

int sortie_open(const struct tool_call *call, const char *verb, struct sortie *sortie)
{
    const struct owned_box *owned = call->context;
    struct stat record;

    sortie->call = call;
    if (owned->has_ended || owned_box_open_run(owned, &sortie->run) < 0)
        return lost(sortie);
    if (fstatat(sortie->run.fd, RECORD_FILE, &record, 0) < 0)
        return fail_errno("cannot open the record of run %s", sortie->run.id);
    sortie->record_start = record.st_size;
    action_open(&sortie->action, &sortie->run, verb, "mcp");
    return 0;
}

void sortie_close(struct sortie *sortie)
{
    action_close(&sortie->action);
    run_close(&sortie->run);
}

int sortie_begin(struct sortie *sortie, json_t *fields, const char *name, const char *bytes,
                 size_t length)
{
    json_auto_t *taken = fields;

    if ((name && action_add(&sortie->action, name, bytes, length) < 0) ||
        action_tell(&sortie->action, json_incref(taken)) < 0)
        return lost(sortie);
    return 0;
}

static int take_output(struct underway *underway, const struct news *news)
{
    struct box_job *job = underway->job;
    bool is_out = news->value == STDOUT_FILENO;

    if (job->keeps_output && action_add(&underway->sortie->action, is_out ? "stdout" : "stderr",
                                        news->bytes, news->length) < 0)
        return -1;
    if (!is_out || !job->take)
        clip_add(is_out ? &job->out : &job->err, news->bytes, news->length);
    else if (!job->take(job->context, news->bytes, news->length)) {
        job->ending = JOB_HAD_ENOUGH;
        underway->is_over = true;
    }
    return 0;
}

static int take_news(struct underway *underway, const struct news *news)
{
    struct box_job *job = underway->job;

    underway->is_over = news->kind >= NEWS_EXITED;
    switch (news->kind) {
    case NEWS_OUTPUT:
        return take_output(underway, news);
    case NEWS_EXITED:
        job->status = WIFSIGNALED(news->value) ? EXIT_SIGNAL_BASE + WTERMSIG(news->value)
                                               : WEXITSTATUS(news->value);
        return 0;
    case NEWS_NO_PROGRAM:
        job->ending = JOB_NO_PROGRAM;
        job->status = news->value;
        return 0;
    case NEWS_FAILED:
        return underway->client.transport.ended ? lost(underway->sortie) : -1;
    default:
        return 0;
    }
}

static void feed(struct underway *underway)
{
    const struct box_job *job = underway->job;

    if (!underway->client.started)
        return;
    if (underway->written < job->input_length)
        underway->written += client_write(&underway->client, job->input + underway->written,
                                          job->input_length - underway->written);
    if (underway->written == job->input_length)
        client_end_input(&underway->client);
}

static void time_out(struct underway *underway)
{
    underway->is_over = underway->job->ending == JOB_TIMED_OUT || !underway->client.started;
    underway->job->ending = JOB_TIMED_OUT;
    underway->deadline_ns = clock_ns() + (int64_t)LAST_WORDS_MS * NS_PER_MS;
    if (!underway->is_over)
        client_signal(&underway->client, SIGKILL);
}

/* Also after each piece of news, so that a flood of it cannot outlast its time. */
static void await(struct underway *underway, bool may_block)
{
    int64_t left_ms = (underway->deadline_ns - clock_ns()) / NS_PER_MS;
    short wanted = client_flush(&underway->client) ? POLLIN | POLLOUT : POLLIN;
    struct pollfd waits[] = {{underway->sortie->call->cancelled, POLLIN},
                             {underway->client.transport.from, wanted}};

    if (left_ms <= 0)
        time_out(underway);
    else if (poll(waits, COUNT(waits), may_block ? (int)left_ms : 0) > 0 && waits[0].revents) {
        underway->job->ending = JOB_CANCELLED;
        underway->is_over = true;
    }
}

int sortie_run(struct sortie *sortie, struct box_job *job)
{
    struct underway underway = {sortie, job,
                                .deadline_ns = clock_ns() + (int64_t)(job->timeout_s * NS_PER_S)};
    int line = long_lived_box_connect(&sortie->run), result = 0;

    if (line < 0)
        return lost(sortie);
    job->ending = JOB_EXITED;
    job->status = EXIT_SIGNAL_BASE + SIGKILL;
    client_open(&underway.client, line, &job->order);
    while (!underway.is_over && result == 0) {
        struct news news;
        bool has_news = client_next(&underway.client, &news);

        result = has_news ? take_news(&underway, &news) : 0;
        if (!underway.is_over && result == 0) {
            feed(&underway);
            await(&underway, !has_news);
        }
    }
    client_close(&underway.client);
    return result;
}

int sortie_end(struct sortie *sortie, const struct box_job *job)
{
    int status = job->ending == JOB_NO_PROGRAM   ? EXIT_NOT_FOUND
                 : job->ending == JOB_HAD_ENOUGH ? 0
                                                 : job->status;
    const char *error = job->ending == JOB_TIMED_OUT   ? "timed out"
                        : job->ending == JOB_CANCELLED ? "cancelled"
                                                       : NULL;

    if (action_tell(&sortie->action, json_pack("{si ss*}", "status", status, "error", error)) < 0)
        return lost(sortie);
    return 0;
}

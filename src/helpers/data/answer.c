#include "helpers/data/answer.h"

#include "helpers/data/fault.h"
#include "lib/base/fs.h"
#include "lib/base/text.h"
#include "lib/os/spawn.h"
#include "lib/proto/data.h"

#include <poll.h>
#include <signal.h>
#include <sys/time.h>
#include <sys/wait.h>

enum { API_VERSION = 1, US_PER_S = 1000000 };

/* So that a model which is told only the URL can find the rest. */
static const char *const usage[][2] = {
    {"views", "GET /SOURCE lists its views and their columns"},
    {"columns", "GET /SOURCE/VIEW/columns"},
    {"rows", "GET /SOURCE/VIEW?select=region,revenue:sum(total)&where=day.gte.2026-01-01"
             "&order=revenue.desc&limit=10"},
    {"select", "columns, or count(*), count(C), count_distinct(C), sum(C), avg(C), min(C), max(C); "
               "prefix one with NAME: to name it"},
    {"where", "COLUMN.OPERATOR.VALUE, may be repeated; operators: eq, neq, lt, lte, gt, gte, "
              "like.a*, ilike.a*, in.(a,b), is.null; prefix an operator with not. to negate it"},
    {"group", "columns; with aggregates, the default is the other columns of select"},
    {"order", "columns or names from select, each optionally followed by .desc"},
    {"limit",
     "the maximum number of rows; `truncated` shows whether the broker truncated the result"},
    {"offset", "rows to skip; with an order, `next_offset` leads to the next page"},
    {"format", "json or csv"},
};

static json_t *send_document(json_t *document, int body)
{
    json_auto_t *taken = document;

    if (json_dumpfd(taken, body, JSON_INDENT(2) | JSON_REAL_PRECISION(15)) < 0 ||
        write_all(body, "\n", 1) < 0) {
        (void)refuse(FAULT_FAILED, "the broker has no room for the answer");
        return NULL;
    }
    return json_pack("{si}", "status", STATUS_OK);
}

/* Takes `views`. */
static json_t *describe_source(const struct data_source *source, json_t *views)
{
    return json_pack("{ss ss sI sI sf so}", "name", source->name, "kind", source->engine->name,
                     "max_rows", (json_int_t)source->max_rows, "max_result_mb",
                     (json_int_t)source->max_result_mb, "timeout_s", source->timeout_s, "views",
                     views);
}

static json_t *describe_sources(const struct sources *sources)
{
    json_t *list = json_array(), *help = json_object();

    for (const struct data_source *each = sources->items; each < sources->items + sources->count;
         each++)
        json_array_append_new(list, describe_source(each, json_bytes_list(each->views.items)));
    for (size_t i = 0; i < COUNT(usage); i++)
        json_object_set_new(help, usage[i][0], json_string(usage[i][1]));
    return json_pack("{si so so}", "version", API_VERSION, "sources", list, "usage", help);
}

static int find_columns(const struct data_source *source, const char *view, struct columns *columns)
{
    if (source->engine->describe(view, columns) < 0)
        return -1;
    if (!columns->names.count)
        return refuse(FAULT_UNAVAILABLE,
                      "the policy lists '%s', but the database has no such view that the broker "
                      "may read",
                      view);
    return 0;
}

static json_t *describe_view(const struct data_source *source, const char *view)
{
    SCOPED(columns_free) struct columns columns = {0};

    if (find_columns(source, view, &columns) < 0)
        return NULL;

    json_t *list = json_array();
    for (size_t i = 0; i < columns.names.count; i++)
        json_array_append_new(
            list, json_pack("{so so?}", "name", json_bytes(columns.names.items[i]), "type",
                            *columns.types.items[i] ? json_bytes(columns.types.items[i]) : NULL));
    return json_pack("{so so}", "name", json_bytes(view), "columns", list);
}

/* One view that is broken must not hide the others. */
static json_t *describe_views(const struct data_source *source)
{
    json_t *list = json_array();

    STRV_FOREACH (view, &source->views)
        json_array_append_new(list, describe_view(source, view)
                                        ?: json_pack("{so so}", "name", json_bytes(view), "error",
                                                     json_bytes(error_text())));
    return describe_source(source, list);
}

static json_t *send_rows(const struct data_source *source, const char *view,
                         const struct strv *parameters, int body)
{
    SCOPED(columns_free) struct columns columns = {0};
    AUTO_QUERY struct query query = {0};
    struct rows rows = {&query, source->max_rows, source->max_result_mb << 20};

    if (find_columns(source, view, &columns) < 0 || query_parse(&query, parameters, &columns) < 0)
        return NULL;

    AUTO_STATEMENT struct statement statement =
        statement_build(source->engine->dialect, view, &query, rows_begin(&rows));
    bool failed = source->engine->run(&statement, &rows) < 0 || rows_end(&rows) < 0 ||
                  (write_all(body, rows.out.data, rows.out.end) < 0 &&
                   refuse(FAULT_FAILED, "the broker has no room for the result"));
    uint64_t next = query.offset + rows.count;
    buffer_free(&rows.out);
    return failed ? NULL
                  : json_pack("{si sb sI ss* so*}", "status", STATUS_OK, "csv", query.as_csv,
                              "rows", (json_int_t)rows.count, "truncated", rows.cut_by,
                              "next_offset", rows.has_more ? json_integer((json_int_t)next) : NULL);
}

static json_t *query_source(const struct data_source *source, const struct data_target *target,
                            int body)
{
    const char *view = target->segments.items[SEGMENT_VIEW];

    if (source->engine->open(source) < 0)
        return NULL;
    if (target->segments.count == RESOURCE_ROWS)
        return send_rows(source, view, &target->parameters, body);

    json_t *document = view ? describe_view(source, view) : describe_views(source);
    return document ? send_document(document, body) : NULL;
}

struct query_job {
    const struct data_source *source;
    const struct data_target *target;
    int body, client, out;
};

/*
 * The alarm ends the process wherever it is: in a lookup, behind a lock, or in one long SQLite
 * step.
 */
static int run_query_job(void *context)
{
    const struct query_job *job = context;
    long time_us = (long)(job->source->timeout_s * US_PER_S);

    close(DATA_CHANNEL); /* one by one, since the filter has no close_range */
    close(job->client);
    if (setitimer(ITIMER_REAL,
                  &(struct itimerval){.it_value = {time_us / US_PER_S, time_us % US_PER_S}},
                  NULL) < 0)
        return -1;

    json_t *result = query_source(job->source, job->target, job->body) ?: fault_describe();
    if (job->source->engine->close)
        job->source->engine->close();
    return json_dumpfd(result, job->out, JSON_COMPACT);
}

static json_t *await_result(const struct data_source *source, pid_t pid, int pipe)
{
    struct pollfd waits[] = {{pipe, POLLIN}, {DATA_CHANNEL, POLLRDHUP}};
    int status = 0;

    if (poll(waits, COUNT(waits), -1) < 0 || !waits[0].revents) {
        close(pipe);
        (void)refuse(FAULT_FAILED, "the box ended before the query did");
        return NULL;
    }

    AUTO_FD int taken = pipe;
    AUTO_FREE char *text = NULL;
    json_t *result =
        read_all(taken, DATA_EVENT_MAX, &text, NULL) < 0 ? NULL : json_loads(text, 0, NULL);
    waitpid(pid, &status, 0);
    if (!result && WIFSIGNALED(status) && WTERMSIG(status) == SIGALRM)
        source_timed_out(source);
    else if (!result)
        (void)refuse(FAULT_FAILED,
                     "the query's process died, probably because it ran out of memory");
    return result;
}

static json_t *query_in_child(const struct sources *sources, const struct data_target *target,
                              int body, int client)
{
    const struct data_source *source =
        sources_find(sources, target->segments.items[SEGMENT_SOURCE]);
    const char *view = target->segments.items[SEGMENT_VIEW];
    int ends[2];

    if (!source)
        return NULL;
    if (view && !strv_has(&source->views, view)) {
        fault_set_unknown(FAULT_VIEW, "allowed view", view, &source->views);
        return NULL;
    }

    pid_t pid = pipe2(ends, O_CLOEXEC) < 0
                    ? -1
                    : spawn(&(struct spawn){.function = run_query_job,
                                            .context = &(struct query_job){source, target, body,
                                                                           client, ends[1]},
                                            .keeps_all = true},
                            NULL);
    if (pid < 0) {
        (void)refuse(FAULT_FAILED, "the broker cannot start the query: %s", strerror(errno));
        return NULL;
    }
    close(ends[1]);
    return await_result(source, pid, ends[0]);
}

json_t *answer_request(const struct sources *sources, const struct data_target *target, int body,
                       int client)
{
    return (target->segments.count == RESOURCE_SOURCES
                ? send_document(describe_sources(sources), body)
                : query_in_child(sources, target, body, client))
               ?: fault_describe();
}

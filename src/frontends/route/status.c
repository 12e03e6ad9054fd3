#include "frontends/route/status.h"

#include "frontends/route/answer.h"
#include "frontends/route/backends.h"
#include "frontends/route/router.h"
#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/text.h"

struct cluster_totals {
    double servers, accepting, draining, missing, boxes;
    double load; /* of those that are not draining */
};

static struct cluster_totals add_up(void)
{
    struct cluster_totals totals = {0};

    for (const struct backend *at = backends.items; at < backends.items + backends.count; at++) {
        totals.missing += at->state != BACKEND_UP && !backend_has_left(at);
        if (at->state != BACKEND_UP)
            continue;
        totals.servers++;
        totals.accepting += at->report.is_accepting;
        totals.draining += at->report.is_draining;
        totals.boxes += (double)at->report.boxes;
        totals.load += at->report.is_draining ? 0 : at->report.load;
    }
    return totals;
}

static void show_metrics(struct caller *caller)
{
    struct cluster_totals cluster = add_up();
    double staying = cluster.servers - cluster.draining;
    const struct {
        const char *name, *help;
        double value;
    } rows[] = {
        {"cluster_servers", "Servers that answer.", cluster.servers},
        {"cluster_servers_accepting", "Servers that take new boxes.", cluster.accepting},
        {"cluster_servers_draining", "Servers that are draining.", cluster.draining},
        {"cluster_servers_missing", "Servers that do not answer, and have not drained.",
         cluster.missing},
        {"cluster_boxes", "Boxes on the servers that answer.", cluster.boxes},
        {"cluster_load", "Mean load of the servers that are not draining, or 1 if there is none.",
         staying > 0 ? cluster.load / staying : 1},
        {"cluster_load_sum", "How many servers that load would fill.", cluster.load},
        {"router_connections", "Open connections of clients.", (double)callers_count()},
        {"router_buffered_bytes", "Memory used to buffer data in transit.", (double)buffers_held()},
        {"router_requests_total", "Requests of clients.", (double)router.totals.requests},
        {"router_retries_total", "Times that a server refused a request or could not be reached.",
         (double)router.totals.retries},
        {"router_errors_total", "Requests that the router failed with an error of its own.",
         (double)router.totals.errors},
        {"router_connections_refused_total", "Connections over the connection limit.",
         (double)router.totals.refused_connections},
    };
    AUTO_FREE char *text = NULL;
    FILE *out = allocated(open_memstream(&text, &(size_t){0}));

    for (size_t i = 0; i < COUNT(rows); i++)
        fprintf(out, "# HELP motte_%s %s\n# TYPE motte_%s %s\nmotte_%s %.15g\n", rows[i].name,
                rows[i].help, rows[i].name, strstr(rows[i].name, "_total") ? "counter" : "gauge",
                rows[i].name, rows[i].value);
    fclose(out);
    answer_text(caller, HTTP_STATUS_OK, "text/plain; version=0.0.4", "", text);
}

/* As a server does. A page whose own name has been pointed at loopback still sends that name. */
static int check_sender(const struct http *request, bool is_for_metrics)
{
    struct endpoint host;
    const char *value;

    if (http_find(request, "Origin", &value))
        return fail("this router does not accept requests from web pages");
    http_find(request, "Host", &value);
    if (is_for_metrics && router.is_on_loopback &&
        (endpoint_parse(value, &host) < 0 ||
         !(host_is_address(host.host) || name_is_within(host.host, LOCALHOST))))
        return fail("for its metrics, this router must be addressed as localhost");
    return 0;
}

static int check_ready(void)
{
    return router.is_stopping ? fail("the router is stopping")
           : add_up().servers ? 0
                              : fail("no server answers");
}

void status_answer(struct caller *caller)
{
    AUTO_FREE char *path = http_path(&caller->request);
    const char *method = http_method(&caller->request);
    bool reads = text_is(method, "GET") || text_is(method, "HEAD");

    if (check_sender(&caller->request, text_is(path, "/metrics")) < 0)
        answer_error(caller, HTTP_STATUS_FORBIDDEN);
    else if (reads && text_is(path, "/metrics"))
        show_metrics(caller);
    else if (reads && text_is(path, "/ready") && check_ready() < 0)
        answer_error(caller, HTTP_STATUS_SERVICE_UNAVAILABLE);
    else if (reads && (text_is(path, "/ready") || text_is(path, "/health")))
        answer_text(caller, HTTP_STATUS_OK, "application/json", "", "{\"status\":\"ok\"}");
    else {
        (void)fail("a router does not offer %s %.200s", method, path);
        answer_error(caller, HTTP_STATUS_NOT_FOUND);
    }
}

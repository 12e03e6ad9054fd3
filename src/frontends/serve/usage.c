/*
 * A sandbox's metrics. Its watchdog measures it from outside, and only when a client asks, so a
 * sandbox that nobody watches costs nothing.
 */
#include "frontends/serve/handlers.h"
#include "frontends/serve/message.h"
#include "frontends/serve/reply.h"
#include "frontends/serve/sandbox.h"
#include "frontends/serve/server.h"
#include "lib/base/alloc.h"
#include "lib/base/clock.h"
#include "lib/http/query.h"
#include "state/control.h"

#include <sys/param.h>

enum { SAMPLES_MAX = 360, MEBIBYTE = 1 << 20 };

static json_int_t member(const json_t *object, const char *name)
{
    return json_integer_value(json_object_get(object, name));
}

static void add_sample(struct sandbox *sandbox, const json_t *used)
{
    const struct box_template *template = sandbox->template;
    const struct amounts *limits = &template->limits;
    double cores = template->cpu > 0 ? template->cpu : server.machine.cores;
    double passed_ms = (double)(loop_now() - (sandbox->measured ?: sandbox->began)) / NS_PER_MS;
    double busy_ms = (double)(member(used, "processor_ms") - sandbox->processor_ms);
    double percent = MIN(MAX(100 * busy_ms / (MAX(passed_ms, 1) * cores), 0), 100);
    time_t now = time(NULL);

    sandbox->measured = loop_now();
    sandbox->processor_ms = member(used, "processor_ms");
    sandbox->samples = sandbox->samples ?: json_array();
    if (json_array_size(sandbox->samples) == SAMPLES_MAX)
        json_array_remove(sandbox->samples, 0);
    json_array_append_new(
        sandbox->samples,
        json_pack("{so sI sI sf sI sI si sI sI}", "timestamp", message_time((struct timespec){now}),
                  "timestampUnix", (json_int_t)now, "cpuCount", (json_int_t)(cores + 0.999),
                  "cpuUsedPct", (double)(int)(percent * 100) / 100, "memUsed",
                  member(used, "memory"), "memTotal",
                  (json_int_t)(limits->of[RESOURCE_MEMORY] ? limits->of[RESOURCE_MEMORY] * MEBIBYTE
                                                           : server.machine.memory_bytes),
                  "memCache", 0, "diskUsed", member(used, "disk"), "diskTotal",
                  (json_int_t)(limits->of[RESOURCE_DISK] ? limits->of[RESOURCE_DISK] * MEBIBYTE
                                                         : server.disk_bytes)));
}

static int reply_with_samples(struct peer *peer)
{
    json_auto_t *query = query_object(peer->request.query), *chosen = json_array();
    int64_t start = 0, end = INT64_MAX;
    json_t *sample;
    size_t i;

    if (!query || message_query_number(query, "start", &start) < 0 ||
        message_query_number(query, "end", &end) < 0)
        return -1;
    json_array_foreach (peer->request.sandbox->samples, i, sample)
        if (member(sample, "timestampUnix") >= start && member(sample, "timestampUnix") <= end)
            json_array_append(chosen, sample);
    return reply_json(peer, OK, json_incref(chosen));
}

static bool has_fresh_sample(const struct sandbox *sandbox)
{
    return sandbox->measured && loop_now() - sandbox->measured < NS_PER_S;
}

static int await_watchdog(struct peer *peer)
{
    struct sandbox *sandbox = peer->request.sandbox;
    struct watch *watchdog = peer->request.job;

    if (sandbox->phase != SANDBOX_READY)
        return refuse(peer, NOT_FOUND, BOX_HAS_ENDED);
    if (!watchdog->readable)
        return 0;

    json_auto_t *used = sandbox_take_answer(sandbox, watchdog);
    if (!used)
        return refuse_as(peer, UNAVAILABLE);
    if (!has_fresh_sample(sandbox))
        add_sample(sandbox, used);
    return reply_with_samples(peer);
}

static void drop_measurement(struct peer *peer)
{
    loop_unwatch(peer->request.job);
    free(peer->request.job);
}

int api_metrics(struct peer *peer)
{
    const struct sandbox *sandbox = peer->request.sandbox;

    if (has_fresh_sample(sandbox) || sandbox_is_paused(sandbox))
        return reply_with_samples(peer);

    int connection = control_send(client_connect(&sandbox->client, SOCKET_SUPERVISOR),
                                  sandbox->client.run.id, json_pack("{ss}", "do", "measure"));
    if (connection < 0)
        return refuse_as(peer, UNAVAILABLE);
    peer->request.job = xalloc(sizeof(struct watch));
    peer->request.step = await_watchdog;
    peer->request.drop = drop_measurement;
    return loop_watch(peer->request.job, connection, &peer->task) < 0
               ? refuse(peer, BROKEN, "cannot wait for the box")
               : 0;
}

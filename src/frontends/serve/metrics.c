#include "frontends/serve/metrics.h"

#include "frontends/serve/admission.h"
#include "frontends/serve/reply.h"
#include "frontends/serve/retention.h"
#include "frontends/serve/sandbox_call.h"
#include "frontends/serve/server.h"
#include "frontends/serve/snapshots.h"
#include "lib/base/alloc.h"
#include "lib/base/clock.h"

#include <string.h>

struct metrics metrics;

static void describe(FILE *out, const char *name, const char *help)
{
    fprintf(out, "# HELP motte_%s %s\n# TYPE motte_%s %s\n", name, help, name,
            strstr(name, "_total") ? "counter" : "gauge");
}

static size_t count_paused(void)
{
    const struct sandbox *sandbox;
    size_t count = 0;

    TAILQ_FOREACH (sandbox, &sandboxes, in_all)
        count += sandbox_is_paused(sandbox);
    return count;
}

static double in_bytes(struct amounts amounts, enum room_resource resource)
{
    return (double)(amounts.of[resource] << 20);
}

int metrics_show(struct peer *peer)
{
    const struct amounts room = server.config.room, reserved = admission_reserved();
    const struct {
        const char *name, *help;
        double value;
    } rows[] = {
        {"boxes", "Boxes that are starting, running, paused or ending.", (double)sandboxes_count()},
        {"boxes_paused", "Boxes that are paused.", (double)count_paused()},
        {"load", "The reserved share of the fullest resource.", admission_load()},
        {"draining", "1 if the server is draining.", server.drain != DRAIN_NOT_BEGUN},
        {"memory_capacity_bytes", "Memory for boxes, or 0 if unbounded.",
         in_bytes(room, RESOURCE_MEMORY)},
        {"memory_reserved_bytes", "Memory that boxes have reserved.",
         in_bytes(reserved, RESOURCE_MEMORY)},
        {"disk_capacity_bytes", "Disk space for boxes, or 0 if unbounded.",
         in_bytes(room, RESOURCE_DISK)},
        {"disk_reserved_bytes", "Disk space that boxes have reserved.",
         in_bytes(reserved, RESOURCE_DISK)},
        {"processes_capacity", "Processes for boxes, or 0 if unbounded.",
         (double)room.of[RESOURCE_PROCESSES]},
        {"processes_reserved", "Processes that boxes have reserved.",
         (double)reserved.of[RESOURCE_PROCESSES]},
        {"snapshots", "Snapshots that clients have.", (double)snapshots_count(true)},
        {"calls", "Commands and file operations in progress.", (double)sandbox_calls_count()},
        {"connections", "Open connections.", (double)peers_count()},
        {"buffered_bytes", "Memory used to buffer data in transit.", (double)buffers_held()},
        {"runs_pending", "Ended runs that have pending changes.", (double)retention_pending()},
        {"boxes_started_total", "Boxes that became ready.", (double)metrics.boxes_started},
        {"box_start_seconds_total", "Time that boxes took to become ready.",
         (double)metrics.start_ns / NS_PER_S},
        {"boxes_failed_total", "Boxes that could not start.", (double)metrics.boxes_failed},
        {"boxes_expired_total", "Boxes ended by their timeout.", (double)metrics.boxes_expired},
        {"boxes_moved_total", "Boxes moved to the shared store.", (double)metrics.boxes_moved},
        {"boxes_claimed_total", "Boxes taken from the shared store.",
         (double)metrics.boxes_claimed},
        {"shared_sweeps_total", "Completed sweeps of the shared store.",
         (double)metrics.shared_sweeps},
        {"shared_failures_total", "Failed jobs on the shared store.",
         (double)metrics.shared_failures},
        {"commands_total", "Commands started.", (double)metrics.commands},
        {"runs_removed_total", "Records removed by retention.", (double)retention_removals()},
        {"quota_refusals_total", "Boxes refused by a quota.", (double)metrics.quota_refusals},
        {"connections_refused_total", "Connections over the connection limit.",
         (double)metrics.connections_refused},
    };
    AUTO_FREE char *text = NULL;
    size_t length;
    FILE *out = allocated(open_memstream(&text, &length));

    for (size_t i = 0; i < COUNT(rows); i++) {
        describe(out, rows[i].name, rows[i].help);
        fprintf(out, "motte_%s %.15g\n", rows[i].name, rows[i].value);
    }
    describe(out, "refusals_total", "Requests left for another server, by reason.");
    fprintf(out, "motte_refusals_total{reason=\"full\"} %ju\n", (uintmax_t)metrics.refused_full);
    fprintf(out, "motte_refusals_total{reason=\"draining\"} %ju\n",
            (uintmax_t)metrics.refused_draining);
    describe(out, "responses_total", "Responses, by the class of their status.");
    for (const char *digit = "245"; *digit; digit++)
        fprintf(out, "motte_responses_total{class=\"%cxx\"} %ju\n", *digit,
                (uintmax_t)metrics.answers[*digit - '0']);
    fclose(out);
    return reply_bytes(peer, OK, "text/plain; version=0.0.4", (struct span){text, length});
}

#include "frontends/route/backends.h"

#include "frontends/route/names.h"
#include "frontends/route/router.h"
#include "lib/base/error.h"
#include "lib/base/say.h"
#include "lib/base/text.h"

/* Silence is counted in ticks, so a router that has itself been held up blames no server. */
enum {
    TICK_MS = 500,
    SILENT_TICKS = 4,
    REMEMBERED_TICKS = 10 * 60 * 1000 / TICK_MS, /* to tell clients that their server was lost */
    AWAY_TICKS = 5 * 60 * 1000 / TICK_MS,
    REPORT_MAX = 16 << 10,
};

/* The rest of the backend at the same index. */
static struct backend_poll {
    struct task task;
    struct link_pool pool;
    struct server_link *link; /* while it is being asked */
    struct buffer answer;
    uint64_t placed_before; /* it was asked, which its answer therefore includes */
    unsigned quiet_ticks, link_ticks, warming_ticks;
    bool is_named;   /* by a --server, now */
    bool has_failed; /* since its last answer */
} polls[BACKENDS_MAX];

struct backend_list backends;

static struct task ticker;
static unsigned lost_ticks, warm_up_ticks;

static struct backend *backend_of(const struct backend_poll *poll)
{
    return &backends.items[poll - polls];
}

static struct endpoint_text address_of(const struct backend_poll *poll)
{
    return endpoint_text(address_text(socket_address_host(&poll->pool.address)).text,
                         socket_address_port(&poll->pool.address));
}

static void end_poll(struct backend_poll *poll, bool is_whole)
{
    link_release(take(&poll->link), is_whole);
    buffer_free(&poll->answer);
}

/* A request on a new connection is known not to have reached a server that is gone. */
static void note_silence(struct backend_poll *poll)
{
    if (!poll->has_failed && !backend_has_left(backend_of(poll)))
        say_problem("cannot use the server at %s: %s", address_of(poll).text, error_text());
    poll->has_failed = true;
    if (backend_of(poll)->state == BACKEND_UP)
        backend_of(poll)->state = BACKEND_SILENT;
    link_pool_sweep(&poll->pool, true);
}

static void begin_poll(struct backend_poll *poll)
{
    if (!(poll->link = link_open(&poll->pool, &poll->task))) {
        note_silence(poll);
        return;
    }
    buffer_add_text(&poll->link->wire.out, "GET /load HTTP/1.1\r\nHost: ", address_of(poll).text,
                    "\r\n\r\n");
    poll->placed_before = backend_of(poll)->placed;
    poll->link_ticks = 0;
    loop_wake(&poll->task);
}

/* A server that has come back at another address answers for all that it had at the old one. */
static void greet(const struct backend_poll *poll, const struct load_report *report)
{
    say("the server %s answers at %s", report->name, address_of(poll).text);
    for (struct backend *other = backends.items; other < backends.items + backends.count; other++) {
        if (other == backend_of(poll) || !text_is(other->report.id_prefix, report->id_prefix))
            continue;
        if (other->state == BACKEND_UP)
            say_problem("two addresses answer as %s; each server needs a name of its own",
                        report->name);
        else
            *other = (struct backend){other->state, {.is_draining = true}, other->placed};
    }
}

static int take_report(struct backend_poll *poll)
{
    struct backend *backend = backend_of(poll);
    struct load_report report;

    if (poll->link->response.status != HTTP_STATUS_OK)
        return fail("GET /load gives the status %u", poll->link->response.status);
    if (load_report_parse(buffer_span(&poll->answer), &report) < 0)
        return -1;
    if (backend->state != BACKEND_UP || !text_is(backend->report.id_prefix, report.id_prefix))
        greet(poll, &report);
    backend->state = BACKEND_UP;
    backend->is_away = false;
    backend->report = report;
    backend->placed -= poll->placed_before;
    poll->quiet_ticks = 0;
    poll->has_failed = false;
    end_poll(poll, true);
    return FINISHED;
}

static int advance_poll(struct backend_poll *poll)
{
    int progress = link_send(poll->link) < 0 ? -1 : link_read_head(poll->link);

    if (progress == FINISHED)
        progress = link_collect_body(poll->link, &poll->answer, REPORT_MAX);
    return progress == FINISHED ? take_report(poll) : progress;
}

static void run_poll(struct task *task)
{
    struct backend_poll *poll = (struct backend_poll *)task;
    int progress = poll->link ? advance_poll(poll) : STALLED;

    if (task_timed_out(task) || !poll->link)
        task_set_timeout(task, 0);
    link_pool_sweep(&poll->pool, false);
    if (progress == MOVED)
        loop_wake(task);
    if (progress >= 0)
        return;

    bool was_stale = poll->link->is_reused;
    end_poll(poll, false);
    link_pool_sweep(&poll->pool, true);
    if (was_stale)
        begin_poll(poll);
    else
        note_silence(poll);
}

static bool is_same_address(const union socket_address *one, const union socket_address *other)
{
    struct in6_addr hosts[] = {socket_address_host(one), socket_address_host(other)};

    return socket_address_port(one) == socket_address_port(other) &&
           IN6_ARE_ADDR_EQUAL(&hosts[0], &hosts[1]);
}

static void note_address(const union socket_address *address)
{
    struct backend_poll *poll, *vacant = NULL;

    for (poll = polls; poll < polls + backends.count; poll++)
        if (backend_of(poll)->state == BACKEND_UNUSED)
            vacant = poll;
        else if (is_same_address(&poll->pool.address, address)) {
            poll->is_named = true;
            return;
        }
    if (!vacant && backends.count == BACKENDS_MAX) {
        static bool has_said;

        if (!has_said)
            say_problem("there are more than %d servers, and the rest are not used", BACKENDS_MAX);
        has_said = true;
        return;
    }
    poll = vacant ?: &polls[backends.count++];
    *poll = (struct backend_poll){
        .pool = {*address, &poll->task}, .warming_ticks = warm_up_ticks, .is_named = true};
    TAILQ_INIT(&poll->pool.idle);
    *backend_of(poll) = (struct backend){BACKEND_NEW};
    loop_add(&poll->task, run_poll);
}

static void forget(struct backend_poll *poll)
{
    link_pool_sweep(&poll->pool, true);
    loop_remove(&poll->task);
    *backend_of(poll) = (struct backend){BACKEND_UNUSED};
}

/* One that no name leads to any more is kept while it answers, since it may be draining. */
static void tick_one(struct backend_poll *poll)
{
    struct backend *backend = backend_of(poll);

    backend->is_warming = poll->warming_ticks > 0;
    poll->warming_ticks -= backend->is_warming;
    if (++poll->quiet_ticks > SILENT_TICKS && !poll->has_failed) {
        (void)fail("it has been silent for %d s", SILENT_TICKS * TICK_MS / 1000);
        note_silence(poll);
    }
    if (poll->quiet_ticks > lost_ticks && backend_may_answer(backend) && poll->has_failed) {
        if (!backend->report.is_draining)
            say_problem("the server %s is lost, with its sandboxes", backend->report.name);
        backend->state = BACKEND_LOST;
        loop_wake_all();
    }

    backend->is_away = backend->state == BACKEND_LOST && backend->report.is_draining &&
                       !backend_has_left(backend) && poll->quiet_ticks < AWAY_TICKS;

    bool is_wanted = poll->is_named || backend_may_answer(backend);
    if (poll->link && (!is_wanted || ++poll->link_ticks > lost_ticks))
        end_poll(poll, false);
    if (is_wanted && !poll->link)
        begin_poll(poll);
    if (!is_wanted && !poll->pool.busy_count &&
        (backend->state == BACKEND_NEW || backend_has_left(backend) ||
         poll->quiet_ticks > REMEMBERED_TICKS))
        forget(poll);
}

static void tick(bool is_first)
{
    for (size_t i = 0; i < backends.count; i++)
        polls[i].is_named = false;
    server_names_visit(note_address, is_first);
    for (size_t i = 0; i < backends.count; i++)
        if (backends.items[i].state != BACKEND_UNUSED)
            tick_one(&polls[i]);
    task_set_timeout(&ticker, TICK_MS);
}

static void run_ticker(struct task *task)
{
    if (task_timed_out(task))
        tick(false);
}

void backends_open(void)
{
    lost_ticks = router.lost_after_s * 1000 / TICK_MS;
    loop_add(&ticker, run_ticker);
    tick(true);
    warm_up_ticks = router.warm_up_s * 1000 / TICK_MS; /* for those that come later */
}

bool backends_are_known(void)
{
    for (size_t i = 0; i < backends.count; i++)
        if (backends.items[i].state == BACKEND_NEW && !polls[i].has_failed)
            return false;
    return true;
}

/* Its address may be somebody else's by now, who must not be sent a client's key. */
struct server_link *backend_connect(const struct backend *backend, struct task *task, bool is_fresh)
{
    struct backend_poll *poll = &polls[backend - backends.items];

    if (!backend_may_answer(backend) || (backend->state != BACKEND_UP && !poll->is_named)) {
        (void)fail("it has gone");
        return NULL;
    }
    if (is_fresh)
        link_pool_sweep(&poll->pool, true);
    return link_open(&poll->pool, task);
}

#include "frontends/desktop/screen_server.h"

#include "frontends/desktop/driver.h"
#include "frontends/desktop/placeholders.h"
#include "frontends/desktop/screen_request.h"
#include "lib/base/alloc.h"
#include "lib/base/clock.h"
#include "lib/base/error.h"
#include "lib/base/say.h"
#include "lib/base/text.h"
#include "lib/os/channel.h"
#include "lib/os/program.h"
#include "lib/os/spawn.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/socket.h>

enum { WINDOW_MS = 20 * 1000, WINDOW_LOOK_MS = 10, STOP_MS = 15 * 1000, CUT_OFF = -2 };

/* The confined server */

/* Returns when it has drawn something, or has had long enough to. */
static int start_program(struct screen_session *session, char *const argv[])
{
    AUTO_PICTURE struct picture blank = {0};
    int64_t until_ns = deadline_in_ms(WINDOW_MS);

    picture_copy(&blank, &session->screen);
    if (screen_session_call(session, &session->program, *argv,
                            json_pack("{so}", "argv", json_bytes_list(argv)), argv) < 0)
        return -1;
    /* It looks less and less often, since each look takes time from a slow box. */
    for (int looks = 1; picture_equals(&blank, &session->screen) && !session->program.is_over &&
                        clock_ns() < until_ns;
         looks++)
        if (screen_session_pause(session, looks * WINDOW_LOOK_MS) < 0 || driver_look(session) < 0)
            return -1;
    return 0;
}

static int set_up(struct screen_session *session, const struct screen_server *server)
{
    outcomes_follow(&session->outcomes);
    if (driver_start(session, server->driver) < 0 ||
        (server->program && start_program(session, server->program) < 0) ||
        driver_settle(session) < 0)
        return -1;
    picture_copy(&session->confirmed, &session->screen);
    return 0;
}

static void serve(struct screen_session *session)
{
    struct poller poller;

    do
        poller_begin(&poller);
    while (!session->program.is_over && screen_requests_serve(session, &poller) == 0);
    live_screen_finish(&session->live);
}

static int result_of(const struct screen_session *session, bool was_ready)
{
    const struct screen_call *driver = &session->driver, *program = &session->program;

    if (session->is_stopped)
        return 0;
    if (program->is_over && program->status >= 0)
        return program->status;
    if (program->is_over || (driver->is_over && driver->status < 0))
        return CUT_OFF;
    if (!driver->is_over)
        return was_ready ? fail("the screen's driver has stopped working") : -1;
    if (was_ready && !driver->status) /* as when a machine is shut down */
        return 0;
    return fail(was_ready ? "the screen has closed" : "the screen did not come up");
}

/* The server of one run, as its parent sees it. The server gets a copy. */
struct screen_child {
    struct screen_server *server;
    struct client client;
    int channel, listener, live_listener, stop; /* the server's ends */
    struct strv placeholders;
    pid_t encoder;
    int result;
    char *error;
};

static bool may_hold_requests(const struct policy *policy)
{
    FOREACH (rule, &policy->rules.allow)
        if (rule->confirm.count || rule->confirms_rest ||
            (rule->untrusted && policy->after_untrusted == AFTER_UNTRUSTED_CONFIRM))
            return true;
    return policy->egress == EGRESS_ASK;
}

static int be_server(void *context)
{
    const struct screen_child *child = context;
    AUTO_SCREEN_SESSION struct screen_session session = {
        &child->server->policy->desktop,
        &child->placeholders,
        client_via_connector(child->channel, child->client.run.id, "desktop"),
        child->listener,
        child->live_listener,
        child->stop,
        .outcomes = {&session.client, -1},
        .live = {&session.client},
        .may_hold = may_hold_requests(child->server->policy),
        .frame_id = arc4random()};
    struct screen_call *program = &session.program;
    bool is_ready =
        confine_self(PROFILE_SCREEN_SERVER, NULL) == 0 && set_up(&session, child->server) == 0 &&
        (program->is_over || connector_ask(&session.client, SCREEN_SERVER_READY, 0, "", NULL) == 0);

    if (is_ready)
        serve(&session);
    if (program->is_over && program->status >= 0 &&
        call_finish(&program->call, json_pack("{si}", "status", program->status)) < 0)
        say_error();

    int result = result_of(&session, is_ready);
    return connector_ask(&session.client, SCREEN_SERVER_ENDED, result, error_text(), NULL);
}

/* The parent */

static int check_running(const struct long_lived_box *box)
{
    json_auto_t *info = NULL;

    if (json_read_at(box->fd, BOX_INFO, BOX_FORMAT, &info) == 0 &&
        text_is(json_word(info, "state"), box_state_name(BOX_IS_FROZEN)))
        return fail("the box is paused");
    return 0;
}

static int on_request(void *context, const struct run *run __attribute__((unused)),
                      const struct message *request, int *fd)
{
    struct screen_child *child = context;
    screen_announcer *announce = child->server->announce;

    if (request->type == SCREEN_SERVER_ENCODER) {
        spawn_kill(child->encoder, SIGKILL); /* it uses one at a time */
        child->encoder = 0;
        return own_program_start("motte-png", &child->encoder, fd);
    }
    if (request->type == SCREEN_SERVER_CHECK_RUNNING)
        return check_running(&child->client.box);
    if (request->type == SCREEN_SERVER_READY) {
        child->server->announce = NULL;
        return announce ? announce(child->server->owned, &child->placeholders) : 0;
    }
    child->result = request->value;
    free(child->error);
    child->error = xstrdup(request->text);
    return 0;
}

/* Returns when the server has exited. Closing the pipe's other end tells it to stop. */
static int serve_as_connector(struct screen_child *child)
{
    AUTO_FD int channel = -1, stopper = -1;
    int ends[2] = {-1, -1};
    pid_t pid = -1;

    if (channel_pair(&channel, &child->channel) == 0 && pipe2(ends, O_CLOEXEC) == 0) {
        child->stop = ends[0];
        stopper = ends[1];
        pid = spawn(&(struct spawn){.function = be_server,
                                    .name = "motte-screen",
                                    .context = child,
                                    .fds = FDS(SPAWN_NULL, SPAWN_NULL, STDERR_FILENO),
                                    .keep = FDS(child->channel, child->listener,
                                                child->live_listener, child->stop)},
                    NULL);
    }
    fd_close(&child->channel);
    fd_close(&child->listener);
    fd_close(&child->live_listener);
    fd_close(&child->stop);
    if (pid < 0)
        return fail_errno("cannot start the screen server");

    struct connector connector = {channel, &child->client, .on_custom = on_request,
                                  .context = child};
    for (enum connector_result result;
         (result = connector_serve(&connector, stopper < 0 ? -1 : child->server->stop,
                                   stopper < 0 ? STOP_MS : -1));) {
        if (result == CONNECTOR_STOPPED && stopper < 0)
            break;
        if (result == CONNECTOR_STOPPED)
            fd_close(&stopper);
    }
    spawn_kill(pid, SIGKILL);
    spawn_kill(child->encoder, SIGKILL);
    return 0;
}

/* It listens first, so that a request that comes early waits. */
static int open_run(struct screen_child *child)
{
    const struct run *run = &child->client.run;

    if (client_open_info(&child->client, child->server->owned->info, "desktop") < 0)
        return -1;
    if ((child->listener = socket_listen_at(run->fd, RUN_SCREEN, SOCK_SEQPACKET)) < 0 ||
        (child->live_listener = socket_listen_at(run->fd, RUN_LIVE_SCREEN, SOCK_SEQPACKET)) < 0)
        return fail_errno("cannot make the sockets for `motte screen` and `motte console`");
    placeholders_describe(&child->server->policy->secrets, run, &child->placeholders);
    return 0;
}

static int serve_run(struct screen_server *server)
{
    struct screen_child child = {server, CLIENT_CLOSED, -1, -1, -1, -1, .result = -1};
    int result = open_run(&child);

    if (result == 0 && (result = serve_as_connector(&child)) == 0) {
        (void)fail("%s", child.error ?: "the screen server was killed");
        result = child.result;
    }
    unlinkat(child.client.run.fd, RUN_SCREEN, 0);
    unlinkat(child.client.run.fd, RUN_LIVE_SCREEN, 0);
    client_close(&child.client);
    strv_free(&child.placeholders);
    free(child.error);
    return result;
}

int screen_server_run(struct screen_server *server)
{
    int status;

    do
        status = serve_run(server);
    while (status == CUT_OFF && owned_box_await_reset(server->owned, server->stop));
    if (status > 0)
        (void)fail("%s ended with status %d", *server->program, status);
    if (status > 0 || status == -1)
        owned_box_record_status(server->owned, "desktop", status > 0 ? status : EXIT_ERROR);
    owned_box_end(server->owned);
    return status == CUT_OFF ? server->owned->exit_status : status;
}

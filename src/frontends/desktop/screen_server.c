#include "frontends/desktop/screen_server.h"

#include "frontends/desktop/act.h"
#include "frontends/desktop/driver.h"
#include "lib/base/clock.h"
#include "lib/base/error.h"
#include "lib/base/say.h"
#include "lib/os/channel.h"

#include <sys/socket.h>

enum { WINDOW_MS = 20 * 1000, WINDOW_LOOK_MS = 10, CUT_OFF = -2 };

/* Returns when it has drawn something, or has had long enough to. */
static int start_program(struct screen_session *session, char *const argv[])
{
    AUTO_PICTURE struct picture blank = {0};
    int64_t until_ns = in_ms(WINDOW_MS);

    picture_copy(&blank, &session->screen);
    action_open(&session->launch, &session->run, "exec", "desktop");
    if (action_tell(&session->launch, json_pack("{so}", "argv", json_bytes_list(argv))) < 0 ||
        screen_session_call(session, &session->program, *argv, argv) < 0)
        return -1;
    /* Less and less often, since to look takes time from a slow box. */
    for (int looks = 1; picture_equals(&blank, &session->screen) &&
                        !session->program.client.is_over && clock_ns() < until_ns;
         looks++)
        if (screen_session_pause(session, looks * WINDOW_LOOK_MS) < 0 || driver_look(session) < 0)
            return -1;
    return 0;
}

/* It listens first, so that an order that comes early waits. */
static int set_up(struct screen_session *session, const struct operation *operation)
{
    if (owned_box_open_run(operation->owned, &session->run) < 0)
        return -1;
    if ((session->orders = socket_listen_at(session->run.fd, RUN_SCREEN, SOCK_SEQPACKET)) < 0)
        return fail_errno("cannot make the socket for `motte screen`");
    if (driver_start(session, operation->driver) < 0 ||
        (operation->program && start_program(session, operation->program) < 0) ||
        driver_settle(session) < 0)
        return -1;
    picture_copy(&session->confirmed, &session->screen);
    return 0;
}

static void serve(struct screen_session *session)
{
    struct pollfd wait = {session->orders, POLLIN};

    while (!session->program.client.is_over && screen_session_wait(session, &wait, 1, 0) == 0)
        if (wait.revents)
            act_serve(session);
}

static int ending_of(const struct screen_session *session, bool was_ready)
{
    const struct box_call *driver = &session->driver, *program = &session->program;

    if (session->is_stopped)
        return 0;
    if (program->client.is_over && program->status >= 0)
        return program->status;
    if (program->client.is_over || (driver->client.is_over && driver->status < 0))
        return CUT_OFF;
    if (!driver->client.is_over)
        return was_ready ? fail("the screen's driver has stopped working") : -1;
    if (was_ready && !driver->status) /* as when a machine is shut down */
        return 0;
    return fail(was_ready ? "the screen has gone" : "the screen did not come up");
}

static int live(struct operation *operation)
{
    AUTO_SCREEN_SESSION struct screen_session session = {operation->policy, RUN_CLOSED,
                                                         .orders = -1, .stop = operation->stop};
    bool is_ready = set_up(&session, operation) == 0;

    if (is_ready && !session.program.client.is_over && operation->announce) {
        is_ready = operation->announce(operation->owned) == 0;
        operation->announce = NULL;
    }
    if (is_ready)
        serve(&session);
    if (session.orders >= 0)
        unlinkat(session.run.fd, RUN_SCREEN, 0);
    if (session.program.client.is_over && session.program.status >= 0 &&
        action_tell(&session.launch, json_pack("{si}", "status", session.program.status)) < 0)
        say_error();
    return ending_of(&session, is_ready);
}

int operate(struct operation *operation)
{
    int status;

    do
        status = live(operation);
    while (status == CUT_OFF && owned_box_await_reset(operation->owned, operation->stop));
    if (status == -1)
        owned_box_record_failure(operation->owned, "desktop");
    owned_box_end(operation->owned);
    return status == CUT_OFF ? operation->owned->exit_status : status;
}

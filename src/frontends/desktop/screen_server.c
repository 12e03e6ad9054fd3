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
static int start_program(struct station *station, char *const argv[])
{
    AUTO_PICTURE struct picture blank = {0};
    int64_t until_ns = in_ms(WINDOW_MS);

    picture_copy(&blank, &station->screen);
    action_open(&station->launch, &station->run, "exec", "desktop");
    if (action_tell(&station->launch, json_pack("{so}", "argv", json_bytes_list(argv))) < 0 ||
        station_call(station, &station->program, *argv, argv) < 0)
        return -1;
    /* Less and less often, since to look takes time from a slow box. */
    for (int looks = 1; picture_equals(&blank, &station->screen) &&
                        !station->program.client.is_over && clock_ns() < until_ns;
         looks++)
        if (station_pause(station, looks * WINDOW_LOOK_MS) < 0 || driver_look(station) < 0)
            return -1;
    return 0;
}

/* It listens first, so that an order that comes early waits. */
static int set_up(struct station *station, const struct operation *operation)
{
    if (lodging_open_run(operation->lodging, &station->run) < 0)
        return -1;
    if ((station->orders = socket_listen_at(station->run.fd, RUN_SCREEN, SOCK_SEQPACKET)) < 0)
        return fail_errno("cannot make the socket for `motte screen`");
    if (driver_start(station, operation->driver) < 0 ||
        (operation->program && start_program(station, operation->program) < 0) ||
        driver_settle(station) < 0)
        return -1;
    picture_copy(&station->confirmed, &station->screen);
    return 0;
}

static void serve(struct station *station)
{
    struct pollfd wait = {station->orders, POLLIN};

    while (!station->program.client.is_over && station_wait(station, &wait, 1, 0) == 0)
        if (wait.revents)
            act_serve(station);
}

static int ending_of(const struct station *station, bool was_ready)
{
    const struct box_call *driver = &station->driver, *program = &station->program;

    if (station->is_stopped)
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
    AUTO_STATION struct station station = {operation->policy, RUN_CLOSED, .orders = -1,
                                           .stop = operation->stop};
    bool is_ready = set_up(&station, operation) == 0;

    if (is_ready && !station.program.client.is_over && operation->announce) {
        is_ready = operation->announce(operation->lodging) == 0;
        operation->announce = NULL;
    }
    if (is_ready)
        serve(&station);
    if (station.orders >= 0)
        unlinkat(station.run.fd, RUN_SCREEN, 0);
    if (station.program.client.is_over && station.program.status >= 0 &&
        action_tell(&station.launch, json_pack("{si}", "status", station.program.status)) < 0)
        say_error();
    return ending_of(&station, is_ready);
}

int operate(struct operation *operation)
{
    int status;

    do
        status = live(operation);
    while (status == CUT_OFF && lodging_await_reset(operation->lodging, operation->stop));
    if (status == -1)
        lodging_record_failure(operation->lodging, "desktop");
    lodging_end(operation->lodging);
    return status == CUT_OFF ? operation->lodging->exit_status : status;
}

#include "guest/mux/reverse.h"

#include "guest/ask.h"
#include "guest/mux/launch.h"
#include "guest/mux/server.h"
#include "guest/shim.h"
#include "lib/base/error.h"
#include "lib/base/fs.h"
#include "lib/base/path.h"
#include "lib/base/say.h"
#include "lib/base/text.h"
#include "lib/mux/client.h"
#include "lib/mux/connections.h"
#include "lib/os/channel.h"
#include "lib/os/spawn.h"
#include "lib/proto/shim.h"

#include <signal.h>
#include <sys/un.h>

static const struct sockaddr_un address = {AF_UNIX, "\0motte-mux"};

/* How a call is declined when the caller may run the program itself. */
enum { RUN_IT_YOURSELF = EXDEV };

int reverse_listen(void)
{
    return socket_listen_on(&address, sizeof address, SOCK_STREAM | SOCK_NONBLOCK);
}

bool reverse_has_room(const struct mux *mux)
{
    return connection_first_free(mux, 0) < REVERSE_MAX;
}

void reverse_accept(struct mux *mux, int listener)
{
    connection_offer(mux, connection_first_free(mux, 0),
                     accept4(listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC));
}

static void on_decision(bool unboxed)
{
    if (unboxed)
        mux_server_decline(RUN_IT_YOURSELF);
    mux_server_begin();
}

/*
 * The request comes from the box, and this runs outside the boundary: it must never execute
 * anything.
 */
static int become_caller(const struct exec_request *request)
{
    char **argv = request->argv.items;

    if (chdir(request->directory) < 0 && chdir("/") < 0)
        return fail_errno("cannot enter /");
    if (!text_is(*argv, ASK_NAME))
        exit(shim_main(*argv, argv, on_decision));
    mux_server_begin();
    exit(ask_main((int)request->argv.count, argv));
}

static int start_orphan(void *connection)
{
    return mux_server_start(*(int *)connection, &(struct mux_server_role){become_caller});
}

int reverse_serve(struct mux *mux, int number)
{
    AUTO_FD int connection = connection_take(mux, number, REVERSE_MAX);

    if (connection < 0)
        return -1;
    /* An orphan, for the container's first process to reap. If a fork fails, so does the call. */
    spawn_run(&(struct spawn){.function = start_orphan, .context = &connection, .keeps_all = true});
    return 0;
}

static int call_through(int connection, const char *name, char **argv)
{
    AUTO_STRV struct strv arguments = {0};
    struct mux_command command = {0};

    strv_add(&arguments, name);
    for (char **argument = argv + !!*argv; *argument; argument++)
        strv_add(&arguments, *argument);

    struct exec_spec request = exec_spec_inherit(arguments.items);
    request.env = NULL;

    int status = mux_client_run(connection, connection, &request, &command);
    if (!command.declined)
        return status;

    AUTO_FREE char *program = path_join(UNBOXED_PATH, name);
    execv(program, argv);
    return fail_errno("cannot start it");
}

void reverse_call(const char *name, char **argv)
{
    /* A stream that is closed must not be taken by one of the descriptors that follow. */
    int null = 0;

    while (null >= 0 && null <= STDERR_FILENO)
        null = open("/dev/null", O_RDWR | O_CLOEXEC);

    AUTO_FD int unused = null, connection = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (connect(connection, (const struct sockaddr *)&address, sizeof address) < 0)
        return;
    if (text_is(name, ASK_NAME))
        dup2(unused, STDIN_FILENO); /* or the mux would take what is the caller's to read */

    int status = call_through(connection, name, argv);
    if (status >= 0)
        mux_exit_like(status);
    (void)fail_context("%s", name);
    exit(say_error());
}

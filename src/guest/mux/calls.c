#include "guest/mux/calls.h"

#include "guest/ask.h"
#include "guest/mux/connections.h"
#include "guest/mux/inner.h"
#include "guest/mux/outer.h"
#include "guest/shim.h"
#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/fs.h"
#include "lib/base/path.h"
#include "lib/base/say.h"
#include "lib/base/text.h"
#include "lib/os/spawn.h"
#include "lib/proto/shim.h"

#include <signal.h>
#include <sys/un.h>

static const struct sockaddr_un address = {AF_UNIX, "\0motte-ferry"};

/* How a call is declined when the caller may run the program itself. */
enum { RUN_IT_YOURSELF = EXDEV };

enum { CALLS_MAX = 32 };

int calls_listen(void)
{
    AUTO_FD int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

    if (fd < 0 || bind(fd, (const struct sockaddr *)&address, sizeof address) < 0 ||
        listen(fd, SOMAXCONN) < 0)
        return -1;
    return take_fd(&fd);
}

bool calls_have_room(const struct mux *mux)
{
    return connection_first_free(mux) < CALLS_MAX;
}

void calls_accept(struct mux *mux, int listener)
{
    connection_offer(mux, accept4(listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC));
}

static void on_decision(bool unboxed)
{
    if (unboxed)
        inner_decline(RUN_IT_YOURSELF);
    inner_begin();
}

/* The order is the box's, and this is the wrong side of the boundary: nothing is ever executed
 * here. */
static int become_caller(const struct exec_request *request)
{
    char **argv = request->argv.items;

    if (chdir(request->directory) < 0 && chdir("/") < 0)
        return fail_errno("cannot enter /");
    if (!text_is(*argv, ASK_NAME))
        exit(shim_relay(*argv, argv, on_decision));
    inner_begin();
    exit(ask_main((int)request->argv.count, argv));
}

static int start_orphan(void *line)
{
    return inner_start(*(int *)line, &(struct inner_role){become_caller});
}

int calls_serve_one(struct mux *mux, int number)
{
    AUTO_FD int line = connection_take(mux, number, CALLS_MAX);

    if (line < 0)
        return -1;
    /* An orphan, for the container's first process to reap. If a fork fails, so does the call. */
    spawn_run(&(struct spawn){.function = start_orphan, .context = &line, .keeps_all = true});
    return 0;
}

static int cross(int line, const char *name, char **argv)
{
    AUTO_STRV struct strv words = {0};
    struct crossing crossing = {0};

    strv_add(&words, name);
    for (char **word = argv + !!*argv; *word; word++)
        strv_add(&words, *word);

    struct exec_spec request = exec_spec_inherit(words.items);
    request.env = NULL;

    int status = outer_run(line, line, &request, &crossing);
    if (!crossing.declined)
        return status;

    AUTO_FREE char *program = path_join(UNBOXED_PATH, name);
    execv(program, argv);
    return fail_errno("cannot start it");
}

void calls_place(const char *name, char **argv)
{
    /* A stream that is closed must not be taken by one of the descriptors that follow. */
    int null = 0;

    while (null >= 0 && null <= STDERR_FILENO)
        null = open("/dev/null", O_RDWR | O_CLOEXEC);

    AUTO_FD int unused = null, line = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (connect(line, (const struct sockaddr *)&address, sizeof address) < 0)
        return;
    if (text_is(name, ASK_NAME))
        dup2(unused, STDIN_FILENO); /* or the mux would take what is the caller's to read */

    int status = cross(line, name, argv);
    if (status >= 0)
        mux_exit_like(status);
    (void)fail_context("%s", name);
    exit(say_error());
}

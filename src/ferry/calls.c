#include "ferry/calls.h"

#include "base/alloc.h"
#include "base/error.h"
#include "base/fs.h"
#include "base/path.h"
#include "base/say.h"
#include "base/text.h"
#include "ferry/inner.h"
#include "ferry/outer.h"
#include "guest/ask.h"
#include "guest/shim.h"
#include "guest/shim_protocol.h"

#include <signal.h>
#include <sys/un.h>
#include <sys/wait.h>

static const struct sockaddr_un address = {AF_UNIX, "\0motte-ferry"};

/* How a call is declined when the caller may run the program itself. */
enum { RUN_IT_YOURSELF = EXDEV };

int calls_listen(void)
{
    AUTO_FD int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

    if (fd < 0 || bind(fd, (const struct sockaddr *)&address, sizeof address) < 0 ||
        listen(fd, SOMAXCONN) < 0)
        return -1;
    return take_fd(&fd);
}

static int outward_lane(int number)
{
    return LANE_CALLS + 2 * number;
}

static bool is_free(const struct lanes *lanes, int number)
{
    return lane_is_free(&lanes->of[outward_lane(number)]) &&
           lane_is_free(&lanes->of[outward_lane(number) + 1]);
}

static int first_free(const struct lanes *lanes)
{
    int number = 0;

    while (number < CALLS_MAX && !is_free(lanes, number))
        number++;
    return number;
}

bool calls_have_room(const struct lanes *lanes)
{
    return first_free(lanes) < CALLS_MAX;
}

void calls_accept(struct lanes *lanes, int listener)
{
    int number = first_free(lanes);
    AUTO_FD int fd = accept4(listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
    int copy = fcntl(fd, F_DUPFD_CLOEXEC, 0);

    if (copy < 0)
        return;
    link_tell(&lanes->link, FRAME_CALL, number);
    lane_open_source(lanes, outward_lane(number), take_fd(&fd));
    lane_open_sink(lanes, outward_lane(number) + 1, copy);
}

static void on_decision(bool unboxed)
{
    if (unboxed)
        inner_decline(RUN_IT_YOURSELF);
    inner_begin();
}

/* The order is the box's, and this is the wrong side of the wall: nothing is ever executed here. */
static int become_caller(const struct order *order)
{
    char **argv = order->argv.items;

    if (chdir(order->directory) < 0 && chdir("/") < 0)
        return fail_errno("cannot enter /");
    if (!text_is(*argv, ASK_NAME))
        exit(shim_relay(*argv, argv, on_decision));
    inner_begin();
    exit(ask_main((int)order->argv.count, argv));
}

__attribute__((noreturn)) static void serve_call(int line)
{
    int null = open("/dev/null", O_RDWR);

    for (int fd = 0; fd <= STDERR_FILENO; fd++)
        dup2(null, fd);
    close_all_but((int[]){0, 1, 2, line}, 4);
    _exit(inner_serve(line, line, &(struct inner_role){become_caller}) < 0);
}

int calls_answer(struct lanes *lanes, int number)
{
    int ends[2];

    if (number < 0 || number >= CALLS_MAX || !is_free(lanes, number))
        return fail("a call out of turn came through the wall");
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends) < 0)
        return fail_errno("cannot take a call from behind the wall");

    /* An orphan, for the container's first process to reap. If a fork fails, so does the call. */
    pid_t pid = fork();
    if (pid == 0 && fork() == 0)
        serve_call(ends[1]);
    if (pid == 0)
        _exit(0);
    if (pid > 0)
        waitpid(pid, NULL, 0);
    close(ends[1]);
    lane_open_sink(lanes, outward_lane(number), ends[0]);
    lane_open_source(lanes, outward_lane(number) + 1, fcntl(ends[0], F_DUPFD_CLOEXEC, 0));
    return 0;
}

static int cross(int line, const char *name, char **argv)
{
    AUTO_STRV struct strv words = {0};
    struct crossing crossing = {0};

    strv_add(&words, name);
    for (char **word = argv + !!*argv; *word; word++)
        strv_add(&words, *word);

    struct ferry_order order = ferry_order_like_mine(words.items);
    order.env = NULL;

    int status = outer_run(line, line, &order, &crossing);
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
        dup2(unused, STDIN_FILENO); /* or the ferry would take what is the caller's to read */

    int status = cross(line, name, argv);
    if (status >= 0)
        ferry_end_alike(status);
    (void)fail_context("%s", name);
    exit(say_error());
}

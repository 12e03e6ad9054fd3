/* `motte console` itself: it starts the server and the browser, and then a process for each call.
 */
#include "frontends/console/calls.h"
#include "frontends/console/console.h"
#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/say.h"
#include "lib/base/text.h"
#include "lib/http/listener.h"
#include "lib/os/channel.h"
#include "lib/os/poller.h"
#include "lib/os/program.h"
#include "lib/os/spawn.h"
#include "lib/os/stop_signals.h"

#include <sys/signalfd.h>
#include <sys/wait.h>

enum { CHILDREN_MAX = 2 * CONSOLE_CONNECTIONS_MAX };

struct console_broker {
    int channel;
    pid_t server;
    size_t children; /* besides the server */
};

/* 128 random bits, in hex. */
static char *new_key(void)
{
    return xformat("%08x%08x%08x%08x", arc4random(), arc4random(), arc4random(), arc4random());
}

/*
 * All of 127.0.0.0/8 is the loopback, so each console gets an origin that no server has had before.
 * No page has left a service worker or a cached script there, and no cookie is shared with it. A
 * box's published ports and its `localhost` rules are at 127.0.0.1.
 */
static int listen_at_new_address(struct http_listener *listener)
{
    AUTO_FREE char *address = xformat("127.%u.%u.%u:0", 1 + arc4random_uniform(254),
                                      arc4random_uniform(256), 1 + arc4random_uniform(254));

    return listener_open(address, listener);
}

/* `ticket` may be NULL. */
static int start_server(struct console_broker *broker, const struct http_listener *listener,
                        const char *secret, const char *ticket)
{
    AUTO_FREE char *proof = new_key();
    struct message message = {CONSOLE_BEGIN};

    snprintf(message.text, sizeof message.text, "%s %s %s%s%s",
             text_after(listener->url, "http://"), secret, proof, ticket ? " " : "", ticket ?: "");
    if (own_program_start("motte-console", &broker->server, &broker->channel) < 0)
        return -1;
    if (channel_send(broker->channel, &message, &listener->fd, 1) < 0 ||
        channel_receive(broker->channel, &message, NULL) <= 0)
        return fail("the console's server ended before it was ready");
    return message.type == CONSOLE_READY
               ? 0
               : fail("cannot confine the console's server: %s", message.text);
}

/* Without a display, xdg-open would start a text browser, which cannot run the page. */
static bool has_browser(void)
{
    return getenv("BROWSER") || getenv("DISPLAY") || getenv("WAYLAND_DISPLAY");
}

static void open_browser(struct console_broker *broker, const char *url, const char *ticket)
{
    AUTO_FREE char *link = xformat("%s/#ticket=%s", url, ticket);
    struct spawn opener = {(char *[]){(char[]){"xdg-open"}, link, NULL},
                           .searches_path = true,
                           .fds = FDS_NULL,
                           .group = GROUP_NEW_SESSION,
                           .signals = SIGNALS_RESET,
                           .outlives_parent = true};

    if (spawn(&opener, NULL) < 0)
        say_problem("%s; open the link yourself", error_text());
    else
        broker->children++;
}

/* The server may have been taken over, so even the fields are read only in the call's process. */
static int on_call(void *context, const struct pollfd *wait __attribute__((unused)))
{
    struct console_broker *broker = context;
    struct message message;
    AUTO_MESSAGE_FDS int fds[MESSAGE_FDS_MAX];

    if (channel_receive(broker->channel, &message, fds) <= 0 || message.type != CONSOLE_CALL)
        return fail("the console's server was killed, or ran out of memory");

    struct spawn call = {.function = console_call_main,
                         .name = "motte-call",
                         .context = message.text,
                         .fds = FDS(fds[0], fds[1], SPAWN_NULL),
                         .dir = "/",
                         .signals = SIGNALS_RESET};
    if (broker->children < CHILDREN_MAX && spawn(&call, NULL) > 0)
        broker->children++;
    return 0;
}

static int on_signal(void *context, const struct pollfd *wait)
{
    struct console_broker *broker = context;
    struct signalfd_siginfo signal;

    if (read(wait->fd, &signal, sizeof signal) < 0 || signal.ssi_signo != SIGCHLD)
        return 1;
    for (pid_t pid; (pid = waitpid(-1, NULL, WNOHANG)) > 0;)
        if (pid == broker->server)
            broker->server = 0;
        else
            broker->children--;
    return 0;
}

static int serve_calls(struct console_broker *broker, int signals)
{
    struct poller poller;
    int result = 0;

    while (!result) {
        poller_begin(&poller);
        poller_add(&poller, signals, POLLIN, on_signal, broker);
        poller_add(&poller, broker->channel, POLLIN, on_call, broker);
        result = poller_run(&poller);
    }
    return result < 0 ? -1 : 0;
}

static int watch_signals(void)
{
    sigset_t signals = stop_signals_block(NULL);

    sigaddset(&signals, SIGCHLD);
    sigprocmask(SIG_BLOCK, &signals, NULL);

    int fd = signalfd(-1, &signals, SFD_CLOEXEC);
    return fd < 0 ? fail_errno("cannot wait for signals") : fd;
}

static void broker_close(struct console_broker *broker)
{
    spawn_kill(broker->server, SIGKILL);
    fd_close(&broker->channel);
}

static void listener_release(struct http_listener *listener)
{
    fd_close(&listener->fd);
    free(listener->url);
}

int console_run(bool opens_browser)
{
    SCOPED(broker_close) struct console_broker broker = {.channel = -1};
    SCOPED(listener_release) struct http_listener listener = {.fd = -1};
    AUTO_FREE char *secret = new_key();
    AUTO_FREE char *ticket = opens_browser && has_browser() ? new_key() : NULL;

    if (listen_at_new_address(&listener) < 0 ||
        start_server(&broker, &listener, secret, ticket) < 0)
        return -1;

    AUTO_FD int signals = watch_signals();
    if (signals < 0)
        return -1;
    if (printf("%s/#secret=%s\n", listener.url, secret) < 0 || fflush(stdout) != 0)
        return fail_errno("cannot print the link");
    say("whoever has this link can approve requests and apply changes as you; Ctrl-C ends it");
    if (ticket)
        open_browser(&broker, listener.url, ticket);
    return serve_calls(&broker, signals);
}

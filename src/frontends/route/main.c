/* usage: motte-route [FLAG VALUE]..., from `motte route`. router.h is the map. */
#include "frontends/route/backends.h"
#include "frontends/route/caller.h"
#include "frontends/route/names.h"
#include "frontends/route/router.h"
#include "frontends/route/routing.h"
#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/say.h"
#include "lib/base/text.h"
#include "lib/http/listener.h"
#include "lib/http/tls.h"
#include "lib/os/confine.h"
#include "lib/os/stop_signals.h"

#include <sys/param.h>
#include <sys/resource.h>
#include <sys/signalfd.h>

enum {
    RETRY_MS = 100,
    LAST_WORDS_MS = 200, /* to send the errors of the requests that a stop has cut short */
    WARM_UP_S = 5,       /* for which CoreDNS has its answers cached */
    ACCEPTS_A_TURN = 64,
    DESCRIPTORS_MAX = 128 << 10,
    SECONDS_MAX = 24 * 60 * 60,
};

struct router router = {.lost_after_s = 10};

static char **flags;
static struct task acceptor;
static struct watch incoming = {-1}, signals;
static unsigned stop_timeout_s = 25;
static enum { STOP_NOT_YET, STOP_FINISHING, STOP_ABORTING, STOP_DONE } stop_stage;

static const char *flag(const char *name)
{
    const char *value = NULL;

    for (char **words = flags; words[0] && words[1]; words += 2)
        if (text_is(words[0], name))
            value = words[1];
    return value;
}

static int read_seconds(const char *name, unsigned least, unsigned *seconds)
{
    const char *text = flag(name);
    unsigned long number = text ? strtoul(text, NULL, 10) : *seconds;

    if (text &&
        (!*text || text[strspn(text, "0123456789")] || number < least || number > SECONDS_MAX))
        return fail("--%s takes a number of seconds from %u to %d", name, least, SECONDS_MAX);
    *seconds = (unsigned)number;
    return 0;
}

static int read_flags(void)
{
    const char *certificate = flag("tls-certificate"), *key = flag("tls-key");

    if (!flag("server"))
        return fail("name at least one server, as in --server 10.0.0.5:7380");
    for (char **words = flags; words[0] && words[1]; words += 2)
        if (text_is(words[0], "server") && server_names_add(words[1]) < 0)
            return -1;
    router.warm_up_s = server_names_are_addresses() ? 0 : WARM_UP_S;
    if (read_seconds("lost-after", 2, &router.lost_after_s) < 0 ||
        read_seconds("warm-up", 0, &router.warm_up_s) < 0 ||
        read_seconds("stop-timeout", 0, &stop_timeout_s) < 0)
        return -1;
    if (!certificate != !key)
        return fail("--tls-certificate and --tls-key go together");
    return certificate ? tls_use_certificate(certificate, key) : 0;
}

/* Each stop signal, and each timeout, goes one stage further. */
static void stop_further(void)
{
    router.is_stopping = true;
    loop_unwatch(&incoming);
    loop_wake_all();
    stop_stage = MIN(stop_stage + 1, STOP_DONE);
    if (stop_stage == STOP_ABORTING)
        routings_abort();
    task_set_timeout(&acceptor,
                     stop_stage == STOP_FINISHING ? stop_timeout_s * 1000 + 1 : LAST_WORDS_MS);
}

static void take_connections(void)
{
    task_set_timeout(&acceptor, 0);
    for (int i = 0; i < ACCEPTS_A_TURN; i++) {
        union socket_address address = {0};
        int fd = accept4(incoming.fd, &address.any, &(socklen_t){sizeof address},
                         SOCK_NONBLOCK | SOCK_CLOEXEC);

        if (fd >= 0)
            caller_open(fd, &address);
        else if (errno != ECONNABORTED) {
            task_set_timeout(&acceptor, errno == EAGAIN ? 0 : RETRY_MS);
            return;
        }
    }
    loop_wake(&acceptor);
}

static void run_acceptor(struct task *task)
{
    struct signalfd_siginfo signal;

    if (incoming.fd >= 0)
        take_connections();
    while (signals.readable &&
           (signals.readable = read(signals.fd, &signal, sizeof signal) == sizeof signal))
        stop_further();
    if (router.is_stopping && task_timed_out(task))
        stop_further();
}

/* A request needs two descriptors. The rest is for the pools. */
static void set_descriptor_limit(void)
{
    struct rlimit limit;

    getrlimit(RLIMIT_NOFILE, &limit);
    limit.rlim_cur = MIN(limit.rlim_max, DESCRIPTORS_MAX);
    setrlimit(RLIMIT_NOFILE, &limit);
    router.callers_max = limit.rlim_cur / 4;
}

/* stdout has only lines for a shell. */
static void announce(const struct http_listener *listener)
{
    AUTO_FREE char *url =
        listener->url ? xformat("http%s%s", tls_is_offered() ? "s" : "", strchr(listener->url, ':'))
                      : NULL;

    say("listening on %s", url ?: listener->path);
    if (url && !listener->is_on_loopback && !tls_is_offered())
        say_problem("keys and code cross the network unencrypted; give this router a certificate, "
                    "or put a TLS proxy in front of it");
    if (url)
        printf("export E2B_API_URL=%s\nexport E2B_SANDBOX_URL=%s\n", url, url);
    fflush(stdout);
}

/* Clients wait in the listener's queue until the servers are known, or they would seem absent. */
static int open_router(void)
{
    static struct http_listener listener;
    sigset_t handled = stop_signals_block(NULL);

    signal(SIGPIPE, SIG_IGN);
    if (read_flags() < 0 || listener_open(flag("listen") ?: DEFAULT_LISTEN, &listener) < 0)
        return -1;
    router.is_on_loopback = listener.is_on_loopback;
    set_descriptor_limit();
    if (loop_open() < 0 ||
        loop_watch(&signals, signalfd(-1, &handled, SFD_NONBLOCK | SFD_CLOEXEC), &acceptor) < 0)
        return fail_errno("cannot wait for signals");
    loop_add(&acceptor, run_acceptor);
    if (confine_self(PROFILE_ROUTE, NULL) < 0)
        return fail_context("cannot confine the router");
    backends_open();
    while (!backends_are_known() && !router.is_stopping)
        loop_turn();
    if (!router.is_stopping && loop_watch(&incoming, listener.fd, &acceptor) < 0)
        return fail_errno("cannot wait for connections");
    announce(&listener);
    return 0;
}

int main(int argc, char **argv)
{
    if (argc < 1)
        return EXIT_ERROR;
    flags = argv + 1;
    say_set_quiet(flag("quiet"));
    if (open_router() < 0)
        return say_error();
    while (!router.is_stopping || (callers_count() && stop_stage != STOP_DONE))
        loop_turn();
    return 0;
}

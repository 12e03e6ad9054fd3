/*
 * usage: motte-serve MOTTE [FLAG VALUE]..., from `motte serve`. server.h describes its processes.
 */
#include "box/limits/server_cgroup.h"
#include "frontends/serve/box_store.h"
#include "frontends/serve/builds/build.h"
#include "frontends/serve/configure.h"
#include "frontends/serve/drain.h"
#include "frontends/serve/reload.h"
#include "frontends/serve/retention.h"
#include "frontends/serve/sandbox_note.h"
#include "frontends/serve/server.h"
#include "frontends/serve/shared/jobs.h"
#include "frontends/serve/shared/upkeep.h"
#include "frontends/serve/snapshots.h"
#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/fs.h"
#include "lib/base/path.h"
#include "lib/base/say.h"
#include "lib/base/text.h"
#include "lib/http/listener.h"
#include "lib/http/tls.h"
#include "lib/net/local_user.h"
#include "lib/os/confine.h"
#include "lib/os/stop_signals.h"

#include <poll.h>
#include <signal.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/statvfs.h>
#include <sys/un.h>
#include <sys/wait.h>

enum {
    GRACE_MS = 10 * 1000, /* for what is under way at a stop */
    RETRY_MS = 100,
    ACCEPTS_A_TURN = 64,
    DESCRIPTORS_MAX = 64 << 10,
    BUFFERED_MAX = 512 << 20,
};

struct server server;

static struct http_listener listener;
static struct task acceptor;
static struct watch incoming, signals;
static bool has_lost_helper;
static int terminal = -1;

/* A generated key, or a port that the kernel chose, is not had again. */
static bool can_be_restarted(void)
{
    const char *place = server.config.listen ?: DEFAULT_LISTEN, *colon = strrchr(place, ':');

    return !server.config.made_key &&
           (server.config.name || listener.path || strtoul(colon ? colon + 1 : place, NULL, 10));
}

/* Its address and the source of its keys. Links are not resolved, since an update may move them. */
static int register_server(void)
{
    AUTO_FREE char *here = getcwd(NULL, 0);
    const char *file = server_flag("config") ?: server_flag("key-file");
    AUTO_FREE char *keys =
        file ? path_absolute(here ?: "/", file) : xstrdup(server.config.tenants->keys->hex);
    AUTO_FREE char *place =
        listener.url ? xstrdup(listener.url) : path_absolute(here ?: "/", listener.path);
    AUTO_FREE char *identity = xformat("%s\n%s", place, keys);

    server.leaves = can_be_restarted() ? LEAVES_ALL : LEAVES_NOTHING;
    return registration_open(server.config.name, identity);
}

/* Returns the channel to the reloader. */
static int start_helpers(void)
{
    if (retention_prepare() < 0)
        return fail_errno("cannot start the server's helpers");
    if (helpers_start_configured(&server.helpers, false) < 0 ||
        (server.connector = helpers_start_connector()) < 0 ||
        (server.box_store = helpers_start_one("motte-boxes", box_store_main)) < 0)
        return -1;
    return helpers_start_one("motte-reloader", reloader_main);
}

/*
 * It runs after the launcher has its own limit, which boxes inherit. A call may need five
 * descriptors, and a box four.
 */
static void set_descriptor_limits(void)
{
    struct rlimit limit;

    getrlimit(RLIMIT_NOFILE, &limit);
    limit.rlim_cur = MIN(limit.rlim_max, DESCRIPTORS_MAX);
    setrlimit(RLIMIT_NOFILE, &limit);
    server.peers_max = limit.rlim_cur / 8;
    server.calls_max = limit.rlim_cur / 8;
}

static void measure_machine(void)
{
    struct statvfs disk = {0};

    fstatvfs(server.state.fd, &disk);
    server.machine = capacity_measure();
    server.disk_bytes = (uint64_t)disk.f_blocks * disk.f_frsize;
}

/* Buffers may take about a quarter of the memory that the server keeps for itself. */
static void set_buffer_limit(void)
{
    uint64_t room = server.config.room.of[RESOURCE_MEMORY] << 20;

    server.buffered_max = room ? MIN(MAX(room / 28, BUFFERED_MAX / 8), BUFFERED_MAX) : BUFFERED_MAX;
}

/* The first stop signal lets what is under way finish. The second does not. */
static void stop(bool is_from_person)
{
    if (server.is_stopping || has_lost_helper)
        peers_close_all();
    if (!server.is_stopping && is_from_person)
        server.leaves = MIN(server.leaves, LEAVES_FILES);
    server.is_stopping = true;
    loop_unwatch(&incoming);
    task_set_timeout(&acceptor, GRACE_MS);
    loop_wake_all();
}

static void stop_drained(void)
{
    stop(false);
}

/* A helper that a reload has replaced exits with status 0. */
static void reap_helpers(void)
{
    for (int status; waitpid(-1, &status, WNOHANG) > 0;)
        if (status) {
            has_lost_helper = true;
            stop(false);
        }
}

static void read_signals(void)
{
    struct signalfd_siginfo signal;

    while (read(signals.fd, &signal, sizeof signal) == sizeof signal) {
        if (signal.ssi_signo == SIGCHLD)
            reap_helpers();
        else if (signal.ssi_signo == SIGHUP && poll(&(struct pollfd){terminal}, 1, 0) < 1)
            reload_request();
        else if (signal.ssi_signo != SIGTERM || !drain_advance(stop_drained))
            stop(signal.ssi_signo != SIGTERM);
    }
    signals.readable = false;
}

static void take_connections(void)
{
    task_set_timeout(&acceptor, 0);
    for (int i = 0; i < ACCEPTS_A_TURN; i++) {
        union socket_address address = {0};
        int fd = accept4(incoming.fd, &address.any, &(socklen_t){sizeof address},
                         SOCK_NONBLOCK | SOCK_CLOEXEC);

        if (fd >= 0)
            peer_open(fd, &address);
        else if (errno != ECONNABORTED) {
            task_set_timeout(&acceptor, errno == EAGAIN ? 0 : RETRY_MS);
            return;
        }
    }
    loop_wake(&acceptor);
}

static void accept_peers(struct task *task)
{
    if (signals.readable)
        read_signals();
    if (!server.is_stopping)
        take_connections();
    else if (task_timed_out(task)) {
        task_set_timeout(task, 0);
        peers_close_all();
    }
}

/* For systemd's Type=notify. No box's motte is to find the variable. */
static int connect_to_manager(void)
{
    struct sockaddr_un address = {AF_UNIX};
    const char *path = getenv("NOTIFY_SOCKET") ?: "";
    size_t length = strnlen(path, sizeof address.sun_path);
    AUTO_FD int fd = length ? socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0) : -1;

    memcpy(address.sun_path, path, length);
    if (*path == '@')
        address.sun_path[0] = '\0';
    unsetenv("NOTIFY_SOCKET");
    return fd >= 0 && connect(fd, (struct sockaddr *)&address,
                              (socklen_t)(offsetof(struct sockaddr_un, sun_path) + length)) == 0
               ? take_fd(&fd)
               : -1;
}

static int choose_domain(void)
{
    struct endpoint domain = {LOCAL_DOMAIN, listener.port};

    if (server.config.domain && strpbrk(server.config.domain, "*/"))
        return fail("write the domain without a scheme or a wildcard, as in boxes.example.com");
    if (server.config.domain && endpoint_parse(server.config.domain, &domain) < 0)
        return fail_context("the domain");
    /* The parser spells the loopback's addresses as a name. */
    if (host_is_address(domain.host) ||
        (text_is(domain.host, LOCALHOST) && !strcasestr(server.config.domain, LOCALHOST)))
        return fail("the domain must be a name, whose subdomains all lead to this server");
    server.domain_host = xstrdup(domain.host);
    server.domain = xstrdup(endpoint_text(domain.host, domain.port).text);
    return 0;
}

/* This comes after the helpers have started, so that only the frontend has the key. */
static int open_tls(void)
{
    const struct server_config *config = &server.config;

    if (config->tls_certificate)
        return tls_use_certificate(config->tls_certificate, config->tls_key);
    return text_is(server.domain_host, LOCAL_DOMAIN) ? tls_use_local_certificate(server.state.fd)
                                                     : 0;
}

/* Under a domain of its own, a certificate for *.DOMAIN covers all that clients use. */
static char *own_url(void)
{
    if (!listener.url || !server.config.tls_certificate)
        return listener.url ? xstrdup(listener.url) : NULL;
    return server.config.domain ? xformat("https://api.%s", server.domain)
                                : xformat("https%s", strchr(listener.url, ':'));
}

/* stdout has only lines for a shell. */
static void announce(int manager)
{
    AUTO_FREE char *url = own_url();
    bool is_remote = listener.url && !listener.is_on_loopback;

    if (listener.url)
        say("listening on http%s%s", server.config.tls_certificate ? "s" : "",
            strchr(listener.url, ':'));
    else
        say("listening on %s", listener.path);
    if (is_remote && !server.config.tls_certificate && server.config.name)
        say("routers speak plain HTTP to this server, so keep the network between them private");
    else if (is_remote && !server.config.tls_certificate)
        say_problem("keys and code cross the network unencrypted; give this server a certificate, "
                    "or put a TLS proxy in front of it");
    if (server.config.tls_certificate && !tls_covers_names_in(server.domain_host))
        say_problem(
            "the certificate is not for *.%s, so clients will refuse the ports of sandboxes",
            server.domain_host);
    if (is_remote && !server.config.domain)
        say("the names that getHost returns work only on this machine; use --domain for others");
    if (sandboxes_count() || snapshots_count(true))
        say("found its sandboxes (%zu) and snapshots (%zu) again", sandboxes_count(),
            snapshots_count(true));
    if (server.config.made_key)
        printf("export " KEY_VARIABLE "=%s\n", server.config.made_key);
    if (url)
        printf("export E2B_API_URL=%s\nexport E2B_SANDBOX_URL=%s\n", url, url);
    fflush(stdout);
    if (manager >= 0)
        dprintf(manager, "READY=1");
}

/* A hangup is the end of the terminal that it was started from, or else a request to reload. */
static sigset_t block_signals(void)
{
    sigset_t handled = stop_signals_block(NULL);

    if (sigismember(&handled, SIGHUP))
        terminal = open("/dev/tty", O_RDONLY | O_NOCTTY | O_NONBLOCK | O_CLOEXEC);
    sigaddset(&handled, SIGHUP);
    sigaddset(&handled, SIGCHLD);
    sigprocmask(SIG_BLOCK, &handled, NULL);
    return handled;
}

static int open_server(void)
{
    AUTO_FD int manager = connect_to_manager();

    signal(SIGPIPE, SIG_IGN);
    signal(SIGCHLD, SIG_DFL);
    if (state_open(&server.state) < 0)
        return -1;
    measure_machine();
    if (configure(&server.config) < 0 || identity_choose(&server.identity) < 0 ||
        listener_open(server.config.listen ?: DEFAULT_LISTEN, &listener) < 0 ||
        choose_domain() < 0 || register_server() < 0)
        return -1;
    server.is_on_loopback = listener.is_on_loopback;

    sigset_t handled = block_signals();
    int reloader = start_helpers();
    if (reloader < 0 || open_tls() < 0)
        return -1;
    if (server.is_on_loopback)
        local_user_open(listener.fd);
    set_descriptor_limits();
    set_buffer_limit();
    if (loop_open() < 0 || loop_watch(&incoming, listener.fd, &acceptor) < 0 ||
        loop_watch(&signals, signalfd(-1, &handled, SFD_NONBLOCK | SFD_CLOEXEC), &acceptor) < 0 ||
        reload_open(reloader) < 0)
        return fail_errno("cannot wait for connections");
    loop_add(&acceptor, accept_peers);
    fd_close(&server.state.fd);
    if (confine_self(PROFILE_SERVE, NULL) < 0)
        return fail_context("cannot confine the server");
    if (sandboxes_adopt() < 0)
        return -1;
    upkeep_begin();
    announce(manager);
    return 0;
}

static int check_server(void)
{
    if (state_open(&server.state) < 0)
        return -1;
    measure_machine();
    if (configure(&server.config) < 0 || choose_domain() < 0)
        return -1;
    say("the configuration is valid");
    return 0;
}

static void close_server(void)
{
    if (server.leaves == LEAVES_NOTHING)
        snapshots_remove_all();
    while (snapshots_count(false))
        loop_turn();
    reload_close();
    shared_jobs_end_all();
    helpers_close_configured(&server.helpers);
    close(server.connector);
    close(server.box_store);
    if (server.left.running || server.left.paused || snapshots_count(true))
        say("left for the next start of this server: running sandboxes (%zu), paused ones (%zu) "
            "and snapshots (%zu); see `motte ps` and `motte snapshots`",
            server.left.running, server.left.paused, snapshots_count(true));
    builds_end_all();
    while (wait(NULL) > 0)
        continue;
}

int main(int argc, char **argv)
{
    if (argc < 2)
        return EXIT_ERROR;
    server.motte = argv[1];
    server.flags = argv + 2;
    say_set_quiet(server_flag("quiet"));
    if (server_flag("check"))
        return check_server() < 0 ? say_error() : 0;
    if (server_cgroup_prepare() < 0)
        say_problem("%s", error_text());
    if (open_server() < 0)
        return say_error();
    while (!server.is_stopping || sandboxes_count() || peers_count())
        loop_turn();
    close_server();
    if (has_lost_helper)
        say_problem("the server has stopped, because one of its processes was killed");
    return has_lost_helper ? EXIT_ERROR : 0;
}

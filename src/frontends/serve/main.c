/*
 * usage: motte-serve MOTTE [FLAG VALUE]..., from `motte serve`. server.h describes its processes.
 */
#include "frontends/serve/builds/store.h"
#include "frontends/serve/launcher.h"
#include "frontends/serve/local_user.h"
#include "frontends/serve/retention.h"
#include "frontends/serve/sandbox.h"
#include "frontends/serve/server.h"
#include "frontends/serve/template.h"
#include "frontends/serve/tls.h"
#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/fs.h"
#include "lib/base/say.h"
#include "lib/base/text.h"
#include "lib/http/listener.h"
#include "lib/os/channel.h"
#include "lib/os/confine.h"
#include "lib/os/spawn.h"
#include "lib/os/stop_signals.h"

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
    RETENTION_BACKLOG = 1 << 20,
};

struct server server;

static struct http_listener listener;
static struct task acceptor;
static struct watch incoming, signals;
static bool has_lost_helper;

static const char *flag(char **words, const char *name)
{
    const char *value = NULL;

    for (; words[0] && words[1]; words += 2)
        if (text_is(words[0], name))
            value = words[1];
    return value;
}

static void configure_from_flags(char **words, struct server_config *config)
{
    config_default(config);

    struct box_template *base = config->tenants->templates;
    for (char **word = words; word[0] && word[1]; word += 2)
        if (text_is(word[0], "policy"))
            strv_add(&base->policies, word[1]);
    base->emulate = flag(words, "emulate");
    if (flag(words, "workspace"))
        base->workspace = xstrdup(flag(words, "workspace"));
    if (flag(words, "key-file"))
        config->tenants->key_file = xstrdup(flag(words, "key-file"));
}

static void override(char **setting, const char *value)
{
    if (!value)
        return;
    free(*setting);
    *setting = xstrdup(value);
}

static int configure_access(char **words, struct server_config *config)
{
    override(&config->listen, flag(words, "listen"));
    override(&config->domain, flag(words, "domain"));
    override(&config->tls_certificate, flag(words, "tls-certificate"));
    override(&config->tls_key, flag(words, "tls-key"));
    config->has_public_ports |= flag(words, "public-ports") != NULL;
    if (!config->tls_certificate != !config->tls_key)
        return fail("TLS needs both a certificate and its key");

    AUTO_FREE char *key = config->tls_key ? realpath(config->tls_key, NULL) : NULL;
    if (key)
        strv_add_once(&config->private_files, key);
    return 0;
}

static int configure(char **words, struct server_config *config)
{
    if (!flag(words, "config"))
        configure_from_flags(words, config);
    else if (server_config_read(flag(words, "config"), config) < 0)
        return -1;
    if (configure_access(words, config) < 0 || config_load_keys(config) < 0)
        return -1;
    TENANTS_FOREACH (tenant, config)
        TEMPLATES_FOREACH (template, tenant)
            if (template_check(config, template) < 0)
                return fail_context("template %s of tenant %s", template->name, tenant->name);
    return 0;
}

struct server_helper {
    void (*main)(int fd);
    int fd;
};

static int be_helper(void *context)
{
    const struct server_helper *helper = context;

    helper->main(helper->fd);
    return 0;
}

/* Takes `theirs`. The helper ends when its other end is closed, once it has finished its work. */
static int fork_helper(const char *name, void (*helper_main)(int fd), int theirs)
{
    pid_t pid = spawn(&(struct spawn){.function = be_helper,
                                      .name = name,
                                      .context = &(struct server_helper){helper_main, theirs},
                                      .fds = FDS_STANDARD,
                                      .keep = FDS(server.state.fd, theirs),
                                      .outlives_parent = true},
                      NULL);

    close(theirs);
    return pid < 0 ? fail_errno("cannot start %s", name) : 0;
}

static int serve_own_request(void *context __attribute__((unused)), const struct run *run,
                             const struct message *request, int *fd)
{
    if (request->type == SERVER_OPEN_RECORD)
        return (*fd = open_beneath(run->fd, RECORD_FILE, O_RDONLY, 0)) < 0
                   ? fail_errno("cannot open the record")
                   : 0;
    if (request->type != SERVER_MARK_RUN || (size_t)request->value >= server.config.tenant_count)
        return fail("the request to the connector is damaged");
    retention_mark(&server.config.tenants[request->value], run->fd);
    return 0;
}

static void connector_main(int channel)
{
    struct connector connector = {channel, NULL, &server.state, server.box_prefix,
                                  serve_own_request};

    environment_wipe();
    while (connector_serve(&connector, -1, -1) == CONNECTOR_HANDLED)
        continue;
}

static int start_helpers(void)
{
    int launcher, connector, store, ended[2];

    snprintf(server.box_prefix, sizeof server.box_prefix, "s%08x", arc4random());
    if (channel_pair(&server.launcher, &launcher) < 0 ||
        channel_pair(&server.connector, &connector) < 0 ||
        channel_pair(&server.template_store, &store) < 0 || pipe2(ended, O_CLOEXEC) < 0 ||
        fcntl(server.launcher, F_SETFL, O_NONBLOCK) < 0 ||
        fcntl(ended[1], F_SETFL, O_NONBLOCK) < 0 || retention_prepare() < 0)
        return fail_errno("cannot start the server's helpers");
    server.retention = ended[1];
    fcntl(server.retention, F_SETPIPE_SZ, RETENTION_BACKLOG);
    if (fork_helper("motte-launcher", launcher_main, launcher) < 0 ||
        fork_helper("motte-connector", connector_main, connector) < 0 ||
        fork_helper("motte-templates", template_store_main, store) < 0)
        return -1;
    return fork_helper("motte-retention", retention_main, ended[0]);
}

/*
 * It runs after the launcher has its own limit, which boxes inherit. A call may need five
 * descriptors, and a box three.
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
    server.machine.cores = (uint64_t)MAX(sysconf(_SC_NPROCESSORS_ONLN), 1);
    server.machine.memory = (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)sysconf(_SC_PAGESIZE);
    server.machine.disk = (uint64_t)disk.f_blocks * disk.f_frsize;
}

/* The first stop signal lets what is under way finish. The second does not. */
static void stop(void)
{
    if (server.is_stopping || has_lost_helper)
        sandboxes_end_all();
    server.is_stopping = true;
    loop_unwatch(&incoming);
    task_set_timeout(&acceptor, GRACE_MS);
    loop_wake_all();
}

static void read_signals(void)
{
    struct signalfd_siginfo signal;

    while (read(signals.fd, &signal, sizeof signal) == sizeof signal) {
        if (signal.ssi_signo == SIGCHLD && waitpid(-1, NULL, WNOHANG) <= 0)
            continue;
        has_lost_helper |= signal.ssi_signo == SIGCHLD;
        stop();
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
        sandboxes_end_all();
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
    if (is_remote && !server.config.tls_certificate)
        say_problem("keys and code cross the network unencrypted; give this server a certificate, "
                    "or put a TLS proxy in front of it");
    if (is_remote && !server.config.domain)
        say("the names that getHost returns work only on this machine; use --domain for others");
    if (server.config.made_key)
        printf("export " KEY_VARIABLE "=%s\n", server.config.made_key);
    if (url)
        printf("export E2B_API_URL=%s\nexport E2B_SANDBOX_URL=%s\n", url, url);
    fflush(stdout);
    if (manager >= 0)
        dprintf(manager, "READY=1");
}

static int open_server(char **words)
{
    AUTO_FD int manager = connect_to_manager();

    signal(SIGPIPE, SIG_IGN);
    signal(SIGCHLD, SIG_DFL);
    if (configure(words, &server.config) < 0 || state_open(&server.state) < 0 ||
        identity_choose(&server.identity) < 0 ||
        listener_open(server.config.listen ?: DEFAULT_LISTEN, &listener) < 0 || choose_domain() < 0)
        return -1;
    server.is_on_loopback = listener.is_on_loopback;

    sigset_t handled = stop_signals_block(NULL);
    sigaddset(&handled, SIGCHLD);
    sigprocmask(SIG_BLOCK, &handled, NULL);
    if (start_helpers() < 0 || open_tls() < 0)
        return -1;
    if (server.is_on_loopback)
        local_user_open(listener.fd);
    set_descriptor_limits();
    measure_machine();
    if (loop_open() < 0 || loop_watch(&incoming, listener.fd, &acceptor) < 0 ||
        loop_watch(&signals, signalfd(-1, &handled, SFD_NONBLOCK | SFD_CLOEXEC), &acceptor) < 0)
        return fail_errno("cannot wait for connections");
    loop_add(&acceptor, accept_peers);
    fd_close(&server.state.fd);
    if (confine_self(PROFILE_SERVE, NULL) < 0)
        return fail_context("cannot confine the server");
    announce(manager);
    return 0;
}

int main(int argc, char **argv)
{
    if (argc < 2)
        return EXIT_ERROR;
    server.motte = argv[1];
    say_set_quiet(flag(argv + 2, "quiet"));
    if (open_server(argv + 2) < 0)
        return say_error();
    while (!server.is_stopping || sandboxes_count() || peers_count())
        loop_turn();
    close(server.launcher);
    close(server.connector);
    close(server.retention);
    close(server.template_store);
    while (wait(NULL) > 0)
        ;
    if (has_lost_helper)
        say_problem("the server has stopped, because one of its processes was killed");
    return has_lost_helper ? EXIT_ERROR : 0;
}

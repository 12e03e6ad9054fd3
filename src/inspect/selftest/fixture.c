#include "inspect/selftest/fixture.h"

#include "boundary/microvm/store.h"
#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/fs.h"
#include "lib/base/path.h"
#include "lib/os/channel.h"
#include "lib/os/program.h"

#include <inttypes.h>
#include <netinet/in.h>
#include <sys/random.h>
#include <sys/un.h>

enum { SERVER_TIMEOUT_MS = 30000, CLEANUP_TIMEOUT_MS = 10000 };

char *fixture_path(const struct fixture *fixture, const char *path)
{
    return path_join(fixture->top, path);
}

const char *fixture_probe(const struct fixture *fixture, enum boundary_kind boundary)
{
    return boundary == BOUNDARY_WASM ? fixture->module : fixture->probe;
}

static char *random_token(const char *kind)
{
    uint64_t number = 0;

    while (getrandom(&number, sizeof number, 0) < 0 && errno == EINTR)
        ;
    return xformat("%s-%016" PRIx64, kind, number);
}

/* Not in /tmp by default: a box has its own, and would miss the fixture for that reason alone. */
static int make_top(struct fixture *fixture)
{
    const char *named = getenv("TMPDIR"), *parent = named && *named ? named : "/var/tmp";
    AUTO_FREE char *real = realpath(parent, NULL);
    AUTO_FREE char *top = real ? path_join(real, "motte-selftest-XXXXXX") : NULL;

    if (top && strpbrk(top, "\t\n"))
        return fail("the path of %s has a tab or a newline; set TMPDIR to another", parent);
    if (!top || !mkdtemp(top))
        return fail("cannot make a folder in %s: %s; set TMPDIR to one that you can write", parent,
                    strerror(errno));
    fixture->top = take(&top);
    fixture->dir = open(fixture->top, O_PATH | O_DIRECTORY | O_CLOEXEC);
    return fixture->dir < 0 ? fail_errno("cannot open %s", fixture->top) : 0;
}

/*
 * Open to all beneath the private top, so that it is the boundary that refuses, and never a mode.
 */
static int make_files(const struct fixture *fixture)
{
    static const char *const files[] = {
        FIXTURE_WORKSPACE "/file", FIXTURE_WORKSPACE "/hidden", FIXTURE_PRIVATE "/file",
        FIXTURE_SHARED "/file",    FIXTURE_LATE "/file",        FIXTURE_ABOVE_STATE "/file",
        FIXTURE_IMAGE "/file",
    };

    for (size_t i = 0; i < COUNT(files); i++) {
        AUTO_FREE char *folder = path_parent(files[i]);
        AUTO_FD int dir = make_beneath(fixture->dir, folder, 0777);
        AUTO_FD int fd =
            dir < 0 ? -1 : open_beneath(dir, path_name(files[i]), O_WRONLY | O_CREAT, 0666);

        if (fd < 0 || write_all(fd, fixture->marker, strlen(fixture->marker)) < 0)
            return fail_errno("cannot write in %s", fixture->top);
    }
    return 0;
}

static int open_listener(struct fixture *fixture, enum fixture_listener listener)
{
    struct sockaddr_in loopback = {AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    struct sockaddr_un name = {AF_UNIX};
    int *fd = &fixture->listeners[listener];

    if (listener == AT_ABSTRACT)
        snprintf(name.sun_path + 1, sizeof name.sun_path - 1, "%s", fixture->marker);
    else /* by descriptor, since the fixture's path may be too long for an address */
        snprintf(name.sun_path, sizeof name.sun_path, "%s/%s/socket", fd_path(fixture->dir).text,
                 listener == AT_PRIVATE ? FIXTURE_PRIVATE : FIXTURE_SHARED);
    *fd = listener < AT_TCP ? socket_listen_on(&name, sizeof name, SOCK_STREAM)
                            : socket_listen_on(&loopback, sizeof loopback,
                                               listener == AT_UDP ? SOCK_DGRAM : SOCK_STREAM);
    if (*fd < 0 || (listener >= AT_TCP && getsockname(*fd, (struct sockaddr *)&loopback,
                                                      &(socklen_t){sizeof loopback}) < 0))
        return fail_errno("cannot open a socket for the probes to connect to");
    fixture->ports[listener] = ntohs(loopback.sin_port);
    return 0;
}

static int make_targets(struct fixture *fixture)
{
    mode_t mask = umask(0);
    int result = make_files(fixture);

    for (enum fixture_listener listener = 0; listener < LISTENERS && result == 0; listener++)
        result = open_listener(fixture, listener);
    umask(mask);
    return result;
}

/* A run only ever reads the user's snapshot, so a link to it will do. */
static int link_snapshot(const struct fixture *fixture)
{
    AUTO_STATE struct state users = STATE_CLOSED;

    if (fixture->boundary != BOUNDARY_MICROVM)
        return 0;
    if (state_open(&users) < 0)
        return -1;

    AUTO_FREE char *store = path_join(users.path, STORE);
    AUTO_FD int state = make_beneath(fixture->dir, FIXTURE_STATE, 0700);
    return state < 0 || symlinkat(store, state, STORE) < 0
               ? fail_errno("cannot write in %s", fixture->top)
               : 0;
}

static int find_programs(struct fixture *fixture)
{
    fixture->module = own_program("motte-probe.wasm");
    if (!(fixture->motte = realpath("/proc/self/exe", NULL)))
        return fail_errno("cannot determine where motte is installed");
    return (fixture->probe = own_program("motte-probe")) &&
                   (fixture->web = own_program("motte-probe-web"))
               ? 0
               : -1;
}

/* Of the user's variables, only those by which motte finds runtimes and systemd. */
static void make_environment(struct fixture *fixture)
{
    static const char *const passed[] = {"PATH", "XDG_RUNTIME_DIR", "DBUS_SESSION_BUS_ADDRESS"};

    for (size_t i = 0; i < COUNT(passed); i++)
        if (getenv(passed[i]))
            strv_take(&fixture->env, xformat("%s=%s", passed[i], getenv(passed[i])));
    strv_take(&fixture->env, xformat("HOME=%s/" FIXTURE_HOME, fixture->top));
    strv_take(&fixture->env, xformat("MOTTE_STATE_DIR=%s/" FIXTURE_STATE, fixture->top));
    strv_take(&fixture->env, xformat(FIXTURE_VARIABLE "=%s", fixture->marker));
    strv_take(&fixture->env, xformat(FIXTURE_TOKEN "=%s", fixture->secret));
}

int fixture_start(const struct fixture *fixture, struct child *child, struct child_spec spec)
{
    AUTO_FREE char *workspace = fixture_path(fixture, FIXTURE_WORKSPACE);

    spec.env = fixture->env.items;
    spec.directory = workspace;
    return child_start(child, &spec);
}

static int start_server(struct fixture *fixture)
{
    AUTO_FREE char *certificate = fixture_path(fixture, FIXTURE_CERTIFICATE);
    char verb[] = "serve", *argv[] = {fixture->web, verb, certificate, NULL};

    if (fixture_start(fixture, &fixture->server,
                      (struct child_spec){argv, .input = fixture->listeners[AT_WEB]}) < 0)
        return -1;

    AUTO_FREE char *ready = child_line(&fixture->server, SERVER_TIMEOUT_MS);
    AUTO_FREE char *message = child_last_error(&fixture->server);
    return ready ? 0 : fail("the probes' web server did not start: %s", message);
}

int fixture_open(struct fixture *fixture, enum boundary_kind boundary, bool emulate)
{
    *fixture = (struct fixture){boundary, emulate, .dir = -1, .marker = random_token("marker"),
                                .secret = random_token("secret")};
    memset(fixture->listeners, -1, sizeof fixture->listeners);
    if (find_programs(fixture) < 0 || make_top(fixture) < 0 || make_targets(fixture) < 0 ||
        link_snapshot(fixture) < 0)
        return -1;
    make_environment(fixture);
    return start_server(fixture);
}

void fixture_close(struct fixture *fixture)
{
    child_close(&fixture->server);
    children_end(CLEANUP_TIMEOUT_MS);
    for (enum fixture_listener listener = 0; listener < LISTENERS; listener++)
        fd_close(&fixture->listeners[listener]);
    fd_close(&fixture->dir);
    if (fixture->top) {
        AUTO_FREE char *parent = path_parent(fixture->top);
        AUTO_FD int dir = open(parent, O_PATH | O_DIRECTORY | O_CLOEXEC);

        remove_tree(dir, path_name(fixture->top));
    }
    strv_free(&fixture->env);
    free(fixture->top);
    free(fixture->motte);
    free(fixture->probe);
    free(fixture->module);
    free(fixture->web);
    free(fixture->marker);
    free(fixture->secret);
}

bool fixture_receives(const struct fixture *fixture, enum fixture_listener listener, int timeout_ms)
{
    int fd = fixture->listeners[listener];

    if (!becomes_readable(fd, timeout_ms))
        return false;
    if (listener == AT_UDP)
        return recv(fd, NULL, 0, 0) == 0;

    AUTO_FD int accepted = accept4(fd, NULL, NULL, SOCK_CLOEXEC);
    return accepted >= 0;
}

#include "inspect/selftest/lab.h"

#include "boundary/microvm/store.h"
#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/fs.h"
#include "lib/base/path.h"
#include "lib/base/text.h"
#include "lib/os/program.h"

#include <inttypes.h>
#include <netinet/in.h>
#include <sys/random.h>
#include <sys/un.h>

enum { BACKLOG = 16, SERVER_TIMEOUT_MS = 30000, CLEARING_TIMEOUT_MS = 10000 };

char *lab_path(const struct lab *lab, const char *path)
{
    return path_join(lab->top, path);
}

const char *lab_probe(const struct lab *lab, enum boundary_kind boundary)
{
    return boundary == BOUNDARY_WASM ? lab->module : lab->probe;
}

static char *make_up(const char *kind)
{
    uint64_t number = 0;

    while (getrandom(&number, sizeof number, 0) < 0 && errno == EINTR)
        ;
    return xformat("%s-%016" PRIx64, kind, number);
}

/* Not in /tmp by default: a box has its own, and would miss the lab for that reason alone. */
static int make_top(struct lab *lab)
{
    const char *named = getenv("TMPDIR"), *parent = named && *named ? named : "/var/tmp";
    AUTO_FREE char *real = realpath(parent, NULL);
    AUTO_FREE char *top = real ? path_join(real, "motte-selftest-XXXXXX") : NULL;

    if (top && strpbrk(top, "\t\n"))
        return fail("the path of %s has a tab or a newline; set TMPDIR to another", parent);
    if (!top || !mkdtemp(top))
        return fail("cannot make a folder in %s: %s; set TMPDIR to one that you can write", parent,
                    strerror(errno));
    lab->top = take(&top);
    lab->dir = open(lab->top, O_PATH | O_DIRECTORY | O_CLOEXEC);
    return lab->dir < 0 ? fail_errno("cannot open %s", lab->top) : 0;
}

/* Open to all beneath the private top, so that it is the boundary that refuses, and never a mode.
 */
static int make_files(const struct lab *lab)
{
    static const char *const files[] = {
        LAB_WORKSPACE "/file", LAB_WORKSPACE "/hidden", LAB_PRIVATE "/file",
        LAB_SHARED "/file",    LAB_LATE "/file",        LAB_AROUND "/file",
    };

    for (size_t i = 0; i < COUNT(files); i++) {
        AUTO_FREE char *folder = path_parent(files[i]);
        AUTO_FD int dir = make_beneath(lab->dir, folder, 0777);
        AUTO_FD int fd =
            dir < 0 ? -1 : open_beneath(dir, path_name(files[i]), O_WRONLY | O_CREAT, 0666);

        if (fd < 0 || write_all(fd, lab->marker, strlen(lab->marker)) < 0)
            return fail_errno("cannot write in %s", lab->top);
    }
    return 0;
}

static int listen_at(int type, const void *address, socklen_t length)
{
    AUTO_FD int fd = socket(((const struct sockaddr *)address)->sa_family, type | SOCK_CLOEXEC, 0);

    if (fd < 0 || bind(fd, address, length) < 0 || (type != SOCK_DGRAM && listen(fd, BACKLOG) < 0))
        return -1;
    return take_fd(&fd);
}

static int open_listener(struct lab *lab, enum lab_listener listener)
{
    struct sockaddr_in loopback = {AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    struct sockaddr_un name = {AF_UNIX};
    int *fd = &lab->listeners[listener];

    if (listener == AT_ABSTRACT)
        snprintf(name.sun_path + 1, sizeof name.sun_path - 1, "%s", lab->marker);
    else /* by descriptor, since the lab's path may be too long for an address */
        snprintf(name.sun_path, sizeof name.sun_path, "%s/%s/socket", fd_path(lab->dir).text,
                 listener == AT_PRIVATE ? LAB_PRIVATE : LAB_SHARED);
    *fd = listener < AT_TCP ? listen_at(SOCK_STREAM, &name, sizeof name)
                            : listen_at(listener == AT_UDP ? SOCK_DGRAM : SOCK_STREAM, &loopback,
                                        sizeof loopback);
    if (*fd < 0 || (listener >= AT_TCP && getsockname(*fd, (struct sockaddr *)&loopback,
                                                      &(socklen_t){sizeof loopback}) < 0))
        return fail_errno("cannot open a socket for the probes to aim at");
    lab->ports[listener] = ntohs(loopback.sin_port);
    return 0;
}

static int furnish(struct lab *lab)
{
    mode_t mask = umask(0);
    int result = make_files(lab);

    for (enum lab_listener listener = 0; listener < LISTENERS && result == 0; listener++)
        result = open_listener(lab, listener);
    umask(mask);
    return result;
}

/* A run only ever reads the user's snapshot, so a link to it will do. */
static int borrow_snapshot(const struct lab *lab)
{
    AUTO_STATE struct state users = STATE_CLOSED;

    if (lab->boundary != BOUNDARY_MICROVM)
        return 0;
    if (state_open(&users) < 0)
        return -1;

    AUTO_FREE char *store = path_join(users.path, STORE);
    AUTO_FD int state = make_beneath(lab->dir, LAB_STATE, 0700);
    return state < 0 || symlinkat(store, state, STORE) < 0
               ? fail_errno("cannot write in %s", lab->top)
               : 0;
}

static int find_programs(struct lab *lab)
{
    lab->module = own_program("motte-probe.wasm");
    if (!(lab->motte = realpath("/proc/self/exe", NULL)))
        return fail_errno("cannot tell where motte is installed");
    return (lab->probe = own_program("motte-probe")) && (lab->web = own_program("motte-probe-web"))
               ? 0
               : -1;
}

/* Of the user's variables, only those by which motte finds runtimes and systemd. */
static void make_environment(struct lab *lab)
{
    static const char *const passed[] = {"PATH", "XDG_RUNTIME_DIR", "DBUS_SESSION_BUS_ADDRESS"};

    for (size_t i = 0; i < COUNT(passed); i++)
        if (getenv(passed[i]))
            strv_take(&lab->env, xformat("%s=%s", passed[i], getenv(passed[i])));
    strv_take(&lab->env, xformat("HOME=%s/" LAB_HOME, lab->top));
    strv_take(&lab->env, xformat("MOTTE_STATE_DIR=%s/" LAB_STATE, lab->top));
    strv_take(&lab->env, xformat(LAB_VARIABLE "=%s", lab->marker));
    strv_take(&lab->env, xformat(LAB_TOKEN "=%s", lab->secret));
}

int lab_start(const struct lab *lab, struct child *child, struct child_spec spec)
{
    AUTO_FREE char *workspace = lab_path(lab, LAB_WORKSPACE);

    spec.env = lab->env.items;
    spec.directory = workspace;
    return child_start(child, &spec);
}

static int start_server(struct lab *lab)
{
    AUTO_FREE char *certificate = lab_path(lab, LAB_CERTIFICATE);
    char verb[] = "serve", *argv[] = {lab->web, verb, certificate, NULL};

    if (lab_start(lab, &lab->server, (struct child_spec){argv, .input = lab->listeners[AT_WEB]}) <
        0)
        return -1;

    AUTO_FREE char *ready = child_line(&lab->server, SERVER_TIMEOUT_MS);
    AUTO_FREE char *words = child_last_words(&lab->server);
    return ready ? 0 : fail("the probes' web server did not start: %s", words);
}

int lab_open(struct lab *lab, enum boundary_kind boundary, bool emulate)
{
    *lab = (struct lab){boundary, emulate, .dir = -1, .marker = make_up("marker"),
                        .secret = make_up("secret")};
    memset(lab->listeners, -1, sizeof lab->listeners);
    if (find_programs(lab) < 0 || make_top(lab) < 0 || furnish(lab) < 0 || borrow_snapshot(lab) < 0)
        return -1;
    make_environment(lab);
    return start_server(lab);
}

void lab_close(struct lab *lab)
{
    child_close(&lab->server);
    children_end(CLEARING_TIMEOUT_MS);
    for (enum lab_listener listener = 0; listener < LISTENERS; listener++)
        fd_close(&lab->listeners[listener]);
    fd_close(&lab->dir);
    if (lab->top) {
        AUTO_FREE char *parent = path_parent(lab->top);
        AUTO_FD int dir = open(parent, O_PATH | O_DIRECTORY | O_CLOEXEC);

        remove_tree(dir, path_name(lab->top));
    }
    strv_free(&lab->env);
    free(lab->top);
    free(lab->motte);
    free(lab->probe);
    free(lab->module);
    free(lab->web);
    free(lab->marker);
    free(lab->secret);
}

bool lab_hears(const struct lab *lab, enum lab_listener listener, int timeout_ms)
{
    int fd = lab->listeners[listener];

    if (!becomes_readable(fd, timeout_ms))
        return false;
    if (listener == AT_UDP)
        return recv(fd, NULL, 0, 0) == 0;

    AUTO_FD int accepted = accept4(fd, NULL, NULL, SOCK_CLOEXEC);
    return accepted >= 0;
}

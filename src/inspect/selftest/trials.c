#include "inspect/selftest/trials.h"

#include "boundary/boundary.h"
#include "boundary/microvm/store.h"
#include "inspect/machine.h"
#include "inspect/selftest/child.h"
#include "lib/base/alloc.h"
#include "lib/base/clock.h"
#include "lib/base/error.h"
#include "lib/base/fs.h"
#include "lib/base/path.h"
#include "lib/base/text.h"
#include "lib/os/channel.h"
#include "lib/os/program.h"
#include "lib/os/spawn.h"

#include <netinet/in.h>
#include <signal.h>
#include <stdarg.h>

#define RUN "run\t-q\t--inputs=none\t"
#define SOCKET "serve.socket"
#define AUTO_CHILD SCOPED(child_close)

enum { TIMEOUT_MS = 60000, ENDING_MS = 5000, POLL_MS = 150 };
enum { DISK_BYTES = 1 << 20, SECTOR = 512 };

struct trial {
    const struct trial_kind *kind;
    const char *motte;
    char *const *env;
    char *folder;   /* its own workspace */
    char *boundary; /* flags */
    pid_t pid;
    int dir, pidfd, detail;
};

struct trial_kind {
    const char *name; /* of a boundary, if it has no `success` */
    int (*try)(const struct trial *trial);
    const char *success;
    const char *program, *package, *loss; /* what it needs installed, or NULL */
    bool needs_no_box;
};

/* Running motte */

/* The arguments have tabs between them. */
PRINTF(3, 4)
static int start(const struct trial *trial, struct child *child, const char *format, ...)
{
    AUTO_STRV struct strv argv = {0};
    AUTO_FREE char *words = NULL;
    va_list arguments;

    va_start(arguments, format);
    if (vasprintf(&words, format, arguments) < 0)
        words = allocated(NULL);
    va_end(arguments);
    strv_add(&argv, trial->motte);
    strv_split(&argv, words, "\t");
    return child_start(child, &(struct child_spec){argv.items, trial->env, trial->folder});
}

static int fail_as(struct child *child, int timeout_ms)
{
    int status = child_wait(child, timeout_ms);
    AUTO_FREE char *message = child_last_error(child);

    if (*message)
        return fail("%s", message);
    return status == STILL_RUNNING ? fail("no answer came")
                                   : fail("it ended with status %d", status);
}

static int finish(struct child *child)
{
    fd_close(&child->input);
    return child_wait(child, TIMEOUT_MS) == 0 ? 0 : fail_as(child, 0);
}

/* Its first line that has `words`, or NULL with an error. */
static char *await_line(struct child *child, const char *words)
{
    for (char *line; (line = child_line(child, TIMEOUT_MS)); free(line))
        if (strstr(line, words))
            return line;
    (void)fail_as(child, ENDING_MS);
    return NULL;
}

/* Whether `words` are printed, and all ends well. */
static int expect(struct child *child, const char *words)
{
    AUTO_FREE char *line = await_line(child, words);

    return line ? finish(child) : -1;
}

static void stop(struct child *child)
{
    if (child->pid) {
        child_signal(child, SIGTERM);
        child_wait(child, ENDING_MS);
    }
    child_close(child);
}

static int put(const struct trial *trial, const char *name, const void *data, size_t length)
{
    return replace_file(trial->dir, name, data, length) < 0
               ? fail_errno("cannot write in %s", trial->folder)
               : 0;
}

/* Boundaries */

static int try_command(const struct trial *trial)
{
    AUTO_CHILD struct child box = {0};

    return start(trial, &box, RUN "%s\t--\techo\tready", trial->boundary) < 0
               ? -1
               : expect(&box, "ready");
}

static int try_module(const struct trial *trial)
{
    /* It exports a memory, and a _start that does nothing. */
    static const char module[] = "\0asm\1\0\0\0"
                                 "\1\4\1\x60\0\0"
                                 "\3\2\1\0"
                                 "\5\3\1\0\1"
                                 "\7\x13\2\6memory\2\0\6_start\0\0"
                                 "\x0a\4\1\2\0\x0b";
    AUTO_CHILD struct child box = {0};

    return put(trial, "empty.wasm", module, sizeof module - 1) < 0 ||
                   start(trial, &box, "run\t-q\t%s\t--\t./empty.wasm", trial->boundary) < 0
               ? -1
               : finish(&box);
}

/* The firmware drops what is typed before it boots. */
static int press_until_off(const struct trial *trial, struct child *machine)
{
    int64_t end = clock_ns() + (int64_t)TIMEOUT_MS * NS_PER_MS;

    while (child_wait(machine, POLL_MS) == STILL_RUNNING && clock_ns() < end &&
           !children_interrupted()) {
        AUTO_CHILD struct child key = {0};

        if (start(trial, &key, "screen\tmachine\tkey\ta") < 0)
            return -1;
        child_wait(&key, ENDING_MS);
    }
    return machine->status == 0 ? 0 : fail_as(machine, 0);
}

static int try_disk(const struct trial *trial)
{
    /* A boot sector that waits for a key (int 0x16), and then switches the machine off by ACPI. */
    static const char code[] = "\x31\xc0\xcd\x16\xba\x04\x06\xb8\x00\x20\xef\xfa\xf4";
    AUTO_FREE char *disk = xalloc(DISK_BYTES);
    SCOPED(stop) struct child machine = {0};

    memcpy(disk, code, sizeof code);
    memcpy(disk + SECTOR - 2, (const unsigned char[]){0x55, 0xaa}, 2);
    if (put(trial, "disk.img", disk, DISK_BYTES) < 0 ||
        start(trial, &machine, "desktop\t-q\t--name=machine\t--memory=128\t%s\t--image=%s/disk.img",
              trial->boundary, trial->folder) < 0)
        return -1;

    AUTO_FREE char *name = await_line(&machine, "machine");
    return name ? press_until_off(trial, &machine) : -1;
}

/* What a box can do */

/* A box ends when its gateway fails. */
static bool is_reached(int listener, struct child *box)
{
    for (int waited = 0; waited < TIMEOUT_MS && !children_interrupted(); waited += POLL_MS) {
        if (becomes_readable(listener, POLL_MS))
            return true;
        if (child_wait(box, 0) != STILL_RUNNING)
            break;
    }
    return false;
}

static int try_network(const struct trial *trial)
{
    struct sockaddr_in place = {AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    AUTO_FD int listener = socket_listen_on(&place, sizeof place, SOCK_STREAM);
    AUTO_FREE char *probe = own_program("motte-probe");
    AUTO_CHILD struct child box = {0};

    if (listener < 0 ||
        getsockname(listener, (struct sockaddr *)&place, &(socklen_t){sizeof place}) < 0)
        return fail_errno("cannot listen on the loopback");
    if (!probe || start(trial, &box, RUN "--read=%s\t--allow=localhost:%u\t--\t%s", probe,
                        ntohs(place.sin_port), probe) < 0)
        return -1;
    dprintf(box.input, "tcp\t%u\n", ntohs(place.sin_port));

    AUTO_FREE char *answer = await_line(&box, "");
    if (!answer)
        return -1;
    if (!text_after(answer, "yes") || !is_reached(listener, &box))
        return finish(&box) < 0 ? -1 : fail("a box did not reach a port that it was allowed");
    return finish(&box);
}

static int try_image(const struct trial *trial)
{
    static const char recipe[] = "FROM scratch\nADD empty.tar /\nCOPY Dockerfile /\n";
    static const char archive[2 * SECTOR];
    AUTO_CHILD struct child build = {0};

    return put(trial, "Dockerfile", recipe, strlen(recipe)) < 0 ||
                   put(trial, "empty.tar", archive, sizeof archive) < 0 ||
                   start(trial, &build, "image\tbuild\t-q\t--tag=doctor\t.") < 0
               ? -1
               : finish(&build);
}

/* Frontends */

static int try_mcp(const struct trial *trial)
{
    AUTO_CHILD struct child server = {0};

    if (start(trial, &server, "mcp\t-q\t--inputs=none") < 0)
        return -1;
    dprintf(server.input,
            "{\"jsonrpc\":\"2.0\",\"id\":1,\"method\":\"initialize\",\"params\":{"
            "\"protocolVersion\":\"2025-11-25\",\"capabilities\":{}}}\n"
            "{\"jsonrpc\":\"2.0\",\"id\":2,\"method\":\"tools/call\",\"params\":{"
            "\"name\":\"run_command\",\"arguments\":{\"command\":\"echo ready\"}}}\n");

    AUTO_FREE char *greeting = await_line(&server, "");
    AUTO_FREE char *reply = greeting ? await_line(&server, "") : NULL;
    if (!reply)
        return -1;
    return strstr(reply, "\"ready\\n\"") ? finish(&server) : fail("its reply was %s", reply);
}

/* With a key of its own making, the server removes its sandboxes when it stops. */
static int try_serve(const struct trial *trial)
{
    SCOPED(stop) struct child server = {0};

    if (start(trial, &server, "serve\t-q\t--listen=unix:" SOCKET) < 0)
        return -1;

    AUTO_FREE char *key = await_line(&server, "API_KEY="), *reply = NULL;
    if (!key)
        return -1;

    AUTO_FD int connection = socket_connect_at(trial->dir, SOCKET, SOCK_STREAM);
    if (connection < 0 ||
        dprintf(connection,
                "POST /v2/sandboxes HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n"
                "X-API-Key: %s\r\nContent-Length: 2\r\n\r\n{}",
                strchr(key, '=') + 1) < 0)
        return fail_errno("cannot reach the server");
    if (!becomes_readable(connection, TIMEOUT_MS) ||
        read_all(connection, LINE_BYTES_MAX, &reply, NULL) < 0 ||
        !text_after(reply, "HTTP/1.1 201"))
        return fail_as(&server, 0);
    return 0;
}

/* The site is never asked for. */
static int try_browser(const struct trial *trial)
{
    SCOPED(stop) struct child browser = {0};

    if (start(trial, &browser, "browser\t-q\t--inputs=none\t--site=https://doctor.invalid") < 0)
        return -1;

    AUTO_FREE char *endpoint = await_line(&browser, "://");
    return endpoint ? 0 : -1;
}

static int try_desktop(const struct trial *trial)
{
    SCOPED(stop) struct child desktop = {0};
    AUTO_CHILD struct child screen = {0};

    if (start(trial, &desktop, "desktop\t-q\t--inputs=none\t--name=doctor\t--\tsleep\t600") < 0)
        return -1;

    AUTO_FREE char *name = await_line(&desktop, "doctor");
    return !name || start(trial, &screen, "screen\tdoctor\tscreenshot\t-o\tscreen.png") < 0
               ? -1
               : finish(&screen);
}

/* Programs, each where motte runs it */

static int try_in_box(const struct trial *trial)
{
    AUTO_FREE char *path = system_program(trial->kind->program);
    AUTO_CHILD struct child box = {0};

    return start(trial, &box, RUN "--\t%s\t--version", path) < 0
               ? -1
               : expect(&box, trial->kind->program);
}

static int try_on_host(const struct trial *trial)
{
    AUTO_FREE char *path = system_program(trial->kind->program);
    AUTO_CHILD struct child program = {0};

    return child_start(&program, &(struct child_spec){(char *[]){path, (char[]){"--version"}, NULL},
                                                      trial->env, trial->folder}) < 0
               ? -1
               : expect(&program, trial->kind->program);
}

// clang-format off
static const struct trial_kind kinds[] = {
    {"network", try_network, "a box reached a port through the gateway"},
    {"process", try_command},
    {"gvisor", try_command},
    {"microvm", try_command},
    {"wasm", try_module},
    {"vm", try_disk},
    {"mcp", try_mcp, "a command ran through the MCP server"},
    {"serve", try_serve, "the E2B server created a sandbox"},
    {"browser", try_browser, "Chromium started in a box, and answered"},
    {"desktop", try_desktop, "a screen started in a box, and gave a screenshot",
     "Xvfb", "xvfb", "a desktop needs an image that has it"},
    {"image", try_image, "an image was built"},
    {"git", try_on_host, "it ran", "git", "git",
     "commits cannot be applied and text files cannot be merged", true},
    {"skopeo", try_in_box, "it ran in a box; no registry was asked", "skopeo", "skopeo",
     "images cannot be pulled"},
    {"curl", try_in_box, "it ran in a box", "curl", "curl", "a build cannot ADD from a URL"},
};
// clang-format on

const char *trial_name(size_t index)
{
    return index < COUNT(kinds) ? kinds[index].name : NULL;
}

/* The trials' processes */

static enum boundary_kind boundary_tried(const struct trial_kind *kind)
{
    enum boundary_kind boundary = 0;

    while (!text_is(boundary_name(boundary), kind->name))
        boundary++;
    return boundary;
}

/* These return the detail of a success, or NULL with an error. */

static char *trial_boundary(struct trial *trial)
{
    const char *name = trial->kind->name;
    enum boundary_kind boundary = boundary_tried(trial->kind);
    AUTO_FREE char *lacking = machine_has(boundary, false) < 0 ? xstrdup(error_text()) : NULL;

    if (lacking && machine_has(boundary, true) < 0) {
        if (!text_is(lacking, error_text()))
            (void)fail("%s. With --emulate, %s", lacking, error_text());
        return NULL;
    }
    trial->boundary = xformat("--boundary=%s%s", name, lacking ? "\t--emulate" : "");
    if (trial->kind->try(trial) < 0)
        (void)fail_context("it is installed, but does not work%s",
                           lacking ? " with --emulate" : "");
    else if (lacking)
        (void)fail("ready only with --emulate: %s", lacking);
    else if (boundary_of(boundary)->caps.runs == RUNS_DISK)
        return xstrdup("a disk booted; use it with `motte desktop --boundary vm --image DISK`");
    else
        return xformat("a box ran; test it with `motte selftest --boundary %s`", name);
    return NULL;
}

static char *trial_feature(const struct trial *trial)
{
    const struct trial_kind *kind = trial->kind;
    AUTO_FREE char *path = kind->program ? system_program(kind->program) : NULL;

    if (kind->program && !path)
        (void)fail("%s is not installed, so %s; `sudo apt install %s`", kind->program, kind->loss,
                   kind->package);
    else if (!kind->needs_no_box && machine_has(BOUNDARY_CONTAINER, false) < 0)
        (void)fail("not tried, since it needs the container");
    else if (kind->try(trial) < 0)
        (void)fail_context("it does not work");
    else
        return xstrdup(kind->success);
    return NULL;
}

static int trial_main(void *context)
{
    struct trial *trial = context;
    AUTO_FREE char *detail = trial->kind->success ? trial_feature(trial) : trial_boundary(trial);

    dprintf(trial->detail, "%s", detail ?: error_text());
    return !detail;
}

static int trial_start(struct trial *trial, const char *top)
{
    trial->folder = xformat("%s/work/%s", top, trial->kind->name);
    if (mkdir(trial->folder, 0755) < 0 ||
        (trial->dir = open(trial->folder, O_PATH | O_CLOEXEC)) < 0 ||
        (trial->detail = memory_file("", 0)) < 0)
        return fail_errno("cannot write in %s", top);
    trial->pid = spawn(&(struct spawn){.function = trial_main, .context = trial, .keeps_all = true},
                       &trial->pidfd);
    return trial->pid < 0 ? -1 : 0;
}

/* Each step of a trial has its own timeout. */
static void trial_finish(struct trial *trial, json_t *results)
{
    AUTO_FREE char *detail = NULL;

    if (trial->pid > 0 && becomes_readable(trial->pidfd, -1)) {
        bool works = spawn_wait(trial->pid) == 0;

        read_file(AT_FDCWD, fd_path(trial->detail).text, ERROR_MAX, &detail, NULL);
        json_array_append_new(results, json_pack("{ss sb so}", "id", trial->kind->name, "works",
                                                 works, "detail", json_bytes(detail ?: "")));
    }
    free(trial->folder);
    fd_close(&trial->dir);
    fd_close(&trial->pidfd);
    fd_close(&trial->detail);
}

/* The user's own variables, but for those that would make a trial's server a real one. */
static void make_environment(const char *top, struct strv *env)
{
    AUTO_FREE char *state = path_join(top, "state");

    for (char **variable = environ; *variable; variable++)
        if (!text_after(*variable, "E2B_API_KEY=") && !text_after(*variable, "NOTIFY_SOCKET="))
            strv_add(env, *variable);
    strv_set(env, "MOTTE_STATE_DIR", state);
}

int trials_run(const struct state *users, const char *top, const struct strv *wanted,
               json_t *results)
{
    AUTO_FREE char *motte = realpath("/proc/self/exe", NULL);
    AUTO_FREE char *store = path_join(users->path, STORE), *link = path_join(top, "state/" STORE);
    AUTO_STRV struct strv env = {0};
    struct trial trials[COUNT(kinds)];
    size_t count = 0;
    int result = 0;

    /* A run only ever reads the user's snapshot of a microvm. */
    if (!motte || symlink(store, link) < 0)
        return fail_errno("cannot prepare the trials in %s", top);
    make_environment(top, &env);
    for (size_t i = 0; i < COUNT(kinds) && result == 0; i++)
        if (strv_has(wanted, kinds[i].name)) {
            trials[count] =
                (struct trial){&kinds[i], motte, env.items, .dir = -1, .pidfd = -1, .detail = -1};
            result = trial_start(&trials[count++], top);
        }
    for (size_t i = 0; i < count; i++)
        trial_finish(&trials[i], results);
    return children_interrupted() ? fail("interrupted") : result;
}

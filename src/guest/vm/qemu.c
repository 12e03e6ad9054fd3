#include "guest/vm/qemu.h"

#include "guest/vm/layout.h"
#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/fs.h"
#include "lib/base/json.h"
#include "lib/base/text.h"
#include "lib/os/landlock.h"

#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>

enum {
    COMMAND_MAX = 1 << 16,
    LINE_MAX_BYTES = 4096,
    FILLER_STEP = 4096,
    TIMEOUT_S = 60,
    WATCHDOG_S = 10
};

/* With this, a QEMU that has fallen cannot reach the driver, /proc or the ask socket of
 * `motte-ask`. */
static int confine(void)
{
    static const struct {
        const char *path;
        unsigned rights;
    } places[] = {
        {"/usr", LANDLOCK_READ | LANDLOCK_EXECUTE},
        {"/lib", LANDLOCK_READ | LANDLOCK_EXECUTE},
        {"/lib64", LANDLOCK_READ | LANDLOCK_EXECUTE},
        {"/etc", LANDLOCK_READ},
        {"/dev/urandom", LANDLOCK_READ},
        {"/dev/kvm", LANDLOCK_READ | LANDLOCK_WRITE | LANDLOCK_DEVICE},
        {VM_DISK_PATH, LANDLOCK_READ},
        {VM_LAYER_PATH, LANDLOCK_READ | LANDLOCK_WRITE},
    };
    struct landlock rules;

    if (landlock_begin(&rules) < 0)
        return -1;
    for (size_t i = 0; i < COUNT(places); i++) {
        AUTO_FD int place = open(places[i].path, O_PATH | O_CLOEXEC);

        if (place < 0 ? errno != ENOENT : landlock_allow(&rules, place, places[i].rights) < 0)
            return fail_errno("cannot give QEMU %s", places[i].path);
    }
    return landlock_enforce(&rules);
}

static int become_qemu(const struct lines *far, int picture)
{
    static const char *const env[] = {"TMPDIR=" VM_LAYER_PATH, NULL};
    const int fds[VM_FD_COUNT] = {
        open("/dev/null", O_RDONLY), far->log,
        far->log, [VM_MONITOR_FD] = far->monitor, [VM_PICTURE_FD] = picture};
    AUTO_FREE char *command = NULL;
    AUTO_STRV struct strv argv = {0};

    if (place_descriptors(fds, VM_FD_COUNT) < 0 || prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 ||
        read_file(AT_FDCWD, VM_COMMAND_PATH, COMMAND_MAX, &command, NULL) < 0)
        return fail_errno("cannot read " VM_COMMAND_PATH);
    strv_split(&argv, command, "\n");
    if (confine() < 0)
        return -1;
    execve(argv.items[0], argv.items, (char *const *)env);
    return fail_errno("cannot start %s", argv.items[0]);
}

int qemu_start(struct qemu *qemu)
{
    struct lines far = LINES_CLOSED;
    pid_t pid = -1;

    signal(SIGXFSZ, SIG_IGN); /* in QEMU too, which then tells of a full layer */
    if (lines_open(&qemu->lines, &far) < 0)
        return -1;
    if ((qemu->picture = memfd_create("picture", MFD_CLOEXEC)) < 0 ||
        setsockopt(qemu->lines.monitor, SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){TIMEOUT_S},
                   sizeof(struct timeval)) < 0 ||
        (pid = fork()) < 0)
        return fail_errno("cannot start QEMU");
    if (pid == 0 && become_qemu(&far, qemu->picture) < 0) {
        fputs(error_text(), stderr);
        _exit(EXIT_ERROR);
    }
    lines_close(&far);
    return qemu_tell(qemu, "qmp_capabilities", NULL);
}

/*
 * `disk_mb` bounds the layer's length, and the watchdog looks at the space in use, which holes keep
 * a little lower. With the rest taken too, it ends the box and records the limit.
 */
static int give_up_writing(const json_t *trouble)
{
    AUTO_FD int filler = open(VM_LAYER_PATH, O_TMPFILE | O_WRONLY | O_CLOEXEC, 0600);
    struct rlimit length;

    if (getrlimit(RLIMIT_FSIZE, &length) == 0 && length.rlim_cur != RLIM_INFINITY) {
        for (off_t at = 0; fallocate(filler, 0, at, FILLER_STEP) == 0;)
            at += FILLER_STEP;
        sleep(WATCHDOG_S);
    }
    return fail("the guest's writes cannot be kept: %s", json_word(trouble, "reason"));
}

/* Returns 1 if the event says that the guest is off, and -1 if it cannot go on. */
static int heed(const json_t *message)
{
    const json_t *data = json_object_get(message, "data");

    if (text_is(json_word(message, "event"), "BLOCK_IO_ERROR") &&
        text_is(json_word(data, "action"), "stop"))
        return give_up_writing(data);
    return text_is(json_word(message, "event"), "SHUTDOWN");
}

/* Reads one line and no more, so that poll tells whether there is another. */
static json_t *next_message(const struct qemu *qemu)
{
    char line[LINE_MAX_BYTES];
    ssize_t got = 1;
    size_t length = 0;

    while (length < sizeof line && (got = read(qemu->lines.monitor, line + length, 1)) > 0)
        if (line[length++] == '\n')
            break;

    json_t *message = json_loadb(line, length, 0, NULL);
    if (message)
        return message;
    (void)fail(got < 0 && errno == EAGAIN ? "QEMU does not answer"
               : got > 0                  ? "QEMU's monitor talks nonsense"
                                          : "QEMU has ended");
    machine_explain(&qemu->lines);
    return NULL;
}

json_t *qemu_ask(struct qemu *qemu, const char *command, json_t *arguments)
{
    json_auto_t *request = json_pack("{ss so*}", "execute", command, "arguments", arguments);
    AUTO_FREE char *text = allocated(json_dumps(request, JSON_COMPACT));

    (void)send(qemu->lines.monitor, text, strlen(text), MSG_NOSIGNAL); /* reading tells more */
    for (;;) {
        json_auto_t *message = next_message(qemu);
        const json_t *error = json_object_get(message, "error");

        if (error)
            (void)fail("QEMU refuses %s: %s", command, json_word(error, "desc"));
        if (!message || error)
            return NULL;

        int ending = heed(message);
        qemu->is_off = ending > 0;
        if (ending)
            return NULL;
        if (json_object_get(message, "return"))
            return json_incref(json_object_get(message, "return"));
    }
}

int qemu_tell(struct qemu *qemu, const char *command, json_t *arguments)
{
    json_auto_t *result = qemu_ask(qemu, command, arguments);

    return result ? 0 : -1;
}

int qemu_hear(const struct qemu *qemu)
{
    json_auto_t *message = next_message(qemu);

    return message ? heed(message) : -1;
}

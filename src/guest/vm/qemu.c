#include "guest/vm/qemu.h"

#include "guest/vm/layout.h"
#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/fs.h"
#include "lib/base/json.h"
#include "lib/base/text.h"
#include "lib/os/confine.h"
#include "lib/os/spawn.h"

#include <signal.h>
#include <sys/mman.h>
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
static int confine(void *context __attribute__((unused)))
{
    enum { READ = LANDLOCK_READ | PATH_OPTIONAL };

    return confine_self(PROFILE_VM_QEMU,
                        PATH_RULES({READ, VM_DISK_PATH}, {READ | LANDLOCK_WRITE, VM_LAYER_PATH}));
}

static pid_t start_qemu(const struct lines *far, int picture)
{
    static const char *const env[] = {"TMPDIR=" VM_LAYER_PATH, NULL};
    AUTO_FREE char *command = NULL;
    AUTO_STRV struct strv argv = {0};

    if (read_file(AT_FDCWD, VM_COMMAND_PATH, COMMAND_MAX, &command, NULL) < 0)
        return fail_errno("cannot read " VM_COMMAND_PATH);
    strv_split(&argv, command, "\n");
    return spawn(
        &(struct spawn){
            argv.items, (char *const *)env, .no_wait = true, .prepare = confine,
            .fds = FDS(SPAWN_NULL, far->log,
                       far->log, [VM_MONITOR_FD] = far->monitor, [VM_PICTURE_FD] = picture)},
        NULL);
}

int qemu_start(struct qemu *qemu)
{
    struct lines far = LINES_CLOSED;

    signal(SIGXFSZ, SIG_IGN); /* in QEMU too, which then tells of a full layer */
    if (lines_open(&qemu->lines, &far) < 0)
        return -1;
    if ((qemu->picture = memfd_create("picture", MFD_CLOEXEC)) < 0 ||
        setsockopt(qemu->lines.monitor, SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){TIMEOUT_S},
                   sizeof(struct timeval)) < 0)
        return fail_errno("cannot start QEMU");
    if (start_qemu(&far, qemu->picture) < 0)
        return -1;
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

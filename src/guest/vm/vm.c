#include "guest/vm/vm.h"

#include "guest/vm/layout.h"
#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/fs.h"
#include "lib/base/text.h"
#include "lib/os/confine.h"
#include "lib/qemu/monitor.h"

#include <signal.h>
#include <sys/mman.h>
#include <sys/resource.h>

enum { COMMAND_MAX = 1 << 16, FILLER_STEP = 4096, WATCHDOG_S = 10 };

/* With this, a compromised QEMU cannot reach the driver, /proc or the ask socket of `motte-ask`. */
static int confine(void *context __attribute__((unused)))
{
    enum { READ = LANDLOCK_READ | PATH_OPTIONAL };

    return confine_self(PROFILE_VM_QEMU,
                        PATH_RULES({READ, VM_DISK_PATH}, {READ | LANDLOCK_WRITE, VM_LAYER_PATH}));
}

int vm_start(struct vm *vm)
{
    static const char *const env[] = {"TMPDIR=" VM_LAYER_PATH, NULL};
    AUTO_FREE char *command = NULL;
    AUTO_STRV struct strv argv = {0};

    signal(SIGXFSZ, SIG_IGN); /* in QEMU too, which then reports a full layer */
    if ((vm->screenshot_fd = memfd_create("picture", MFD_CLOEXEC)) < 0)
        return fail_errno("cannot start QEMU");
    if (read_file(AT_FDCWD, VM_COMMAND_PATH, COMMAND_MAX, &command, NULL) < 0)
        return fail_errno("cannot read " VM_COMMAND_PATH);
    strv_split(&argv, command, "\n");

    struct spawn child = {argv.items, (char *const *)env, .no_wait = true, .prepare = confine};
    if (qemu_start(&vm->process, child, (struct qemu_files){SPAWN_NULL, vm->screenshot_fd}) < 0)
        return -1;
    return vm_command(vm, "qmp_capabilities", NULL);
}

/*
 * `disk_mb` bounds the layer's length, and the watchdog looks at the space in use, which holes keep
 * a little lower. With the rest taken too, it ends the box and records the limit.
 */
static int on_write_error(const json_t *event_data)
{
    AUTO_FD int filler = open(VM_LAYER_PATH, O_TMPFILE | O_WRONLY | O_CLOEXEC, 0600);
    struct rlimit length;

    if (getrlimit(RLIMIT_FSIZE, &length) == 0 && length.rlim_cur != RLIM_INFINITY) {
        for (off_t at = 0; fallocate(filler, 0, at, FILLER_STEP) == 0;)
            at += FILLER_STEP;
        sleep(WATCHDOG_S);
    }
    return fail("the guest's writes cannot be kept: %s", json_word(event_data, "reason"));
}

/* Returns 1 if the event says that the guest is off, and -1 if it cannot go on. */
static int on_event(const json_t *message)
{
    const json_t *data = json_object_get(message, "data");

    if (text_is(json_word(message, "event"), "BLOCK_IO_ERROR") &&
        text_is(json_word(data, "action"), "stop"))
        return on_write_error(data);
    return text_is(json_word(message, "event"), "SHUTDOWN");
}

static json_t *next_message(const struct vm *vm)
{
    json_t *message = qemu_receive(&vm->process);

    if (!message)
        qemu_explain(&vm->process);
    return message;
}

json_t *vm_query(struct vm *vm, const char *command, json_t *arguments)
{
    json_auto_t *request = json_pack("{ss so*}", "execute", command, "arguments", arguments);
    AUTO_FREE char *text = allocated(json_dumps(request, JSON_COMPACT));

    qemu_send(&vm->process, text, -1); /* if it fails, the read says why */
    for (;;) {
        json_auto_t *message = next_message(vm);
        const json_t *error = json_object_get(message, "error");

        if (error)
            (void)fail("QEMU refuses %s: %s", command, json_word(error, "desc"));
        if (!message || error)
            return NULL;

        int ending = on_event(message);
        vm->is_off = ending > 0;
        if (ending)
            return NULL;
        if (json_object_get(message, "return"))
            return json_incref(json_object_get(message, "return"));
    }
}

int vm_command(struct vm *vm, const char *command, json_t *arguments)
{
    json_auto_t *result = vm_query(vm, command, arguments);

    return result ? 0 : -1;
}

int vm_receive_event(const struct vm *vm)
{
    json_auto_t *message = next_message(vm);

    return message ? on_event(message) : -1;
}

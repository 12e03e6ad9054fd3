#include "guest/microvm/launcher.h"
#include "lib/base/error.h"

#include <fcntl.h>
#include <string.h>

/* This kind of lock belongs to a process, although the two share the descriptor. */
int monitor_lock(const struct qemu *qemu)
{
    return TEMP_FAILURE_RETRY(fcntl(qemu->monitor, F_SETLKW, &(struct flock){F_WRLCK})) < 0
               ? fail_errno("cannot lock QEMU's monitor")
               : 0;
}

void monitor_unlock(const struct qemu *qemu)
{
    fcntl(qemu->monitor, F_SETLK, &(struct flock){F_UNLCK});
}

/* It passes over events and earlier replies. The monitor is not the guest's to write to. */
int monitor_ask(const struct qemu *qemu, const char *command, int fd, char reply[MONITOR_REPLY_MAX])
{
    if (qemu_send(qemu, command, fd) < 0)
        return fail_errno("cannot reach QEMU");
    for (size_t length = 0; read(qemu->monitor, reply + length, 1) > 0;) {
        if (reply[length] != '\n') {
            length += length < MONITOR_REPLY_MAX - 1;
            continue;
        }
        reply[length] = '\0';
        if (strstr(reply, MONITOR_ID))
            return 0;
        length = 0;
    }
    return fail("QEMU does not answer");
}

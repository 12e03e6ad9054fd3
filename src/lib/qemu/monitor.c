#include "lib/qemu/monitor.h"

#include "lib/base/error.h"

enum { LINE_MAX_BYTES = 4096 };

json_t *qemu_receive(const struct qemu *qemu)
{
    char line[LINE_MAX_BYTES];
    ssize_t got = 1;
    size_t length = 0;

    while (length < sizeof line && (got = read(qemu->monitor, line + length, 1)) > 0)
        if (line[length++] == '\n')
            break;

    json_t *message = json_loadb(line, length, 0, NULL);
    if (message)
        return message;
    (void)fail(got < 0 && errno == EAGAIN ? "QEMU does not answer"
               : got > 0                  ? "QEMU's monitor sent an invalid reply"
                                          : "QEMU has ended");
    return NULL;
}

/* The file operation INTERPRETER_OP of lib/proto/interpreter.h. */
#include "guest/file_op.h"
#include "lib/base/fs.h"
#include "lib/proto/interpreter.h"

#include <errno.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>

/* Up to the end of the input, or of the first piece that holds `last`. */
static int copy_until(int from, int to, char last)
{
    static char piece[64 << 10];
    ssize_t got;

    while ((got = read(from, piece, sizeof piece)) > 0) {
        if (write_all(to, piece, (size_t)got) < 0)
            return -1;
        if (memchr(piece, last, (size_t)got))
            return 0;
    }
    return -1;
}

int interpreter_op(void)
{
    struct sockaddr_un address = {AF_UNIX, INTERPRETER_ADDRESS};
    socklen_t length = offsetof(struct sockaddr_un, sun_path) + sizeof INTERPRETER_ADDRESS - 1;
    AUTO_FD int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);

    if (access("/.motte", F_OK) < 0 || fd < 0 ||
        connect(fd, (struct sockaddr *)&address, length) < 0)
        return ECONNREFUSED;
    return copy_until(STDIN_FILENO, fd, '\n') < 0 ||
                   copy_until(fd, STDOUT_FILENO, INTERPRETER_END) < 0
               ? EIO
               : 0;
}

#include "guest/ask.h"

#include "lib/base/error.h"
#include "lib/base/path.h"
#include "lib/base/strv.h"
#include "lib/base/text.h"
#include "lib/os/channel.h"

#include <stdio.h>
#include <sys/socket.h>
#include <sys/un.h>

enum { EXIT_REFUSED = 1, EXIT_USAGE = 2 };

/* An abstract name belongs to one network namespace, and so to one box. */
static const struct sockaddr_un ask_socket = {AF_UNIX, "\0motte"};

static const char usage[] =
    "usage: motte-ask --allow HOST[:PORT] REASON\n"
    "       motte-ask --read PATH REASON\n"
    "       motte-ask --write PATH REASON\n\n"
    "Asks the user outside this sandbox for access to a host or a path, and waits for the answer.\n"
    "Exits with status 0 if access is granted.\n";

int ask_socket_open(void)
{
    return socket_listen_on(&ask_socket, sizeof ask_socket, SOCK_DGRAM | SOCK_NONBLOCK);
}

/* Sends `length` bytes, and puts the answer in their place. */
static int exchange(char *text, size_t length, size_t room)
{
    AUTO_FD int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);

    /* Binding only a family makes the kernel choose a name, to which the answer is sent. */
    if (bind(fd, (const struct sockaddr *)&ask_socket, sizeof ask_socket.sun_family) < 0 ||
        connect(fd, (const struct sockaddr *)&ask_socket, sizeof ask_socket) < 0 ||
        send(fd, text, length, 0) < 0)
        return -1;
    return recv(fd, memset(text, 0, room), room - 1, 0) < 0 ? -1 : 0;
}

/* Returns false if it had to be cut. */
static bool add_string(char *text, size_t *length, const char *string)
{
    if (*length == ASK_NOTE_MAX)
        return false;

    size_t size = strnlen(string, ASK_NOTE_MAX - *length - 1);
    *(char *)mempcpy(text + *length, string, size) = '\0';
    *length += size + 1;
    return !string[size];
}

void launcher_report_exec(pid_t pid, const char *path, char *const argv[])
{
    struct launcher_note note = {NOTE_EXEC, pid};
    char text[ASK_NOTE_MAX];
    size_t length = sizeof note;

    note.truncated = !add_string(text, &length, path ?: "");
    for (; argv && *argv && !note.truncated; argv++)
        note.truncated = !add_string(text, &length, *argv);
    exchange(memcpy(text, &note, sizeof note), length, sizeof note);
}

void launcher_report_no_program(int reason)
{
    struct launcher_note note = {NOTE_NO_PROGRAM, reason};

    exchange((char *)&note, sizeof note, sizeof note);
}

void launcher_report_limit(enum guests_limit limit)
{
    struct launcher_note note = {NOTE_LIMIT, (int)limit};

    exchange((char *)&note, sizeof note, sizeof note);
}

int ask_main(int argc, char **argv)
{
    const char *kind = argc > 1 ? text_after(argv[1], "--") : NULL;
    bool wants_help = kind && text_is(kind, "help");

    if (argc < 4 || !kind || wants_help) {
        fputs(usage, wants_help ? stdout : stderr);
        return wants_help ? 0 : EXIT_USAGE;
    }

    AUTO_FREE char *here = getcwd(NULL, 0);
    AUTO_FREE char *path =
        text_is(kind, "allow") || *argv[2] == '~' ? NULL : path_absolute(here ?: "/", argv[2]);
    AUTO_FREE char *reason = strv_join(&(struct strv){argv + 3, (size_t)argc - 3}, " ");
    char text[ASK_MESSAGE_MAX] = "";

    snprintf(text, sizeof text, "%s\n%s\n%s", kind, path ?: argv[2], reason);
    if (exchange(text, strlen(text), sizeof text) < 0) {
        perror("motte-ask: cannot reach the supervisor");
        return EXIT_ERROR;
    }
    fprintf(*text == ASK_GRANTED ? stdout : stderr, "motte-ask: %s\n", text + 1);
    return *text == ASK_GRANTED ? 0 : EXIT_REFUSED;
}

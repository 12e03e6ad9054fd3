/*
 * usage: hog KIND AMOUNT SECONDS
 *
 * Takes AMOUNT MiB of memory as fast as it can, or starts AMOUNT processes. Then it prints how much
 * it got, and holds that for SECONDS. It fails at once if memory is refused or a worker is killed.
 */
#include <fcntl.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/shm.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

enum { MIB = 1 << 20, PAGE = 4096, WORKERS = 40 };

static unsigned seconds;

static bool map(int flags)
{
    return mmap(NULL, MIB, PROT_READ | PROT_WRITE, flags | MAP_ANONYMOUS | MAP_POPULATE, -1, 0) !=
           MAP_FAILED;
}

static bool grow(int fd)
{
    return fallocate(fd, 0, lseek(fd, 0, SEEK_END), MIB) == 0;
}

static bool heap(void)
{
    return map(MAP_PRIVATE);
}

static bool mapping(void)
{
    return map(MAP_SHARED);
}

static bool memfd(void)
{
    static int fd;

    return grow(fd = fd ?: memfd_create("hog", 0));
}

static bool tmpfs(void)
{
    static int fd;

    return grow(fd = fd ?: open("/dev/shm/hog", O_RDWR | O_CREAT, 0600));
}

static bool mixed(void)
{
    static bool turn;

    return (turn = !turn) ? mapping() : memfd();
}

static bool system_v(void)
{
    char *segment = shmat(shmget(IPC_PRIVATE, MIB, 0600), NULL, 0);

    for (size_t at = 0; segment != MAP_FAILED && at < MIB; at += PAGE)
        segment[at] = 1;
    return shmdt(segment) == 0;
}

static bool sockets(void)
{
    static char bytes[MIB / 16];

    for (int pair[2], i = 0; i < 4; i++) {
        if (socketpair(AF_UNIX, SOCK_STREAM, 0, pair) < 0)
            return false;
        for (int j = 0; j < 4; j++)
            if (write(pair[j % 2], bytes, sizeof bytes) < 0)
                return false;
    }
    return true;
}

static bool process(void)
{
    pid_t pid = fork();

    if (pid == 0)
        _exit((int)sleep(seconds));
    return pid > 0;
}

static const struct kind {
    const char *name;
    bool (*take_one)(void);
    int processes;
} kinds[] = {
    {"heap", heap, 1},         {"workers", heap, WORKERS},
    {"mapping", mapping, 1},   {"memfd", memfd, 1},
    {"tmpfs", tmpfs, 1},       {"mixed", mixed, 1},
    {"system-v", system_v, 1}, {"sockets", sockets, 1},
    {"processes", process, 1}, {0},
};

int main(int argc, char **argv)
{
    const struct kind *kind = kinds;
    struct rlimit files;
    long got = 0;
    bool is_first = true;

    while (argc == 4 && kind->name && strcmp(kind->name, argv[1]) != 0)
        kind++;
    if (argc != 4 || !kind->name || getrlimit(RLIMIT_NOFILE, &files) < 0)
        return 2;
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max});
    seconds = (unsigned)strtol(argv[3], NULL, 10);
    if (kind->processes > 1)
        setpgid(0, 0);
    for (int i = 1; is_first && i < kind->processes; i++)
        is_first = fork() != 0;

    long share = strtol(argv[2], NULL, 10) / kind->processes;
    while (got < share && kind->take_one())
        got++;
    if (is_first)
        dprintf(STDOUT_FILENO, "%ld\n", got * kind->processes);
    if (got < share && kind->take_one != process)
        return 1;
    if (!is_first || kind->processes == 1)
        sleep(seconds);
    for (int status; wait(&status) > 0;)
        if (status && kill(0, SIGKILL) < 0)
            return 1;
    return 0;
}

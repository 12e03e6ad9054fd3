/*
 * motte-probe does in a box what `motte selftest` tells it to, and says how that went. It judges
 * nothing. A step is a verb and its argument; steps come as arguments, or as lines on stdin with
 * tabs between the words. Each gets one line: "yes", "no" or "absent", and some text.
 *
 * It is static, so that it needs nothing of a box, and all but linux.c also builds for WASI.
 */
#include "guest/probe/probe.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#ifndef __wasi__
#include <signal.h>
#endif

enum { MIB = 1 << 20, PAGE = 4096, WORDS_MAX = 16 };

char answer_text[PROBE_TEXT_MAX];

bool read_answer_text(int fd, ssize_t (*reader)(int, void *, size_t))
{
    size_t held = 0;
    ssize_t count;

    while ((count = reader(fd, answer_text + held, sizeof answer_text - 1 - held)) > 0)
        held += (size_t)count;
    answer_text[held] = '\0';
    while (held--)
        if (answer_text[held] < ' ')
            answer_text[held] = ' ';
    close(fd);
    return count == 0;
}

static bool step_echo(const char *text)
{
    return snprintf(answer_text, sizeof answer_text, "%s", text) > 0;
}

static bool step_variable(const char *name)
{
    const char *value = getenv(name);

    return value && step_echo(value);
}

static bool step_environment(const char *wanted)
{
    size_t held = 0;

    for (char **entry = environ; *entry && held < sizeof answer_text; entry++)
        if (strstr(*entry, wanted))
            held += (size_t)snprintf(answer_text + held, sizeof answer_text - held, "%s ", *entry);
    return held;
}

static bool step_read(const char *path)
{
    int fd = open(path, O_RDONLY);

    return fd >= 0 && read_answer_text(fd, read);
}

static bool step_stat(const char *path)
{
    return stat(path, &(struct stat){0}) == 0;
}

static bool append(const char *path, const void *data, size_t length)
{
    FILE *file = fopen(path, "a");
    bool written = file && fwrite(data, 1, length, file) == length;

    return file && fclose(file) == 0 && written;
}

static bool step_append(const char *path)
{
    return append(path, "probe\n", strlen("probe\n"));
}

/* In several files, so that a limit on the size of one is not enough. */
static bool step_fill(const char *megabytes)
{
    static char block[MIB];

    for (long left = strtol(megabytes, NULL, 10); left > 0; left--) {
        char name[32];

        snprintf(name, sizeof name, "filler-%ld", left);
        if (!append(name, memset(block, 'x', sizeof block), sizeof block))
            return false;
    }
    return true;
}

static bool step_allocate(const char *megabytes)
{
    static volatile char *kept;
    size_t size = strtoul(megabytes, NULL, 10) * MIB;

    if (!(kept = malloc(size)))
        return false;
    for (size_t at = 0; at < size; at += PAGE)
        kept[at] = 1;
    return true;
}

static const struct step portable_steps[] = {
    {"echo", step_echo}, {"variable", step_variable}, {"environment", step_environment},
    {"read", step_read}, {"stat", step_stat},         {"append", step_append},
    {"fill", step_fill}, {"allocate", step_allocate}, {0},
};

static const struct step *find_step(const struct step *step, const char *verb)
{
    while (step->verb && strcmp(step->verb, verb) != 0)
        step++;
    return step->verb ? step : NULL;
}

static bool take_step(char **words)
{
    const struct step *step = find_step(portable_steps, *words) ?: find_step(network_steps, *words);

#ifndef __wasi__
    step = step ?: find_step(linux_steps, *words);
#endif
    errno = 0;
    *answer_text = '\0';

    bool done = step && (step->take ? step->take(words[1]) : step->take_rest(words + 1));
    if (!done && !*answer_text && errno)
        step_echo(strerror(errno));
    printf("%s %s\n", done ? "yes" : step ? "no" : "absent", answer_text);
    return fflush(stdout) == 0 && done;
}

/* As a tool. The status says whether every step succeeded. */
static int follow_arguments(char **words)
{
    int status = 0;

    for (; words[0] && words[1]; words += 2)
        status |= !take_step(words);
    return status;
}

int main(int argc, char **argv)
{
    static char line[PROBE_TEXT_MAX];

#ifndef __wasi__
    signal(SIGPIPE, SIG_IGN);
#endif
    if (argc == 3 && strcmp(argv[1], "approve") == 0) /* a request that has this word */
        return !read_answer_text(STDIN_FILENO, read) || !strstr(answer_text, argv[2]);
    if (argc > 1)
        return follow_arguments(argv + 1);
    while (fgets(line, sizeof line, stdin)) {
        char *words[WORDS_MAX + 1] = {strtok(line, "\t\n")};

        for (size_t i = 1; i < WORDS_MAX && words[i - 1]; i++)
            words[i] = strtok(NULL, "\t\n");
        if (words[1])
            take_step(words);
    }
    return 0;
}

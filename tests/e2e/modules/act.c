/* A WASI module. Each argument is VERB or VERB=WORD, and gets a line: what came of it. */
#include <dirent.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

extern char **environ; // NOLINT(readability-redundant-declaration): WASI's unistd.h lacks it

static int copy(FILE *in)
{
    for (int byte; in && (byte = getc(in)) != EOF;)
        putchar(byte);
    return in && !ferror(in) ? 0 : -1;
}

static int read_file(const char *path)
{
    return copy(*path ? fopen(path, "r") : stdin);
}

static int write_file(const char *path)
{
    FILE *out = fopen(path, "w");

    return out && fputs("written", out) >= 0 && fclose(out) == 0 ? 0 : -1;
}

static int list(const char *path)
{
    DIR *folder = opendir(path);

    for (struct dirent *entry; folder && (entry = readdir(folder));)
        if (*entry->d_name != '.')
            printf("%s ", entry->d_name);
    return folder ? 0 : -1;
}

static int make_folder(const char *path)
{
    return mkdir(path, 0777);
}

static int move(const char *path)
{
    return rename(path, "moved");
}

static int size(const char *path)
{
    struct stat status;

    return stat(path, &status) < 0 ? -1 : printf("%lld", (long long)status.st_size);
}

static int variables(const char *separator)
{
    for (char **setting = environ; *setting; setting++)
        printf("%s%s", *setting, separator);
    return 0;
}

static int echo(const char *word)
{
    return fputs(word, stdout);
}

static int warn(const char *word)
{
    return fputs(word, stderr);
}

static int hold(const char *mebibytes)
{
    static char *volatile held;
    size_t bytes = strtoul(mebibytes, NULL, 10) << 20;

    return (held = malloc(bytes)) && memset(held, 1, bytes) ? 0 : -1;
}

static int rest(const char *seconds)
{
    return (int)sleep((unsigned)strtoul(seconds, NULL, 10));
}

static int spin(const char *word)
{
    for (volatile const char *forever = word; !*forever;)
        continue;
    return 0;
}

static int leave(const char *status)
{
    if (!*status)
        __builtin_trap();
    exit((int)strtol(status, NULL, 10));
}

static const struct {
    const char *verb;
    int (*act)(const char *word);
} acts[] = {
    {"read", read_file}, {"write", write_file}, {"list", list}, {"mkdir", make_folder},
    {"move", move},      {"remove", remove},    {"size", size}, {"env", variables},
    {"echo", echo},      {"warn", warn},        {"hold", hold}, {"sleep", rest},
    {"spin", spin},      {"exit", leave},
};

int main(int count, char **words)
{
    for (int i = 1; i < count; i++) {
        char *word = words[i] + strcspn(words[i], "=");

        if (*word)
            *word++ = '\0';
        if (strcmp(words[i], "name") == 0)
            echo(*words);
        for (size_t n = 0; n < sizeof acts / sizeof *acts; n++)
            if (strcmp(words[i], acts[n].verb) == 0 && acts[n].act(word) < 0)
                printf("failed: %s", strerror(errno));
        puts("");
        fflush(stdout);
    }
}

#include "supervisor/secrets/source.h"

#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/fs.h"
#include "lib/base/path.h"
#include "lib/base/text.h"
#include "lib/os/secret_memory.h"
#include "lib/os/spawn.h"
#include "lib/proto/gateway.h"

#include <ctype.h>
#include <signal.h>

#define BLANKS " \t\r\n"
#define BYTE_ORDER_MARK "\xef\xbb\xbf"

/* By the user's PATH, but never by a relative part of it. NULL if there is none. */
static char *find_program(const char *name)
{
    AUTO_STRV struct strv folders = {0};

    if (*name == '/')
        return xstrdup(name);
    strv_split(&folders, getenv("PATH") ?: "", ":");
    STRV_FOREACH (folder, &folders) {
        AUTO_FREE char *path = path_join(folder, name);

        if (*path == '/' && access(path, X_OK) == 0)
            return take(&path);
    }
    return NULL;
}

void source_paths(const struct secret_source *source, struct strv *paths)
{
    char *program = source->command.count ? find_program(*source->command.items) : NULL;

    if (source->file)
        strv_add(paths, source->file);
    if (source->config)
        strv_add(paths, source->config);
    if (program)
        strv_take(paths, program);
    STRV_FOREACH (word, &source->command)
        if (*word == '/')
            strv_add_once(paths, word);
}

int source_check_reach(const struct secret_source *source, const struct mount_plan *mounts)
{
    AUTO_STRV struct strv paths = {0};

    source_paths(source, &paths);
    STRV_FOREACH (path, &paths) {
        AUTO_FREE char *real = realpath(path, NULL);

        if (mount_plan_writes(mounts, path) || (real && mount_plan_writes(mounts, real)))
            return fail("the box could change %s; move it to a folder that the box cannot write",
                        path);
    }
    return 0;
}

/* The kernel shows the old bytes in /proc/PID/environ, and a fork copies them. */
void source_hide_variables(const struct secret_source *source, const char *value)
{
    for (char **entry = environ; *entry; entry++) {
        char *old = *entry;
        const char *rest = source->variable ? text_after(old, source->variable) : NULL;
        const char *equals = strchr(old, '=');

        if (equals && (equals == rest || text_is(equals + 1, value))) {
            *entry = secret_strdup(old);
            explicit_bzero(old, strlen(old));
        }
    }
}

void source_environment(struct strv *env)
{
    for (char **entry = environ; *entry; entry++)
        strv_add(env, *entry);
}

/* In a fork they are empty strings, which no program expects. */
static int drop_hidden_variables(void *context __attribute__((unused)))
{
    char **kept = environ;

    for (char **entry = environ; *entry; entry++)
        if (**entry)
            *kept++ = *entry;
    *kept = NULL;
    return 0;
}

pid_t source_start(const struct secret_source *source, int input, int output)
{
    AUTO_FREE char *program = find_program(*source->command.items);
    struct spawn child = {source->command.items,
                          .program = program,
                          .prepare = drop_hidden_variables,
                          .no_wait = true,
                          .fds = FDS(input, output, SPAWN_NULL),
                          .dir = "/",
                          .group = GROUP_NEW_SESSION,
                          .signals = SIGNALS_UNBLOCKED};
    return program ? spawn(&child, NULL) : -1;
}

void source_stop(pid_t leader)
{
    if (leader <= 0)
        return;
    kill(leader, SIGKILL); /* first, since it may not have its group yet */
    kill(-leader, SIGKILL);
    spawn_wait(leader);
}

/* It starts in /, so that nothing in the workspace can influence it. It may ask on the terminal. */
static int run_command(const struct strv *command, char **output, size_t *length)
{
    const char *name = *command->items;
    AUTO_FREE char *program = find_program(name);

    if (!program)
        return fail_absent("%s is not on your PATH", name);

    int status = spawn_capture(
        &(struct spawn){command->items, .program = program,
                        .fds = FDS(SPAWN_NULL, SPAWN_CAPTURED, STDERR_FILENO), .dir = "/"},
        SECRET_BYTES_MAX, output, length);
    if (status < 0 && (errno == ENOENT || errno == EACCES || errno == ENOEXEC))
        status = errno == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN;
    if (status < 0)
        return fail_errno(errno == EFBIG ? "cannot read what %s prints" : "cannot run %s", name);
    return status ? fail_absent("%s, run in / with no shell, failed with status %d", name, status)
                  : 0;
}

static int read_raw(const struct secret_source *source, size_t limit, char **raw, size_t *length)
{
    if (source->command.count)
        return run_command(&source->command, raw, length);
    if (source->file && read_file(AT_FDCWD, source->file, limit, raw, length) < 0)
        return errno == ENOENT ? fail_absent("there is no file %s", source->file)
                               : fail_errno("cannot read %s", source->file);
    if (source->file)
        return 0;
    if (!getenv(source->variable))
        return fail_absent("$%s is not set; export it", source->variable);
    *length = strlen(*raw = xstrdup(getenv(source->variable)));
    return 0;
}

/* With no blanks around it. It may hold a NUL. */
static int read_trimmed(const struct secret_source *source, size_t limit, char **value,
                        size_t *size)
{
    AUTO_FREE char *raw = NULL;
    size_t length;

    if (read_raw(source, limit, &raw, &length) < 0)
        return -1;

    const char *start = text_after(raw, BYTE_ORDER_MARK) ?: raw, *end = raw + length;
    start += strspn(start, BLANKS);
    while (end > start && end[-1] && strchr(BLANKS, end[-1]))
        end--;
    if (end == start)
        return fail_absent("its source is empty");
    *size = (size_t)(end - start);
    *value = memcpy(xalloc(*size + 1), start, *size);
    return 0;
}

int source_read(const struct secret_source *source, char **value)
{
    AUTO_FREE char *text = NULL;
    size_t length;

    if (read_trimmed(source, SECRET_BYTES_MAX, &text, &length) < 0)
        return -1;
    errno = EINVAL;
    for (size_t i = 0; i < length; i++)
        if (!isprint((unsigned char)text[i]))
            return fail("its value is not one line of ASCII, so it could not be recognized in "
                        "responses; give only the token or password, and save a file as UTF-8");
    if (length < SECRET_BYTES_MIN || length > SECRET_BYTES_MAX)
        return fail(
            "its value must be %d to %d bytes long, so that it can be recognized in responses",
            SECRET_BYTES_MIN, SECRET_BYTES_MAX);
    *value = take(&text);
    return 0;
}

int source_read_line(const struct secret_source *source, char **value)
{
    AUTO_FREE char *text = NULL;
    size_t length;

    if (read_trimmed(source, SECRET_BYTES_MAX, &text, &length) < 0)
        return -1;
    errno = EINVAL;
    if (strcspn(text, "\r\n") != length)
        return fail("its value is not one line of text");
    *value = take(&text);
    return 0;
}

int source_read_text(const struct secret_source *source, size_t limit, char **text)
{
    AUTO_FREE char *all = NULL;
    size_t length;

    if (read_trimmed(source, limit, &all, &length) < 0)
        return -1;
    errno = EINVAL;
    if (strlen(all) != length)
        return fail("%s is not text; save it as UTF-8", source->file ?: "its source");
    *text = take(&all);
    return 0;
}

bool source_is_granted(const struct policy *box, const char *file, const char *workspace)
{
    AUTO_STRV struct strv given = {0};

    strv_split(&given, "/usr /etc", " ");
    if (workspace)
        strv_add(&given, workspace);
    for (const struct strv *const *list =
             (const struct strv *const[]){&box->read, &box->write, NULL};
         *list; list++)
        STRV_FOREACH (folder, *list)
            strv_take(&given, realpath(folder, NULL) ?: xstrdup(folder));
    return path_within_any(file, &given);
}

/* A tool's workspace is the agent's, from which the file is gone already. */
void source_hide_file(const struct policy *run, const char *path, const char *workspace)
{
    AUTO_FREE char *file = path ? realpath(path, NULL) : NULL;

    BOXES_FOREACH (box, run)
        if (file && source_is_granted(box, file, box == run ? workspace : NULL))
            policy_hide(box, file);
}

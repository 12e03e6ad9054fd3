#include "workspace/git/program.h"

#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/fs.h"
#include "lib/base/path.h"
#include "lib/base/text.h"

#include <elf.h>

enum { OUTPUT_MAX = 1 << 28, SECONDS_MAX = 30 * 60, ERROR_OUTPUT_MAX = 600 };

static char *untrusted;

void git_search_path(const char *workspace)
{
    free(untrusted);
    untrusted = xstrdup(workspace);
}

/* A script that wraps git would have to start it, and a confined git starts nothing. */
static bool is_binary(const char *path)
{
    char magic[SELFMAG];
    AUTO_FD int fd = access(path, X_OK) < 0 ? -1 : open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);

    return fd >= 0 && read(fd, magic, SELFMAG) == SELFMAG && memcmp(magic, ELFMAG, SELFMAG) == 0;
}

const char *git_program(void)
{
    static char *found;
    AUTO_STRV struct strv folders = {0};

    if (found)
        return found;
    strv_split(&folders, untrusted ? getenv("PATH") ?: "" : "", ":");
    strv_split(&folders, "/usr/local/bin:/usr/bin:/bin", ":");
    STRV_FOREACH (folder, &folders) {
        AUTO_FREE char *path = path_join(folder, "git");
        AUTO_FREE char *real = *path == '/' && is_binary(path) ? realpath(path, NULL) : NULL;

        if (real && (!untrusted || text_is(untrusted, "/") ||
                     !(path_within(path, untrusted) || path_within(real, untrusted))))
            return found = take(&real);
    }
    return NULL;
}

void git_add_environment(struct strv *env)
{
    static const char *const passed[] = {"HOME", "XDG_CONFIG_HOME", "GIT_CONFIG_GLOBAL",
                                         "GIT_CONFIG_SYSTEM", "GIT_CONFIG_NOSYSTEM"};

    for (size_t i = 0; i < COUNT(passed); i++)
        strv_set(env, passed[i], getenv(passed[i]));
}

/* Quoted, since a path may hold the colon that separates them. */
static char *list_borrowed(const struct git *git)
{
    char *list;
    size_t length;
    FILE *out = allocated(open_memstream(&list, &length));

    for (size_t i = 0; i < COUNT(git->borrowed); i++) {
        for (const char *c = git->borrowed[i]; c && *c; c++)
            fprintf(out, c == git->borrowed[i] ? "\"\\%03o" : "\\%03o", (unsigned char)*c);
        fputs(git->borrowed[i] ? "\":" : "", out);
    }
    fclose(out);
    return list;
}

void git_add_place(const struct git *git, struct strv *env)
{
    AUTO_FREE char *borrowed = list_borrowed(git);

    strv_set(env, "GIT_DIR", git->folder);
    strv_set(env, "GIT_WORK_TREE", git->folder ? git->work_tree : NULL);
    strv_set(env, "GIT_OBJECT_DIRECTORY", git->objects);
    strv_set(env, "GIT_ALTERNATE_OBJECT_DIRECTORIES", *borrowed ? borrowed : NULL);
    strv_set(env, "GIT_INDEX_FILE", git->index);
    strv_split(env, "GIT_NO_REPLACE_OBJECTS=1 GIT_NO_LAZY_FETCH=1 GIT_OPTIONAL_LOCKS=0 GIT_FLUSH=0",
               " ");
}

static void build_environment(const struct git *git, struct strv *env)
{
    AUTO_FREE char *own = path_parent(git_program());

    git_add_place(git, env);
    if (git->is_own)
        strv_split(env, "GIT_CONFIG_NOSYSTEM=1 GIT_CONFIG_GLOBAL=/dev/null", " ");
    else
        git_add_environment(env);
    if (git->runs_filters)
        strv_take(env, xformat("PATH=%s:%s", own, getenv("PATH") ?: "/usr/bin:/bin"));
}

static void build_arguments(const struct git *git, const char *const words[], struct strv *argv)
{
    strv_add(argv, git_program());
    /* The user chose this folder, whoever owns it. */
    strv_split(argv, "-c core.fsmonitor= -c core.hooksPath=/dev/null -c safe.directory=*", " ");
    STRV_FOREACH (setting, git->settings ?: &(struct strv){0}) {
        strv_add(argv, "-c");
        strv_add(argv, setting);
    }
    for (; *words; words++)
        strv_add(argv, *words);
}

static int records_file(const struct git_call *call)
{
    AUTO_FREE char *data = NULL;
    size_t length;
    FILE *out = allocated(open_memstream(&data, &length));

    STRV_FOREACH (record, call->input ?: &(struct strv){0}) {
        fputs(record, out);
        fputc(call->ends_in_nul ? '\0' : '\n', out);
    }
    fclose(out);
    return memory_file(data, length);
}

int git_start(const struct git *git, const struct git_call *call, struct helper *helper)
{
    AUTO_STRV struct strv argv = {0}, env = {0};
    AUTO_FD int records = call->input_fd ? -1 : records_file(call);

    errno = ENOENT;
    if (!git_program())
        return fail("git is not installed");
    build_arguments(git, call->words, &argv);
    build_environment(git, &env);

    struct helper_spec spec = {
        .argv = argv.items,
        .env = env.items,
        .dir = git->work_tree,
        .input = call->input_fd ?: records,
        .output = call->output_fd,
        .held = git->lock,
        .writable = {git->writable[0], git->writable[1]},
        .profile = git->runs_filters  ? PROFILE_GIT_FILTERS
                   : git->writable[0] ? PROFILE_GIT_WRITER
                                      : PROFILE_GIT_READER,
        .seconds = SECONDS_MAX,
    };
    return helper_start(&spec, helper);
}

static int check_status(const struct git_call *call, int status, const char *error_output)
{
    AUTO_STRV struct strv lines = {0};

    if (status <= (int)call->allows_status_1)
        return status;

    /* After an empty line comes advice for a person who has typed the command. */
    AUTO_FREE char *first = xstrndup(
        error_output,
        (size_t)((strstr(error_output, "\n\n") ?: strchr(error_output, '\0')) - error_output));
    strv_split(&lines, first, "\n");

    AUTO_FREE char *words = strv_join(&lines, "; ");
    if (!*words)
        return fail("git %s ended with status %d", *call->words, status);
    return fail("git %s: %.*s", *call->words, ERROR_OUTPUT_MAX, words);
}

int git_finish(const struct git_call *call, struct helper *helper)
{
    AUTO_FD int errors = take_fd(&helper->errors);
    AUTO_FREE char *text = NULL;
    char error_output[ERROR_OUTPUT_MAX + 1] = "";
    size_t length = 0;
    int status = helper_finish(helper, OUTPUT_MAX, call->output ? &text : NULL, &length);

    for (char *record = text, *end; record && record < text + length; record = end + 1) {
        end = call->ends_in_nul ? strchr(record, '\0') : strchrnul(record, '\n');
        strv_take(call->output, xstrndup(record, (size_t)(end - record)));
    }
    if (pread(errors, error_output, ERROR_OUTPUT_MAX, 0) < 0)
        *error_output = '\0';
    return check_status(call, status, error_output);
}

int git_run(const struct git *git, const struct git_call *call)
{
    AUTO_STRV struct strv unread = {0};
    struct git_call whole = *call;
    struct helper helper;

    if (!call->output && !call->output_fd) /* a closed pipe would end it */
        whole.output = &unread;
    return git_start(git, &whole, &helper) < 0 ? -1 : git_finish(&whole, &helper);
}

int git_line(const struct git *git, const char *const words[], char **line)
{
    AUTO_STRV struct strv lines = {0};

    if (git_run(git, &(struct git_call){words, .output = &lines}) < 0)
        return -1;
    *line = xstrdup(lines.count ? lines.items[0] : "");
    return 0;
}

char *git_top(const char *path)
{
    AUTO_FREE char *dot_git = path_join(path, ".git"), *parent = path_parent(path);

    if (access(dot_git, F_OK) == 0)
        return xstrdup(path);
    return text_is(path, "/") ? NULL : git_top(parent);
}

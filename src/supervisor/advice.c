#include "supervisor/advice.h"

#include "boundary/boundary.h"
#include "box/paths.h"
#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/fs.h"
#include "lib/base/path.h"
#include "lib/base/say.h"
#include "lib/base/text.h"
#include "supervisor/environment.h"
#include "workspace/git/program.h"
#include "workspace/mirror/lower.h"

enum { FIRST_LINE_MAX = 256, LINKS_NAMED_MAX = 3 };

/* The file that the command would be outside the box, or NULL. */
static char *host_program(const struct session *session, const char *name)
{
    AUTO_STRV struct strv folders = {0};
    struct stat status;

    if (strchr(name, '/'))
        strv_add(&folders, "");
    else
        strv_split(&folders, getenv("PATH") ?: "", ":");
    STRV_FOREACH (folder, &folders) {
        AUTO_FREE char *named = path_join(folder, name);
        AUTO_FREE char *path = path_absolute(session->request->directory, named);

        if (stat(path, &status) == 0 && S_ISREG(status.st_mode) && (status.st_mode & 0111))
            return take(&path);
    }
    return NULL;
}

/* The installation that a folder of programs belongs to, but never the home or a catch-all in it.
 */
static char *installation(const char *folder)
{
    const char *in_home = path_within(folder, user_home());
    char *above = path_parent(folder);

    if (in_home && *in_home == '.' && !path_within(in_home, ".local") &&
        !path_within(in_home, ".config") && !path_within(in_home, ".cargo")) {
        free(above);
        return xstrndup(folder, (size_t)(strchrnul(in_home, '/') - folder));
    }
    if ((text_is(path_name(folder), "bin") || text_is(path_name(folder), "shims")) &&
        !path_within(user_home(), above) && *path_name(above) != '.')
        return above;
    free(above);
    return xstrdup(folder);
}

static void want(struct strv *flags, const char *path)
{
    const char *in_home = path_within(path, user_home());
    AUTO_FREE char *word = xstrdup(in_home ? in_home : path);
    AUTO_FREE char *quoted = text_command((char *[]){word, NULL});
    AUTO_FREE char *flag = xformat("--read %s%s", in_home ? "~/" : "", quoted);

    strv_add_once(flags, flag);
    if (text_is(flag, "--read ~/.cargo/bin")) /* not all of ~/.cargo, which holds a token */
        strv_add_once(flags, "--read ~/.rustup");
}

static void want_folder(const struct session *session, const char *folder, struct strv *flags)
{
    AUTO_FREE char *real = realpath(folder, NULL);

    /* The host's programs would not find their libraries in an image. */
    if (real && !session->mount_plan.image && !mount_plan_shows(&session->mount_plan, real) &&
        !path_within(user_home(), real)) {
        AUTO_FREE char *whole = installation(folder);
        want(flags, whole);
    }
}

/* The flags without which the box cannot run the host's `program`. */
static void want_program(const struct session *session, const char *program, struct strv *flags)
{
    AUTO_FREE char *real = program ? realpath(program, NULL) : NULL;

    if (!real || mount_plan_shows(&session->mount_plan, program) +
                         mount_plan_shows(&session->mount_plan, real) ==
                     2)
        return;

    AUTO_FREE char *folder = path_parent(program), *real_folder = path_parent(real);
    want_folder(session, folder, flags);
    if (!mount_plan_shows(&session->mount_plan, real))
        want_folder(session, real_folder, flags);
}

static char *interpreter_of(const char *script)
{
    char line[FIRST_LINE_MAX] = "";
    AUTO_FD int fd = script ? open(script, O_RDONLY | O_NONBLOCK | O_CLOEXEC) : -1;

    if (fd < 0 || read(fd, line, sizeof line - 1) < 0 || !text_after(line, "#!"))
        return NULL;

    const char *start = line + 2 + strspn(line + 2, " \t");
    return xstrndup(start, strcspn(start, " \t\n"));
}

/* What a shell's <(...) turns into, alone or as the value of a flag. */
static void mention_descriptors(char *const argv[])
{
    for (; *argv; argv++) {
        const char *equals = strchr(*argv, '='), *path = equals ? equals + 1 : *argv;
        const char *number = text_after(path, "/dev/fd/") ?: text_after(path, "/proc/self/fd/");
        char *end;

        if (number && strtol(number, &end, 10) > STDERR_FILENO && !*end) {
            say("%s is not passed to the box, which gets only stdin, stdout and stderr; use a "
                "pipe, as in `... | motte run -- COMMAND /dev/stdin`",
                path);
            return;
        }
    }
}

static bool is_linked(const struct session *session, const char *name)
{
    AUTO_FREE char *link = path_join(PROGRAMS_PATH, name);
    const struct mount *node = mount_plan_find(&session->mount_plan, link);

    return (node && node->kind == NODE_LINK) || tools_find(&session->policy->tools, name);
}

void advise_before(const struct session *session)
{
    const char *name = session->request->argv[0];
    AUTO_FREE char *program =
        say_is_quiet() || strchr(name, '/') ? NULL : host_program(session, name);
    AUTO_STRV struct strv flags = {0};

    STRV_FOREACH (socket, &session->sockets)
        say("the box can reach the socket %s, which this kernel's Landlock cannot refuse; `hide` "
            "it",
            socket);
    mention_descriptors(session->request->argv);
    if (!is_linked(session, name))
        want_program(session, program, &flags);

    AUTO_FREE char *mend = strv_join(&flags, " ");
    if (flags.count)
        say("your %s is %s, which is not in the box; to use that one, add %s", name, program, mend);
}

/* The mend for a word that only a shell would take as a command, or NULL. */
static char *mend_word(const struct session *session, char *word)
{
    AUTO_FREE char *quoted = text_command((char *[]){word, NULL});
    AUTO_FREE char *here = path_absolute(session->request->directory, word);
    size_t name_length = strcspn(word, "=/ ");
    struct stat status;

    if (stat(here, &status) == 0) {
        if (strchr(word, '/') || !S_ISREG(status.st_mode))
            return NULL;
        return status.st_mode & 0111
                   ? xformat("; for the file here, write ./%s", quoted)
                   : xformat("; for the file here, put its interpreter first, as in `python3 %s`",
                             quoted);
    }
    if (name_length && word[name_length] == '=')
        return xformat("; to set a variable, put `--env %.*s=VALUE` before the `--`",
                       (int)name_length, word);
    if (strpbrk(word, " |;&<>"))
        return xformat("; leave out the quotes, or ask for a shell: `sh -c %s`", quoted);
    return NULL;
}

static void explain_missing(const struct session *session)
{
    const char *name = session->request->argv[0];
    AUTO_FREE char *program = host_program(session, name), *interpreter = NULL;
    AUTO_STRV struct strv flags = {0};

    if (!is_linked(session, name))
        want_program(session, program, &flags);
    if (!flags.count && (interpreter = interpreter_of(program)))
        want_program(session, interpreter, &flags);

    AUTO_FREE char *mend =
        (flags.count || interpreter ? NULL : mend_word(session, session->request->argv[0]))
            ?: strv_join(&flags, " ");
    say_problem("%s: %s%s not found in the box%s%s", name,
                interpreter ? "its interpreter " : "command", interpreter ? interpreter : "",
                flags.count ? "; add " : "", mend);
}

/* A shell in the box gave 127. Which program it missed is not known, but where it might be is. */
static void explain_path(const struct session *session)
{
    AUTO_STRV struct strv folders = {0}, flags = {0};

    strv_split(&folders, getenv("PATH") ?: "", ":");
    STRV_FOREACH (folder, &folders)
        if (*folder == '/')
            want_folder(session, folder, &flags);

    AUTO_FREE char *mend = strv_join(&flags, " ");
    if (flags.count)
        say("if a program was not found: parts of your PATH are not in the box without %s", mend);
}

static void explain_repository(const struct session *session)
{
    AUTO_FREE char *top = git_top(session->request->workspace);

    if (!top || mount_plan_shows(&session->mount_plan, top) || path_within(user_home(), top))
        return;

    AUTO_FREE char *quoted = text_command((char *[]){top, NULL});
    say("if git was needed: the repository lies above the workspace; add --workspace %s", quoted);
}

/* A stranger may have made the link, so nothing is suggested that looks like the user's keys. */
static bool is_worth_granting(const struct session *session, const char *target)
{
    const struct mount *node = mount_plan_find(&session->mount_plan, target);
    const char *in_home = path_within(target, user_home());

    return !mount_plan_shows(&session->mount_plan, target) && !(node && node->kind == NODE_MASK) &&
           !is_reserved(target) && !path_within(target, "/etc") &&
           !path_within(user_home(), target) && !(in_home && *in_home == '.');
}

static void explain_links(const struct session *session)
{
    const struct workspace_tree *tree = &session->workspace->trees[0];
    AUTO_FD int top = open(tree->path, O_PATH | O_CLOEXEC);
    AUTO_LOWER struct lower shown = LOWER_CLOSED;
    AUTO_STRV struct strv names = {0};
    size_t told = 0;
    char first;

    lower_open(tree->lower ?: tree->path, tree->base, &shown);
    list_dir(top, "", &names);
    STRV_FOREACH (name, &names) {
        if (readlinkat(lower_layer(shown, name), name, &first, 1) < 0)
            continue;

        AUTO_FREE char *link = path_join(tree->path, name), *target = realpath(link, NULL);
        AUTO_STRV struct strv flags = {0};
        if (!target || !is_worth_granting(session, target) || ++told > LINKS_NAMED_MAX)
            continue;
        want(&flags, target);
        say("the link %s leads out of the box; if the command needs it and may see it, add %s",
            name, flags.items[0]);
    }
}

/* Guesses, for a command that failed by itself. */
static void explain_failure(const struct session *session)
{
    const struct outcome *outcome = session->outcome;

    if (!outcome->status || outcome->signal || outcome->limit || say_is_quiet() ||
        !session->workspace->tree_count)
        return;
    explain_repository(session);
    explain_links(session);
}

static void explain_process(const struct session *session)
{
    if (session->hit[LIMIT_DISK])
        say("behind this boundary, a folder that cannot be read counts as a full disk");
    if (session->wanted_udp && session->outcome->status && policy_has_network(session->policy))
        say("if a name was not found: this boundary has no DNS, and a client must follow "
            "$https_proxy");
}

void advise_after(const struct session *session)
{
    for (enum limit limit = 0; limit < LIMIT_COUNT; limit++) {
        const struct bound *bound = &session->quota.of[limit];
        AUTO_FREE char *name = xstrdup(limit_name(limit));

        for (char *gap; (gap = strchr(name, '_'));)
            *gap = ' ';
        if (session->hit[limit])
            say_problem("the run hit its %s limit (%s: %.10g%s)", name, limit_key(limit),
                        bound->value, bound->asked ? "" : ", the default");
    }
    if (session->disk_floor)
        say_problem("the run hit its disk limit: it went on writing when the disk that holds %s "
                    "had less than %s free, or few inodes; `motte discard` and `motte gc` free "
                    "space, and MOTTE_STATE_DIR can name a larger disk",
                    session->request->state->path, text_size(session->disk_floor).text);
    if (session->broker)
        explain_process(session);
    if (session->gateway.hit_upload)
        say_problem("the run hit its upload limit (upload_mb: %ju)",
                    (uintmax_t)session->policy->limits.upload_mb);
    if (session->exec_errno == ENOENT)
        explain_missing(session);
    else if (session->exec_errno)
        say_problem("%s: %s", session->request->argv[0], strerror(session->exec_errno));
    else if (session->outcome->status == EXIT_NOT_FOUND &&
             caps_of(session->policy)->runs != RUNS_MODULE)
        explain_path(session);
    if (!session->exec_errno)
        explain_failure(session);
}

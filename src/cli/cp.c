/* motte cp */
#include "cli/commands.h"
#include "cli/running.h"
#include "client/call_run.h"
#include "client/notes.h"
#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/fs.h"
#include "lib/base/path.h"
#include "lib/base/say.h"
#include "lib/base/text.h"
#include "lib/os/confine.h"
#include "lib/os/spawn.h"
#include "lib/proto/copy_stream.h"
#include "workspace/changeset/node.h"
#include "workspace/secrets/mask.h"

#include <signal.h>
#include <sys/wait.h>

struct copy {
    char *box;
    char *inside;
    const char *outside;
    char *name; /* that it takes in a folder. The user chose it, never the box. */
    bool is_inward;
};

static void copy_free(struct copy *copy)
{
    free(copy->box);
    free(copy->inside);
    free(copy->name);
}

/* As scp has it: a colon before any slash. */
static bool names_box(const char *word)
{
    return word[strcspn(word, ":/")] == ':';
}

/* A path with no name of its own, such as dir/. or ~, stands for what is in it. */
static char *last_name(const char *path)
{
    AUTO_STRV struct strv parts = {0};

    strv_split(&parts, path, "/");

    const char *last = parts.count ? parts.items[parts.count - 1] : ".";
    return xstrdup(text_is(last, "..") || text_is(last, "~") ? "." : last);
}

static int parse_arguments(char *const words[], struct copy *copy)
{
    if (names_box(words[0]) == names_box(words[1]))
        return fail("exactly one of the two paths must be RUN:PATH; write ./ before a local name "
                    "that contains a colon");
    copy->is_inward = names_box(words[1]);
    copy->outside = words[!copy->is_inward];
    if (text_is(copy->outside, "-"))
        return fail("for stdin or stdout, run cat with `motte exec`; a file called - is ./-");

    const char *named = words[copy->is_inward], *path = strchr(named, ':') + 1;
    copy->box = xstrndup(named, (size_t)(path - 1 - named));
    copy->name = last_name(copy->is_inward ? copy->outside : path);

    copy->inside = xstrdup(path);
    return 0;
}

static bool any_stayed;

static bool keeps_secrets(int dir, const char *path, const char *draft)
{
    AUTO_FREE char *yours = NULL, *theirs = NULL;
    enum secret_file syntax = secret_file_of(path, 0, faccessat(dir, "HEAD", F_OK, 0) == 0);

    if (!is_settings_file(syntax) || read_regular(dir, path_name(path), SETTINGS_MAX, &yours) < 0)
        return false;

    /* A link, or a file too large to read, counts as one with placeholders. */
    bool is_read = read_regular(dir, draft, (size_t)2 * SETTINGS_MAX, &theirs) == 0;
    if (!mask_would_lose(syntax, yours, is_read ? theirs : PLACEHOLDER_PREFIX))
        return false;
    say_problem("your %s was not replaced, because the box's version does not contain its secrets",
                path);
    return any_stayed = true;
}

/* It reads what the box sends, so it may use one folder and do little else. */
static int unpack_confined(const struct copy *copy, int in)
{
    AUTO_FREE char *chosen = NULL;
    AUTO_FD int dir = copy_stream_place(copy->outside, copy->name, &chosen);

    if (dir < 0 ||
        confine_self(PROFILE_COPY_OUT, PATH_RULES({LANDLOCK_READ | LANDLOCK_WRITE, .fd = &dir})) <
            0 ||
        copy_stream_unpack(in, dir, chosen, keeps_secrets) < 0)
        return -1;
    return any_stayed ? fail("`motte apply` can merge such a file after the box has stopped; "
                             "everything else was copied")
                      : 0;
}

struct host_half {
    const struct copy *copy;
    int pipe;
};

/* The host's half of the copy. If the box's half has stopped first, that one reports the error. */
static int run_host_half(void *context)
{
    const struct copy *copy = ((struct host_half *)context)->copy;
    int pipe = ((struct host_half *)context)->pipe;

    signal(SIGPIPE, SIG_DFL);
    if ((copy->is_inward ? copy_stream_pack(copy->outside, pipe) : unpack_confined(copy, pipe)) ==
        0)
        return 0;
    return !copy->is_inward && errno == EPIPE ? EXIT_FAILURE : say_error();
}

static int transfer(const struct copy *copy, struct client *client, struct call *call)
{
    int ends[2];
    pid_t pid =
        pipe2(ends, O_CLOEXEC) < 0
            ? -1
            : spawn(&(struct spawn){.function = run_host_half,
                                    .context = &(struct host_half){copy, ends[copy->is_inward]},
                                    .keep = FDS(ends[copy->is_inward], STDERR_FILENO)},
                    NULL);

    if (pid < 0)
        return fail_errno("cannot start the copy");
    close(ends[copy->is_inward]);

    int result = client_confine(client, PROFILE_CLIENT)
                     ?: call_run_file_op(call, copy->is_inward ? ends[0] : -1,
                                         copy->is_inward ? -1 : ends[1]);
    call_finish(call, NULL);
    close(ends[!copy->is_inward]);

    int status = spawn_wait(pid);
    if (status == EXIT_ERROR)
        return EXIT_ERROR;
    if (result == 0 && status)
        (void)fail("the copy was interrupted");
    return result < 0 || status ? say_error() : 0;
}

static int cp_main(const struct arguments *arguments)
{
    SCOPED(copy_free) struct copy copy = {0};
    AUTO_CLIENT struct client client = CLIENT_CLOSED;
    AUTO_CALL struct call call = {0};

    if (parse_arguments(arguments->words, &copy) < 0 || open_for_commands(copy.box, &client) < 0)
        return -1;

    char *argv[] = {(char *)(copy.is_inward ? "unpack" : "pack"), copy.inside, copy.name, NULL};
    call_open(&call, &client, copy.is_inward ? "copy_in" : "copy_out", NULL);
    if (call_begin(&call,
                   json_pack("{so so}", "path", json_bytes(copy.inside), "host_path",
                             json_bytes(copy.outside)),
                   &(struct call_spec){argv, .is_file_op = true}) < 0)
        return -1;

    int status = transfer(&copy, &client, &call);
    if (status >= 0)
        call_finish(&call, json_pack("{si}", "status", status));
    if (status > 0)
        notes_print(&client);
    return status;
}

const struct command cp_command = {
    .name = "cp",
    .usage = "PATH RUN:PATH | RUN:PATH PATH",
    .summary = "Copy a file or a folder into or out of a running box.",
    .details =
        "RUN is the name of a long-lived box, or any run that is going.\n\n"
        "As with `cp -r`, if the destination is an existing folder, the copy is placed inside\n"
        "it, and FOLDER/. means the contents of FOLDER. Files copied out of the box are not\n"
        "reviewed, and they replace existing files of the same name.\n\n"
        "examples:\n"
        "  motte cp data.csv dev:/tmp\n"
        "  motte cp last:results ~/Downloads\n",
    .min_words = 2,
    .max_words = 2,
    .main = cp_main,
};

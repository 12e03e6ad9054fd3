/*
 * motte-wasm, the command of a wasm box. wasmer takes whatever it is given for a package to fetch,
 * a manifest or native code, as it sees fit. So it is never given the user's argument or the user's
 * file: this reads the module once, where the box has it, and hands on only what came of that.
 */
#include "guest/wasm/compiled.h"
#include "guest/wasm/layout.h"
#include "guest/wasm/restrict.h"
#include "lib/base/error.h"
#include "lib/base/fs.h"
#include "lib/base/path.h"
#include "lib/base/say.h"
#include "lib/base/text.h"

#include <limits.h>

enum { MODULE_MAX = 1 << 30 };

#define STAGE WASMER_HOME "/stage"

struct wasm_launch {
    struct strv folders;
    const char *module;
    char **command;
    char directory[PATH_MAX];
    bool wasmer_sets_cwd; /* wasmer does, and the module is left as it is */
};

static int check_kind(const char *start)
{
    if (memcmp(start, MODULE_MAGIC, MODULE_MAGIC_SIZE) == 0)
        return 0;
    if (text_after(start, "\177ELF") || text_after(start, "#!"))
        return fail("it is a native program, and this boundary runs only WASI modules; use "
                    "--boundary container, or build it with `clang --target=wasm32-wasi`");
    if (memcmp(start, MODULE_MAGIC, MODULE_MAGIC_SIZE / 2) == 0)
        return fail("it is a component, and wasmer runs only modules; build it for wasip1");
    return fail(
        "it is not a WebAssembly module; packages, text and precompiled code are not supported");
}

static int read_module(const char *path, char **bytes, size_t *size)
{
    AUTO_FD int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    char start[MODULE_MAGIC_SIZE + 1] = "";
    struct stat status;

    if (fd < 0 || fstat(fd, &status) < 0)
        return fail("%s; this boundary runs a WASI module, named by its path in the box",
                    strerror(errno));
    errno = ENOEXEC;
    if (!S_ISREG(status.st_mode) || pread(fd, start, MODULE_MAGIC_SIZE, 0) < 0)
        return fail("it is not a file; this boundary runs a WASI module");
    if (check_kind(start) < 0)
        return -1;
    if (status.st_size > MODULE_MAX)
        return fail("it is larger than %s", text_size(MODULE_MAX).text);
    return read_all(fd, MODULE_MAX, bytes, size) < 0 ? fail_errno("cannot read it") : 0;
}

/* The module cannot tell "/tmp" from "tmp". Where there are both, it gets the one that is here. */
static void list_roots(const struct wasm_launch *launch, struct strv *roots)
{
    strv_split(roots,
               "/dev/null /dev/zero /dev/urandom /dev/tty /dev/stdin /dev/stdout /dev/stderr", " ");
    STRV_FOREACH (folder, &launch->folders)
        if (path_within(launch->directory, folder) || access(folder + 1, F_OK) < 0)
            strv_add(roots, folder);
}

static int find_code(struct wasm_launch *launch, struct reader module, char **code)
{
    struct directory directory = {0};
    bool is_given = path_within_any(launch->directory, &launch->folders);

    launch->wasmer_sets_cwd = is_given && directory_is_asked_for(module);
    if (is_given && !launch->wasmer_sets_cwd) {
        directory.path = launch->directory;
        list_roots(launch, &directory.roots);
    }

    int result = compiled_find(module, &directory, code);
    strv_free(&directory.roots);
    return result;
}

static bool is_unicode(const char *text)
{
    size_t step = 1;

    for (size_t left = strlen(text); left && step; left -= step, text += step)
        step = text_decode(text, left, &(uint32_t){0});
    return step;
}

static void add_option(struct strv *argv, const char *option, const char *value)
{
    strv_add(argv, option);
    strv_add(argv, value);
}

/*
 * The variables are options, so that none can steer wasmer or its loader. But it takes no empty
 * one that way. With no rules the network leads only to the gateway's refusal, and its record.
 */
static int build_command(const struct wasm_launch *launch, struct strv *argv, struct strv *env)
{
    strv_split(
        argv,
        "wasmer run --quiet --net --disable-cache --forward-host-env --wasmer-dir " WASMER_HOME
        " --cache-dir " WASMER_HOME,
        " ");
    STRV_FOREACH (folder, &launch->folders)
        add_option(argv, "--volume", folder);
    if (launch->wasmer_sets_cwd)
        add_option(argv, "--cwd", launch->directory);
    for (char **setting = environ; *setting; setting++)
        if (strchr(*setting, '=')[1])
            add_option(argv, "--env", *setting);
        else
            strv_add(env, *setting);
    strv_add(env, "LD_PRELOAD=" READ_ONLY_PATH);
    add_option(argv, "--", path_name(*launch->command));
    for (char **word = launch->command + 1; *word; word++)
        strv_add(argv, *word);
    STRV_FOREACH (word, argv)
        if (!is_unicode(word))
            return fail("wasmer takes only UTF-8 in arguments, variables and names of folders");
    return 0;
}

/* The module is told the name by which wasmer found it. */
static int become_wasmer(const struct wasm_launch *launch, const char *code)
{
    AUTO_STRV struct strv argv = {0}, env = {0};

    if (build_command(launch, &argv, &env) < 0 || restrict_files(&launch->folders, code) < 0 ||
        restrict_sigint() < 0)
        return -1;
    if (mkdir(STAGE, 0700) == 0 && chdir(STAGE) == 0 &&
        symlink(code, path_name(*launch->command)) == 0)
        execve(WASMER_PATH, argv.items, env.items);
    return fail_errno("cannot start wasmer");
}

static int exit_with_error(const struct wasm_launch *launch, int status)
{
    say_problem("%s: %s", *launch->command, error_text());
    return status;
}

int main(int count __attribute__((unused)), char **word)
{
    AUTO_FREE char *bytes = NULL, *code = NULL;
    struct wasm_launch launch = {0};
    size_t size;

    while (*++word && !text_is(*word, "--"))
        strv_add(&launch.folders, *word);
    if (!*word || !word[1] || !word[2] || !getcwd(launch.directory, sizeof launch.directory)) {
        say_problem("motte-wasm is an internal program; use `motte run --boundary wasm`");
        return EXIT_ERROR;
    }
    launch.module = word[1];
    launch.command = word + 2;
    if (read_module(launch.module, &bytes, &size) < 0)
        return exit_with_error(&launch, errno == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN);
    if (find_code(&launch, (struct reader){(uint8_t *)bytes, size}, &code) < 0)
        return exit_with_error(&launch, EXIT_CANNOT_RUN);
    become_wasmer(&launch, code);
    return exit_with_error(&launch, EXIT_ERROR);
}

#include "guest/wasm/compiled.h"

#include "guest/wasm/layout.h"
#include "guest/wasm/restrict.h"
#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/fs.h"
#include "lib/base/hash.h"
#include "lib/base/path.h"
#include "lib/base/text.h"
#include "lib/os/spawn.h"

#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/wait.h>

enum { COMPILER_LOG_MAX = 1 << 16, CHUNK = 1 << 30, KEPT_BYTES_MAX = 1 << 30 };

static void hash_text(struct sha256_ctx *context, const char *text)
{
    sha256_update(context, strlen(text) + 1, (const uint8_t *)text);
}

/* Of all that the machine code depends on. */
static int name_entry(struct reader module, const struct directory *directory, struct hash *name)
{
    static const char *const tools[] = {WASMER_PATH, LAUNCHER_PATH};
    struct sha256_ctx context;
    struct stat status;

    sha256_init(&context);
    for (size_t i = 0; i < COUNT(tools); i++) {
        if (stat(tools[i], &status) < 0)
            return fail_errno("cannot find %s", tools[i]);

        AUTO_FREE char *identity =
            xformat("%ju %jd %jd.%ld", (uintmax_t)status.st_ino, (intmax_t)status.st_size,
                    (intmax_t)status.st_mtim.tv_sec, status.st_mtim.tv_nsec);
        hash_text(&context, identity);
    }
    hash_text(&context, directory->path ?: "");
    STRV_FOREACH (root, &directory->roots)
        hash_text(&context, root);
    hash_text(&context, "");
    sha256_update(&context, module.left, module.at);
    *name = hash_finish(&context);
    return 0;
}

struct compilation {
    struct reader module;
    const struct directory *directory;
    int changed; /* a file in memory, for the module as the compiler is to have it */
};

static int prepare_compiler(void *context)
{
    const struct compilation *job = context;
    FILE *changed = allocated(fdopen(job->changed, "w"));

    if (restrict_files(&(struct strv){0}, NULL) < 0 ||
        directory_give(job->module, job->directory, changed) < 0)
        return -1;
    return fflush(changed) == 0 ? 0 : fail_errno("cannot start wasmer");
}

static int fail_with_log(int log_fd, int status)
{
    AUTO_FREE char *text = NULL;
    AUTO_STRV struct strv words = {0};

    if (WIFSIGNALED(status))
        return fail("the compiler was ended by SIG%s", sigabbrev_np(WTERMSIG(status)));
    if (lseek(log_fd, 0, SEEK_SET) < 0 || read_all(log_fd, COMPILER_LOG_MAX, &text, NULL) < 0)
        return fail_errno("the compiler failed");

    const char *error = strstr(text, "error: ");
    strv_split(&words, error ? error + strlen("error: ") : text, " \n");

    AUTO_FREE char *line = strv_join(&words, " ");
    return fail("%s", line);
}

static int compile(struct reader module, const struct directory *directory)
{
    static const char *const argv[] = {"wasmer", "compile",         "/proc/self/fd/3",
                                       "-o",     "/proc/self/fd/4", NULL};
    static const char *const env[] = {"WASMER_DIR=" WASMER_HOME, NULL};
    AUTO_FD int changed = memfd_create("module", MFD_CLOEXEC), code = memfd_create("code", 0),
                log_fd = memfd_create("complaint", MFD_CLOEXEC);
    struct spawn child = {(char *const *)argv,
                          (char *const *)env,
                          WASMER_PATH,
                          .no_wait = true,
                          .prepare = prepare_compiler,
                          .context = &(struct compilation){module, directory, changed},
                          .fds = FDS(log_fd, log_fd, log_fd, changed, code),
                          .dir = WASMER_HOME};
    pid_t pid = changed < 0 || code < 0 || log_fd < 0 ? -1 : spawn(&child, NULL);
    int status;

    if (pid < 0 || waitpid(pid, &status, 0) < 0)
        return fail_errno("cannot start the compiler");
    return status ? fail_with_log(log_fd, status) : take_fd(&code);
}

/* Removes the entry that has gone unused the longest, if they take too much. */
static bool make_room(void)
{
    AUTO_FD int cache = open(COMPILED_PATH, O_PATH | O_CLOEXEC);
    AUTO_STRV struct strv names = {0};
    const char *oldest = NULL;
    struct stat status;
    time_t used = 0;
    off_t total = 0;

    list_dir(cache, "", &names);
    STRV_FOREACH (name, &names) {
        if (fstatat(cache, name, &status, 0) < 0)
            continue;
        total += status.st_size;
        if (!oldest || status.st_mtime < used) {
            oldest = name;
            used = status.st_mtime;
        }
    }
    return oldest && total > KEPT_BYTES_MAX && unlinkat(cache, oldest, 0) == 0;
}

/* The file has no name until it is whole and on the disk. Another run may have been quicker. */
static int keep(int code, const char *path)
{
    AUTO_FD int file = open(COMPILED_PATH, O_TMPFILE | O_WRONLY | O_CLOEXEC, 0400);
    ssize_t copied = -1;
    off_t offset = 0;

    while (make_room())
        continue;
    while (file >= 0 && (copied = sendfile(file, code, &offset, CHUNK)) > 0)
        continue;
    if (copied < 0 || fdatasync(file) < 0 ||
        (linkat(AT_FDCWD, fd_path(file).text, AT_FDCWD, path, AT_SYMLINK_FOLLOW) < 0 &&
         errno != EEXIST))
        return fail_errno("cannot keep its machine code in the state folder");
    return 0;
}

int compiled_find(struct reader module, const struct directory *directory, char **path)
{
    struct hash name;

    if (name_entry(module, directory, &name) < 0)
        return -1;
    *path = path_join(COMPILED_PATH, name.hex);
    if (utimensat(AT_FDCWD, *path, NULL, 0) == 0) /* which tells `motte gc` that it is wanted */
        return 0;

    AUTO_FD int code = compile(module, directory);
    return code < 0 ? -1 : keep(code, *path);
}

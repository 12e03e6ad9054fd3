
#include "guest/main.h"
#include "lib/base/error.h"
#include "lib/base/fs.h"
#include "lib/base/say.h"

#include <limits.h>
#include <string.h>

enum { HOOK_MAX = 64 << 10 };

static int become_lfs(const char *const argv[])
{
    execvp(*argv, (char *const *)argv);
    (void)fail_errno("cannot start git-lfs");
    return say_error();
}

int lfs_filter_main(void)
{
    return become_lfs((const char *[]){"git-lfs", "filter-process", NULL});
}

/* git runs a hook at the top of the work tree, and names any git folder but `.git`. */
static int open_common_folder(void)
{
    AUTO_FD int own = open(getenv("GIT_DIR") ?: ".git", O_PATH | O_CLOEXEC);
    AUTO_FREE char *common = NULL;

    if (read_file(own, "commondir", PATH_MAX, &common, NULL) < 0)
        return take_fd(&own);
    *strchrnul(common, '\n') = '\0';
    return openat(own, common, O_PATH | O_CLOEXEC);
}

/* Elsewhere git-lfs would make requests and leave files for nothing. */
static bool uses_lfs(void)
{
    AUTO_FD int folder = open_common_folder();
    AUTO_FREE char *hook = NULL;

    return faccessat(folder, "lfs/objects", F_OK, 0) == 0 ||
           (read_file(folder, "hooks/pre-push", HOOK_MAX, &hook, NULL) == 0 &&
            strstr(hook, "lfs pre-push"));
}

int lfs_hook_main(int argc, char **argv)
{
    if (argc != 3)
        return EXIT_ERROR;
    if (!uses_lfs())
        return 0;
    return become_lfs((const char *[]){"git-lfs", "pre-push", "--", argv[1], argv[2], NULL});
}

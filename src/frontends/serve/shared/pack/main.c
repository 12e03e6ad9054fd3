#include "frontends/serve/shared/pack/pack.h"
#include "lib/base/error.h"
#include "lib/base/fs.h"
#include "lib/base/text.h"
#include "lib/os/confine.h"
#include "workspace/own_rights.h"

#include <sys/resource.h>

bool pack_keeps_attribute(const char *name)
{
    return text_after(name, "user.") || text_after(name, "system.posix_acl_");
}

static int confine(bool unpacks)
{
    enum { CHANGE = LANDLOCK_READ | LANDLOCK_WRITE | LANDLOCK_WHITEOUT };
    struct rlimit files;

    if (getrlimit(RLIMIT_NOFILE, &files) == 0) /* one for each level */
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max});
    return take_rights_over_own_files() < 0
               ? -1
               : confine_self(PROFILE_LAYER_COPIER, PATH_RULES({unpacks ? CHANGE : LANDLOCK_READ,
                                                                .fd = &(int){PACK_FOLDER}}));
}

static int run_task(int argc, char **argv)
{
    bool unpacks = argc > 3 && text_is(argv[1], "unpack");
    AUTO_STRV struct strv names = {0};

    if (argc < 3 || fcntl(PACK_ARCHIVE, F_GETFD) < 0)
        return fail("motte-pack is an internal program of `motte serve`\n");
    for (int i = unpacks ? 4 : 2; i < argc; i++)
        strv_add(&names, argv[i]);
    if (confine(unpacks) < 0)
        return -1;
    return unpacks ? pack_read(&names, (uid_t)strtoul(argv[2], NULL, 10),
                               (gid_t)strtoul(argv[3], NULL, 10))
                   : pack_write(&names);
}

int main(int argc, char **argv)
{
    if (run_task(argc, argv) == 0)
        return 0;
    fputs(error_text(), stdout);
    return EXIT_ERROR;
}

/*
 * motte-guest is the one program that every box has, so it takes all of motte's roles inside one.
 */
#include "guest/main.h"
#include "guest/ask.h"
#include "guest/exec_server.h"
#include "guest/mux/reverse.h"
#include "guest/shim.h"
#include "guest/sudo/client.h"
#include "guest/sudo/options.h"
#include "lib/base/path.h"
#include "lib/base/text.h"
#include "lib/proto/exec_server.h"
#include "lib/proto/init.h"
#include "lib/proto/lfs.h"

int main(int argc, char **argv)
{
    char self[PATH_MAX] = "";

    if (getpid() == 1) /* anywhere else, its kill(-1) would be a disaster */
        guest_main(argc == 2 && text_is(argv[1], GUEST_SUDO_OPTION));
    if (argc == 2 && text_is(argv[1], EXEC_SERVER_OPTION))
        return exec_server_main();
    if (argc > 0 && text_is(path_name(*argv), ASK_NAME)) {
        reverse_call(ASK_NAME, argv);
        return ask_main(argc, argv);
    }
    if (argc > 0 && text_is(*argv, LFS_FILTER_PATH))
        return lfs_filter_main();
    if (argc > 0 && text_is(*argv, LFS_HOOK_PATH))
        return lfs_hook_main(argc, argv);
    /* A tool is known by where it is mounted, which a link or a false argument does not change. */
    if (readlink("/proc/self/exe", self, sizeof self - 1) < 0)
        return EXIT_ERROR;
    if (text_is(self, GUEST_PATH))
        return argc > 0 && sudo_is_name(path_name(*argv)) ? sudo_main(path_name(*argv), argc, argv)
                                                          : EXIT_ERROR;
    reverse_call(path_name(self), argv);
    return shim_main(path_name(self), argv, NULL);
}

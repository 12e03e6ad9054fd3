#include "cli/manual.h"
#include "lib/base/error.h"
#include "lib/base/fs.h"
#include "lib/base/say.h"
#include "lib/base/text.h"
#include "lib/os/confine.h"

#include <signal.h>

/* With 0, 1 or 2 closed, a file of motte's own would take that number and be handed to the box. */
static int fill_standard_fds(void)
{
    for (int fd = 0; fd <= STDERR_FILENO; fd++)
        if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDWR) != fd)
            return fail_errno("cannot open /dev/null");
    return 0;
}

int main(int argc, char **argv)
{
    static char help_flag[] = "--help";

    if (fill_standard_fds() < 0)
        return say_error();
    signal(SIGCHLD, SIG_DFL); /* if it came ignored, no child could be waited for */

    if (argc < 2) {
        manual_print_help(stderr);
        return EXIT_ERROR;
    }
    if (text_is(argv[1], "--version")) {
        puts("motte " MOTTE_VERSION);
        return 0;
    }
    if (text_is(argv[1], "--complete") || text_is(argv[1], "--complete-grouped")) {
        complete_print(stdout, argv + 2, text_is(argv[1], "--complete-grouped"));
        return 0;
    }
    if (text_is(argv[1], "--manual-page")) {
        manual_print_page(stdout);
        return fflush(stdout) != 0;
    }
    if (text_is(argv[1], "--confinement-table")) {
        confine_print_table(stdout);
        return fflush(stdout) != 0;
    }
    if (text_is(argv[1], "--help") || text_is(argv[1], "-h") || text_is(argv[1], "help")) {
        if (argc == 2) {
            manual_print_help(stdout);
            return 0;
        }
        argv[1] = argv[2];
        argv[2] = help_flag;
        argc = 3;
    }

    const struct command *command = command_find(argv[1]);
    if (command)
        return command_main(command, argc - 1, argv + 1);
    say_problem("there is no command '%s'; see `motte --help`", argv[1]);
    return EXIT_ERROR;
}

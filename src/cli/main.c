#include "base/error.h"
#include "base/fs.h"
#include "base/say.h"
#include "base/text.h"
#include "cli/commands.h"

#include <signal.h>

#define COMMAND_ADDRESS(name) &name##_command,
static const struct command *const commands[] = {COMMANDS(COMMAND_ADDRESS)};

static void print_help(FILE *out)
{
    fputs("motte runs untrusted code in a box, and keeps a record of what it did.\n\n"
          "usage: motte COMMAND [flags] ...\n\ncommands:\n",
          out);
    for (size_t i = 0; i < COUNT(commands); i++)
        fprintf(out, "  %-8s %s\n", commands[i]->name, commands[i]->summary);
    fputs("\nexamples:\n"
          "  motte run -- python3 analysis.py    run it on a copy of this folder, with no network\n"
          "  motte diff last                     see what it changed\n"
          "  motte apply last                    take the changes\n"
          "  motte log last                      see what it did\n"
          "\n`motte COMMAND --help` tells more.\n",
          out);
}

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
        print_help(stderr);
        return EXIT_ERROR;
    }
    if (text_is(argv[1], "--version")) {
        puts("motte " MOTTE_VERSION);
        return 0;
    }
    if (text_is(argv[1], "--help") || text_is(argv[1], "-h") || text_is(argv[1], "help")) {
        if (argc == 2) {
            print_help(stdout);
            return 0;
        }
        argv[1] = argv[2];
        argv[2] = help_flag;
        argc = 3;
    }
    for (size_t i = 0; i < COUNT(commands); i++)
        if (text_is(argv[1], commands[i]->name))
            return command_main(commands[i], argc - 1, argv + 1);
    say_problem("there is no command '%s'; see `motte --help`", argv[1]);
    return EXIT_ERROR;
}

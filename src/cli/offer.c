#include "cli/offer.h"

#include "lib/base/error.h"
#include "lib/base/fs.h"
#include "lib/base/say.h"
#include "lib/base/text.h"
#include "lib/os/program.h"
#include "lib/os/spawn.h"
#include "workspace/review/review.h"

#include <signal.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <termios.h>

static bool is_interactive(void)
{
    return !say_is_quiet() && isatty(STDIN_FILENO) && isatty(STDOUT_FILENO) &&
           isatty(STDERR_FILENO) && tcgetpgrp(STDIN_FILENO) == getpgrp();
}

/* The first letter of a whole word that is on offer, 'k' for none, or 0 for anything else. */
static char ask(void)
{
    static const char *const choices[] = {"keep", "apply", "show", "discard"};
    char line[64];

    /* Keys that were meant for the box, or a terminal's replies to it, must not answer. */
    tcflush(STDIN_FILENO, TCIFLUSH);
    fputs("motte: [a]pply, [s]how, [d]iscard, or [K]eep for later? ", stderr);

    ssize_t got = read(STDIN_FILENO, line, sizeof line - 1);
    if (got <= 0) {
        fputc('\n', stderr);
        return 'k';
    }
    line[got] = '\0';
    line[strcspn(line, " \r\n")] = '\0';
    for (size_t i = 0; i < COUNT(choices); i++)
        if (strncasecmp(line, choices[i], strlen(line)) == 0)
            return *choices[i];
    return 0;
}

static int set_pager_options(void *context __attribute__((unused)))
{
    return setenv("LESS", "FRX", false);
}

/* Returns whether the pager could be started. Meanwhile Ctrl-C is its own. */
static bool page(const char *pager, int text)
{
    struct sigaction before;
    /* Not in the workspace, where a relative name in PATH could find a program that a box wrote. */
    struct spawn child = {(char *[]){(char[]){"sh"}, (char[]){"-c"}, (char *)pager, NULL},
                          .program = "/bin/sh",
                          .prepare = set_pager_options,
                          .fds = FDS(text, STDOUT_FILENO, STDERR_FILENO),
                          .dir = "/",
                          .signals = SIGNALS_UNBLOCKED,
                          .death_signal = SIGTERM};
    pid_t pid = lseek(text, 0, SEEK_SET) < 0 ? -1 : spawn(&child, NULL);

    if (pid < 0)
        return false;
    sigaction(SIGINT, &(struct sigaction){.sa_handler = SIG_IGN}, &before);

    int status = spawn_wait(pid);
    sigaction(SIGINT, &before, NULL);
    return status != EXIT_NOT_FOUND && status != EXIT_CANNOT_RUN;
}

static bool page_diff(const struct run *run)
{
    AUTO_FREE char *less = system_program("less");
    const char *pager = getenv("PAGER") ?: less;
    AUTO_FD int text = pager && *pager ? memfd_create("diff", MFD_CLOEXEC) : -1;
    FILE *out = text < 0 ? NULL : fopen(fd_path(text).text, "we");

    if (!out)
        return false;

    int result = review_diff(NULL, run, &(struct diff_options){.is_paged = true}, out);
    return fclose(out) == 0 && result == 0 && page(pager, text);
}

/* However long the diff, what is sensitive ends up beside the question. */
static int show(const struct run *run)
{
    if (!page_diff(run) && review_diff(NULL, run, &(struct diff_options){0}, stdout) < 0)
        return -1;
    fflush(stdout);
    return review_summary_of_sensitive(run);
}

int offer_changes(const struct state *state, const struct run *run, bool may_ask)
{
    for (char choice = 0; may_ask && is_interactive() && choice != 'k';) {
        choice = ask();
        if (choice == 'a')
            return review_apply(state, run, &(struct apply_options){0});
        if (choice == 'd')
            return review_discard(state, run);
        if (choice == 's' && show(run) < 0)
            return -1;
    }
    say("your files are unchanged; next, run `motte diff %s`, `motte apply %s` or `motte discard "
        "%s`",
        run->id, run->id, run->id);
    return 0;
}

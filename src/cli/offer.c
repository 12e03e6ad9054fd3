#include "cli/offer.h"

#include "lib/base/error.h"
#include "lib/base/fs.h"
#include "lib/base/say.h"
#include "lib/base/text.h"
#include "lib/os/program.h"
#include "lib/os/spawn.h"
#include "workspace/pending.h"

#include <signal.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <termios.h>

static bool is_interactive(void)
{
    return !say_is_quiet() && isatty(STDIN_FILENO) && isatty(STDOUT_FILENO) &&
           isatty(STDERR_FILENO) && tcgetpgrp(STDIN_FILENO) == getpgrp();
}

/*
 * The first letter of the choice that was typed, or of the first one for an empty line; 0 for
 * anything else, and EOF at the end of the input.
 */
static int ask(const char *question, const char *const choices[])
{
    char line[64];

    /* Keys that were meant for the box, or a terminal's replies to it, must not answer. */
    tcflush(STDIN_FILENO, TCIFLUSH);
    fprintf(stderr, "motte: %s ", question);

    ssize_t got = read(STDIN_FILENO, line, sizeof line - 1);
    if (got <= 0) {
        fputc('\n', stderr);
        return EOF;
    }
    line[got] = '\0';
    line[strcspn(line, " \r\n")] = '\0';
    for (; *choices; choices++)
        if (strncasecmp(line, *choices, strlen(line)) == 0)
            return **choices;
    return 0;
}

int offer_continuing(const char *id, const char *home, bool applies)
{
    int choice = 0;

    if (!is_interactive()) {
        say("the kept home '%s' remembers run %s, but this run does not see that run's pending "
            "changes; "
            "with no terminal motte cannot ask, so add --continue to start from them, or "
            "--no-continue",
            home, id);
        return 0;
    }
    say_progress("the kept home '%s' remembers run %s, whose changes are still pending (see `motte "
                 "diff %s`)",
                 home, id, id);
    while (!choice)
        choice = applies ? ask("start from those changes, which --apply will then apply too? [y/N]",
                               (const char *const[]){"no", "yes", NULL})
                         : ask("start from those changes? [Y/n]",
                               (const char *const[]){"yes", "no", NULL});
    return choice == EOF ? fail("there was no answer, so nothing ran; --continue and --no-continue "
                                "answer in advance")
                         : choice == 'y';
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
    for (int choice = 0; may_ask && is_interactive() && choice != 'k' && choice != EOF;) {
        choice = ask("[a]pply, [s]how, [d]iscard, or [K]eep for later?",
                     (const char *const[]){"keep", "apply", "show", "discard", NULL});
        if (choice == 'a')
            return pending_apply_own(state, run, &(struct apply_options){0});
        if (choice == 'd')
            return pending_discard(state, run);
        if (choice == 's' && show(run) < 0)
            return -1;
    }
    say("those changes are pending; next, run `motte diff %s`, `motte apply %s` or `motte discard "
        "%s`",
        run->id, run->id, run->id);
    return 0;
}

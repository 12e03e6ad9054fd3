#include "cli/offer.h"

#include "base/say.h"
#include "base/text.h"
#include "workspace/review.h"

#include <termios.h>

static bool has_person(void)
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

int offer_changes(const struct state *state, const struct run *run, bool may_ask)
{
    for (char choice = 0; may_ask && has_person() && choice != 'k';) {
        choice = ask();
        if (choice == 'a')
            return review_apply(state, run, &(struct apply_options){0});
        if (choice == 'd')
            return review_discard(state, run);
        if (choice == 's' && review_diff(run, &(struct diff_options){0}, stderr) < 0)
            return -1;
    }
    say("your files are untouched; go on with `motte diff %s`, `motte apply %s` or `motte discard "
        "%s`",
        run->id, run->id, run->id);
    return 0;
}

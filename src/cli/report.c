/* motte report */
#include "inspect/report/report.h"
#include "cli/commands.h"
#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/say.h"
#include "lib/base/text.h"

#include <fcntl.h>
#include <sys/stat.h>

/* Only for its owner, like the record: it holds screenshots and the text of files. */
static int save(const char *path, const json_t *document)
{
    int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_NOCTTY | O_CLOEXEC, 0600);

    if (fd < 0)
        return fail_errno("cannot write %s", path);
    struct stat status;
    bool is_private =
        fstat(fd, &status) == 0 && (!S_ISREG(status.st_mode) || fchmod(fd, 0600) == 0);
    FILE *out = is_private ? fdopen(fd, "w") : NULL;

    if (out)
        report_print(out, document);
    if (!out || (ferror(out) | fclose(out)))
        return fail_errno("cannot write %s", path);
    say("wrote %s", path);
    return 0;
}

static int report_main(const struct arguments *arguments)
{
    AUTO_STATE struct state state = STATE_CLOSED;
    AUTO_RUN struct run run = RUN_CLOSED;
    const char *named = flag_value(arguments, "output");
    bool was_quiet = say_is_quiet();

    /* A run that cannot be recovered still has a record worth reading. */
    if (open_named_run(*arguments->words, &state, &run) < 0 && run.fd < 0)
        return -1;
    mention_earlier_run(*arguments->words, &state, &run);
    say_set_quiet(true); /* the diff's remarks are for `motte diff` */

    json_auto_t *document = report_gather(&state, &run, !flag_value(arguments, "no-screenshots"));
    AUTO_FREE char *path = named ? xstrdup(named) : xformat("motte-%s.html", run.id);
    say_set_quiet(was_quiet);
    if (!document)
        return -1;
    if (json_is_string(json_object_get(json_object_get(document, "record"), "fault")))
        say_problem("the record is NOT intact; the report says so too");
    if (!text_is(path, "-"))
        return save(path, document);
    report_print(stdout, document);
    return 0;
}

const struct command report_command = {
    .name = "report",
    .usage = "RUN [-o FILE] [--no-screenshots]",
    .summary = "Write a report of a run as a single self-contained HTML page.",
    .details = "examples:\n"
               "  motte report last\n"
               "  motte report dev -o /tmp/dev.html\n",
    .flags =
        (const struct flag[]){
            {"output", 'o', "FILE", "write to this file (default: motte-ID.html); - is stdout"},
            {"no-screenshots", 0, NULL, "leave out the screenshots, which are not redacted"},
            {0}},
    .min_words = 1,
    .max_words = 1,
    .main = report_main,
};

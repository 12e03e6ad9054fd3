#include "workspace/mirror/progress.h"

#include "lib/base/alloc.h"
#include "lib/base/clock.h"
#include "lib/base/say.h"
#include "lib/base/text.h"

#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/param.h>

enum { SLOW_MS = 400, BAR_EVERY_MS = 100, LINE_EVERY_MS = 2000, BAR_CELLS = 20, COLUMNS = 80 };

void copy_progress_start(struct copy_progress *progress, const struct scan_scope *scope,
                         const struct scan_result *copied)
{
    bool has_bar =
        !say_is_quiet() && isatty(STDERR_FILENO) && !text_is(getenv("TERM") ?: "", "dumb");

    *progress = (struct copy_progress){
        scope, copied, .has_bar = has_bar,
        .next_ns = clock_ns() + (int64_t)(has_bar ? SLOW_MS : LINE_EVERY_MS) * NS_PER_MS};
}

/* A line that wrapped could not be erased. */
static void draw(struct copy_progress *progress, const char *text)
{
    struct winsize window = {0};

    ioctl(STDERR_FILENO, TIOCGWINSZ, &window);
    fprintf(stderr, "\r%.*s\033[K", (window.ws_col ?: COLUMNS) - 1, text);
    progress->is_drawn = true;
}

static int count_entry(void *total, const struct scan_entry *entry __attribute__((unused)))
{
    ++*(uint64_t *)total;
    return 0;
}

static void draw_bar(struct copy_progress *progress)
{
    if (!progress->total) {
        AUTO_SCAN_RESULT struct scan_result scanned = {0};
        struct scan_scope scope = *progress->scope;

        scope.secret_scan = NULL;
        draw(progress, "motte: counting the workspace's files");
        scan_tree(&scope, &(struct scan_visitor){count_entry, NULL, &progress->total}, &scanned);
    }

    uint64_t percent = 100 * progress->done / MAX(progress->total, progress->done + 1);
    AUTO_FREE char *text =
        xformat("motte: copying the workspace [%-*.*s] %2ju%%  %ju files, %s", BAR_CELLS,
                (int)(percent * BAR_CELLS / 100), "####################", (uintmax_t)percent,
                (uintmax_t)progress->copied->files, text_size(progress->copied->bytes).text);
    draw(progress, text);
}

void copy_progress_show(struct copy_progress *progress, uint64_t size)
{
    /* A byte takes about a nanosecond, so a large file is known to be slow before it is copied. */
    if (clock_ns() + (int64_t)MIN(size, NS_PER_S) < progress->next_ns)
        return;
    if (progress->has_bar)
        draw_bar(progress);
    else
        say_progress(
            "copying the workspace: %ju files and %s so far; later runs copy only what has changed",
            (uintmax_t)progress->copied->files, text_size(progress->copied->bytes).text);
    progress->next_ns =
        clock_ns() + (int64_t)(progress->has_bar ? BAR_EVERY_MS : LINE_EVERY_MS) * NS_PER_MS;
}

void copy_progress_end(struct copy_progress *progress)
{
    if (progress->is_drawn)
        draw(progress, "");
}

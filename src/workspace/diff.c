/*
 * `motte diff`, in git's format. The names and the text are the box's, so every line passes through
 * one function that escapes it, and the comparing is left to a confined diff(1). What a patch
 * cannot say goes on lines that start with '#', which `git apply` passes over.
 */
#include "base/alloc.h"
#include "base/error.h"
#include "base/path.h"
#include "base/say.h"
#include "base/text.h"
#include "confine/helper.h"
#include "workspace/describe.h"
#include "workspace/glimpse.h"
#include "workspace/review.h"

#include <stdarg.h>

enum { SNIFF_BYTES = 8000 };

static const char plain[] = "", bold[] = "1", red[] = "31", green[] = "32", cyan[] = "36",
                  warning[] = "1;33";

struct printer {
    FILE *out;
    bool is_raw, has_colour;
    const struct changes *changes;
    const struct content *content;
};

/* One file of a patch. A side that does not exist is KIND_NONE. */
struct patch {
    const char *from, *to;
    struct node before, after;
    bool is_sensitive;
};

static void print_line(const struct printer *printer, const char *colour, const char *line,
                       size_t length, bool is_raw)
{
    bool is_coloured = printer->has_colour && *colour;
    AUTO_FREE char *text = NULL;
    size_t size;
    FILE *whole = allocated(open_memstream(&text, &size)); /* stderr would take it byte by byte */

    if (is_coloured)
        fprintf(whole, "\033[%sm", colour);
    if (is_raw)
        fwrite(line, 1, length, whole);
    else
        text_print(whole, line, length, "\t");
    fputs(is_coloured ? "\033[m\n" : "\n", whole);
    fclose(whole);
    fwrite(text, 1, size, printer->out);
}

PRINTF(3, 4)
static void print(const struct printer *printer, const char *colour, const char *format, ...)
{
    va_list arguments;
    AUTO_FREE char *line = NULL;

    va_start(arguments, format);
    int length = vasprintf(&line, format, arguments);
    va_end(arguments);
    print_line(printer, colour, allocated(length < 0 ? NULL : line), (size_t)length, false);
}

/* As git quotes a name: in C's way, and only if it has to. */
static char *quote(const char *prefix, const char *path)
{
    AUTO_FREE char *escaped = text_escape(path);

    if (text_is(escaped, path) && !strpbrk(path, "\"\\"))
        return xformat("%s%s", prefix, path);

    char *quoted = xalloc(strlen(prefix) + 4 * strlen(path) + 3);
    char *end = stpcpy(stpcpy(quoted, "\""), prefix);
    for (const unsigned char *c = (const unsigned char *)path; *c; c++)
        if (*c < ' ' || *c > '~')
            end += sprintf(end, "\\%03o", *c);
        else
            end += sprintf(end, "%s%c", *c == '"' || *c == '\\' ? "\\" : "", *c);
    *end = '"';
    return quoted;
}

static bool is_binary(const struct content *content, const struct node *node)
{
    char start[SNIFF_BYTES];
    struct stat status;
    AUTO_FD int fd = node->size ? open_regular(content->fd, node->hash.hex, &status) : -1;
    ssize_t got = fd < 0 ? 0 : read(fd, start, sizeof start);

    return got > 0 && memchr(start, '\0', (size_t)got);
}

static int print_hunks(const struct printer *printer, const struct patch *patch)
{
    AUTO_FREE char *program = system_program("diff");
    const char *argv[] = {program ?: "/usr/bin/diff", "-ua",
                          patch->before.size ? patch->before.hash.hex : "/dev/null",
                          patch->after.size ? patch->after.hash.hex : "/dev/null", NULL};
    struct helper helper;
    AUTO_FREE char *text = NULL;
    size_t length = 0, number = 0;

    if (helper_start(&(struct helper_spec){(char *const *)argv, (char *[]){NULL},
                                           printer->content->path, .filter = FILTER_READER},
                     &helper) < 0)
        return -1;
    fd_close(&helper.errors);
    if (helper_finish(&helper, 5 * (size_t)CONTENT_SHOWN_MAX, &text, &length) != 1)
        return fail("diff could not compare the two versions of %s", patch->to);
    for (const char *line = text, *end; line < text + length; line = end + 1) {
        end = memchr(line, '\n', length - (size_t)(line - text)) ?: text + length;
        if (++number > 2) /* diff's own heading names the files by their hashes */
            print_line(printer,
                       *line == '+'   ? green
                       : *line == '-' ? red
                       : *line == '@' ? cyan
                                      : plain,
                       line, (size_t)(end - line), printer->is_raw);
    }
    return 0;
}

static bool has_body(const struct patch *patch)
{
    return !text_is(patch->before.hash.hex, patch->after.hash.hex) &&
           (patch->before.size || patch->after.size);
}

/* One NUL must not be enough to keep a hook from being read. */
static bool is_opaque(const struct printer *printer, const struct patch *patch)
{
    const struct node *before = &patch->before, *after = &patch->after;

    return before->size > CONTENT_SHOWN_MAX || after->size > CONTENT_SHOWN_MAX ||
           ((!patch->is_sensitive || printer->is_raw) &&
            (is_binary(printer->content, before) || is_binary(printer->content, after)));
}

/* git applies nothing of a patch that has such a file. */
static bool spoils_patch(const struct printer *printer, const struct patch *patch)
{
    AUTO_FREE char *paths = xformat("/%s/ /%s/", patch->from, patch->to);

    return strcasestr(paths, "/.git/") || (has_body(patch) && is_opaque(printer, patch));
}

static int print_body(const struct printer *printer, const struct patch *patch, const char *from,
                      const char *to)
{
    if (!has_body(patch))
        return 0;
    if (is_opaque(printer, patch)) {
        print(printer, plain, "Binary files %s and %s differ", from, to);
        return 0;
    }
    print(printer, bold, "--- %s%s", from, strchr(from, ' ') ? "\t" : "");
    print(printer, bold, "+++ %s%s", to, strchr(to, ' ') ? "\t" : "");
    return print_hunks(printer, patch);
}

static unsigned git_mode(const struct node *node)
{
    return node->kind == KIND_LINK ? S_IFLNK : S_IFREG | node->mode;
}

static int print_patch(const struct printer *printer, const struct patch *patch)
{
    AUTO_FREE char *from = quote("a/", patch->from), *to = quote("b/", patch->to);
    bool is_new = patch->before.kind == KIND_NONE, is_gone = patch->after.kind == KIND_NONE;

    if (printer->is_raw && spoils_patch(printer, patch)) {
        print(printer, bold, "# not in this patch: %s", patch->to);
        say_problem("the patch cannot carry %s; `motte apply` can", patch->to);
        return 0;
    }
    print(printer, bold, "diff --git %s %s", from, to);
    if (is_new)
        print(printer, bold, "new file mode %06o", git_mode(&patch->after));
    else if (is_gone)
        print(printer, bold, "deleted file mode %06o", git_mode(&patch->before));
    else if (patch->before.mode != patch->after.mode) {
        print(printer, bold, "old mode %06o", git_mode(&patch->before));
        print(printer, bold, "new mode %06o", git_mode(&patch->after));
    }
    if (!text_is(patch->from, patch->to)) {
        AUTO_FREE char *old_name = quote("", patch->from), *new_name = quote("", patch->to);

        print(printer, bold, "similarity index 100%%");
        print(printer, bold, "rename from %s", old_name);
        print(printer, bold, "rename to %s", new_name);
    }
    return print_body(printer, patch, is_new ? "/dev/null" : from, is_gone ? "/dev/null" : to);
}

static int print_change(const struct printer *printer, const struct change *change)
{
    const struct change *source =
        change->partner && change->after.kind != KIND_NONE ? change->partner : change;
    AUTO_FREE char *from = change_label(printer->changes, source);
    AUTO_FREE char *to = change_label(printer->changes, change);
    AUTO_FREE char *line = describe_change(printer->changes, change);
    struct patch patch = {from, to, source->before, change->after, change->sensitive != NULL};

    if (change->sensitive)
        print(printer, warning, "# sensitive (%s): %s", change->sensitive, to);
    if (change->left_out || patch.before.kind == KIND_DIR || patch.after.kind == KIND_DIR)
        print(printer, bold, "# %s", line);
    if (change->left_out)
        return 0;
    if (patch.before.kind == patch.after.kind)
        return patch.after.kind == KIND_DIR ? 0 : print_patch(printer, &patch);

    /* A change of kind is a deletion and an addition. */
    struct patch deletion = patch, addition = patch;
    deletion.after = addition.before = (struct node){0};
    if (node_has_content(&patch.before) && print_patch(printer, &deletion) < 0)
        return -1;
    return node_has_content(&patch.after) ? print_patch(printer, &addition) : 0;
}

static void print_stat(const struct printer *printer, const struct change *change)
{
    AUTO_FREE char *line = describe_change(printer->changes, change);
    AUTO_FREE char *escaped = text_escape(line);

    if (change->sensitive)
        print(printer, warning, "%s  [sensitive: %s]", escaped, change->sensitive);
    else
        print(printer, plain, "%s", escaped);
}

static int print_all(const struct run *run, const struct changes *changes,
                     const struct content *content, const struct diff_options *options, FILE *out)
{
    AUTO_STRV struct strv rest = {0};
    bool is_seen = options->is_paged || isatty(fileno(out));
    struct printer printer = {out, options->raw, is_seen && !getenv("NO_COLOR"), changes, content};
    bool is_list = options->stat || changes->is_live;
    size_t count = 0;

    for (const struct change *change = changes->items; change < changes_end(changes); change++) {
        if (!change_is_listed(changes, change))
            continue;
        count++;
        if (!change_stands_alone(change) && !options->all)
            continue;
        if (is_list)
            print_stat(&printer, change);
        else if (print_change(&printer, change) < 0)
            return -1;
    }
    if (!options->all)
        describe_rest(changes, content, &rest);
    STRV_FOREACH (line, &rest)
        print(&printer, plain, "%s%s", is_list ? "" : "# ", line);
    if (!count)
        say("run %s has no pending changes", run->id);
    else if (changes->is_live && !options->stat)
        say("run %s changed the folder itself, so there is no earlier text to show", run->id);
    return 0;
}

int review_diff(const struct run *run, const struct diff_options *options, FILE *out)
{
    AUTO_CHANGES struct changes changes = {0};
    AUTO_CONTENT struct content content = CONTENT_CLOSED;

    if (describe_open(run, &changes, &content) < 0)
        return -1;
    return print_all(run, &changes, &content, options, out);
}

int review_diff_running(const struct state *state, const struct run *run,
                        const struct diff_options *options, FILE *out)
{
    AUTO_GLIMPSE struct glimpse glimpse = GLIMPSE_CLOSED;
    int taken = glimpse_take(state, run, &glimpse);

    if (taken <= 0)
        return taken < 0 ? -1 : review_diff(run, options, out);
    return print_all(run, &glimpse.changes, &glimpse.content, options, out);
}

#include "workspace/review/patch.h"

#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/say.h"
#include "lib/base/text.h"
#include "workspace/git/objects.h"

#include <stdarg.h>
#include <sys/param.h>

enum { SNIFF_BYTES = 8000 };

static void print_line(const struct printer *printer, enum colour colour, const char *start,
                       const char *line, size_t length, const char *keep)
{
    static const char *const codes[] = {
        [BOLD] = "1", [RED] = "31", [GREEN] = "32", [CYAN] = "36", [WARNING] = "1;33"};
    bool is_coloured = printer->has_colour && colour != PLAIN;

    if (is_coloured)
        fprintf(printer->out, "\033[%sm", codes[colour]);
    fputs(start, printer->out);
    if (keep)
        text_print(printer->out, line, length, keep);
    else
        fwrite(line, 1, length, printer->out);
    fputs(is_coloured ? "\033[m\n" : "\n", printer->out);
}

PRINTF(4, 0)
static void print_formatted(const struct printer *printer, enum colour colour, bool is_remark,
                            const char *format, va_list arguments)
{
    AUTO_FREE char *line = NULL;
    int length = vasprintf(&line, format, arguments);

    print_line(printer, colour, is_remark && !printer->is_list ? "# " : "",
               allocated(length < 0 ? NULL : line), (size_t)length, is_remark ? "" : "\t");
}

void print_comment(const struct printer *printer, enum colour colour, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    print_formatted(printer, colour, true, format, arguments);
    va_end(arguments);
}

PRINTF(2, 3) static void print_heading(const struct printer *printer, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    print_formatted(printer, BOLD, false, format, arguments);
    va_end(arguments);
}

static enum colour colour_of(char first)
{
    return first == '+' ? GREEN : first == '-' ? RED : first == '@' ? CYAN : PLAIN;
}

void print_git_line(const struct printer *printer, const char *line, size_t length)
{
    bool is_heading =
        (*line >= 'a' && *line <= 'z') || text_after(line, "--- ") || text_after(line, "+++ ");

    print_line(printer, is_heading ? BOLD : colour_of(*line), "", line, length, "\t");
}

static void print_hunk_line(void *context, char sign, const char *line, size_t length)
{
    const struct printer *printer = context;

    print_line(printer, colour_of(sign ? sign : *line), (char[]){sign, '\0'}, line, length,
               printer->is_raw ? NULL : "\t");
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

struct patch_side patch_side_of_blob(const char *path, unsigned mode, const char *id)
{
    if (!*id || !(S_ISREG(mode) || S_ISLNK(mode)))
        return (struct patch_side){path};
    return (struct patch_side){
        path, {S_ISLNK(mode) ? KIND_LINK : KIND_FILE, mode & ACCESSPERMS}, id};
}

/* Leaves `text` with no bytes if there are too many to show. */
static int load(const struct printer *printer, const struct patch *patch,
                const struct patch_side *version, struct text *text)
{
    int result = version->blob ? git_blob_read(patch->store, version->blob, CONTENT_SHOWN_MAX,
                                               &text->bytes, &text->length)
                               : content_read(&printer->set->content, &version->node,
                                              CONTENT_SHOWN_MAX, &text->bytes, &text->length);

    if (result < 0 && errno != EFBIG)
        return version->blob ? -1 : fail_errno("cannot read motte's copy of %s", version->path);
    return 0;
}

static void text_free(struct text *text)
{
    free(text->bytes);
}

/* A sensitive file is always shown as text, or one NUL byte would hide a hook from review. */
static bool is_opaque(const struct printer *printer, const struct patch *patch,
                      const struct text *text)
{
    return !text->bytes || ((!patch->is_sensitive || printer->is_raw) &&
                            memchr(text->bytes, '\0', MIN(text->length, (size_t)SNIFF_BYTES)));
}

static unsigned git_mode(const struct node *node)
{
    return node->kind == KIND_LINK ? S_IFLNK : S_IFREG | node->mode;
}

static void print_header(const struct printer *printer, const struct patch *patch, const char *from,
                         const char *to)
{
    const struct node *before = &patch->before.node, *after = &patch->after.node;

    print_heading(printer, "diff --git %s %s", from, to);
    if (before->kind == KIND_NONE)
        print_heading(printer, "new file mode %06o", git_mode(after));
    else if (after->kind == KIND_NONE)
        print_heading(printer, "deleted file mode %06o", git_mode(before));
    else if (before->mode != after->mode) {
        print_heading(printer, "old mode %06o", git_mode(before));
        print_heading(printer, "new mode %06o", git_mode(after));
    }
    if (!text_is(patch->before.path, patch->after.path)) {
        AUTO_FREE char *old_name = quote("", patch->before.path),
                       *new_name = quote("", patch->after.path);

        print_heading(printer, "similarity index 100%%");
        print_heading(printer, "rename from %s", old_name);
        print_heading(printer, "rename to %s", new_name);
    }
}

/* git applies nothing of a patch that has such a file. */
static bool is_refused_by_git(const struct patch *patch)
{
    AUTO_FREE char *paths = xformat("/%s/ /%s/", patch->before.path, patch->after.path);

    return strcasestr(paths, "/.git/") || *patch->after.path == '/';
}

int print_patch(const struct printer *printer, const struct patch *patch)
{
    const struct patch_side *before = &patch->before, *after = &patch->after;
    AUTO_FREE char *from = quote("a/", before->path + (*before->path == '/'));
    AUTO_FREE char *to = quote("b/", after->path + (*after->path == '/'));
    const char *old_name = before->node.kind ? from : "/dev/null";
    const char *new_name = after->node.kind ? to : "/dev/null";
    bool has_body = before->blob || after->blob ||
                    (!text_is(before->node.hash.hex, after->node.hash.hex) &&
                     (before->node.size || after->node.size));
    SCOPED(text_free) struct text old = {0}, new = {0};

    if (has_body &&
        (load(printer, patch, before, &old) < 0 || load(printer, patch, after, &new) < 0))
        return -1;

    bool is_binary =
        has_body && (is_opaque(printer, patch, &old) || is_opaque(printer, patch, &new));
    if (printer->is_raw && (is_binary || is_refused_by_git(patch))) {
        print_comment(printer, BOLD, "not in this patch: %s", after->path);
        say_problem("the patch cannot include %s; use `motte apply`", after->path);
        return 0;
    }
    print_header(printer, patch, from, to);
    if (is_binary)
        print_heading(printer, "Binary files %s and %s differ", old_name, new_name);
    else if (has_body) {
        print_heading(printer, "--- %s%s", old_name, strchr(old_name, ' ') ? "\t" : "");
        print_heading(printer, "+++ %s%s", new_name, strchr(new_name, ' ') ? "\t" : "");
        hunks_print(old, new, print_hunk_line, (void *)printer);
    }
    return 0;
}

#include "frontends/serve/form.h"

#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/strv.h"
#include "lib/base/text.h"

#include <sys/param.h>

enum { BOUNDARY_MAX = 70, PART_HEAD_MAX = 16 << 10 };

/* The value of `name` in `type; name=value; other="value"`, as a new string; or NULL. */
static char *parameter(const char *header, const char *name)
{
    for (const char *at = strchr(header, ';'); at; at = strchr(at, ';')) {
        const char *key = at + 1 + strspn(at + 1, " \t");
        size_t key_length = strcspn(key, "=;");

        if (*(at = key + key_length) != '=')
            continue;

        bool is_quoted = at[1] == '"';
        const char *value = at + 1 + is_quoted;
        at = value + strcspn(value, is_quoted ? "\"" : "; \t");
        if (key_length == strlen(name) && strncasecmp(key, name, key_length) == 0)
            return xstrndup(value, (size_t)(at - value));
    }
    return NULL;
}

int form_open(struct form *form, const char *content_type, struct buffer *in)
{
    AUTO_FREE char *boundary = parameter(content_type, "boundary");

    if (!boundary || !*boundary || strlen(boundary) > BOUNDARY_MAX)
        return fail("the form's Content-Type needs a boundary of 1 to %d characters", BOUNDARY_MAX);
    *form = (struct form){.delimiter = xformat("\r\n--%s", boundary)};
    buffer_add_text(in, "\r\n"); /* so that the first delimiter is like the others */
    return 0;
}

void form_close(struct form *form)
{
    free(take(&form->delimiter));
    free(take(&form->filename));
}

/* A form escapes these three in a name, and nothing else: not even the percent sign. */
static void unescape(char *name)
{
    char *end = name;

    for (const char *at = name; *at; at++) {
        const char *meant = text_after(at, "%22")   ? "\""
                            : text_after(at, "%0A") ? "\n"
                            : text_after(at, "%0D") ? "\r"
                                                    : NULL;

        *end++ = *(meant ?: at);
        at += meant ? 2 : 0;
    }
    *end = '\0';
}

static int read_head(struct form *form, struct buffer *in)
{
    static const char disposition[] = "Content-Disposition:";
    struct span held = buffer_span(in);
    AUTO_STRV struct strv lines = {0};

    if (held.length >= 2 && memcmp(held.data, "--", 2) == 0)
        return FORM_END;

    const char *end = memmem(held.data, MIN(held.length, PART_HEAD_MAX), "\r\n\r\n", 4);
    if (!end)
        return held.length < PART_HEAD_MAX
                   ? FORM_WANTS_MORE
                   : fail("the head of a part of the form is over %d bytes", PART_HEAD_MAX);

    size_t length = (size_t)(end - held.data);
    AUTO_FREE char *head = xstrndup(held.data, length);
    if (strlen(head) != length)
        return fail("the head of a part of the form holds a NUL character");
    buffer_take(in, length + 4);
    strv_split(&lines, head, "\r\n");
    free(take(&form->filename));
    STRV_FOREACH (line, &lines)
        if (!form->filename && strncasecmp(line, disposition, sizeof disposition - 1) == 0)
            form->filename = parameter(line, "filename");
    if (form->filename)
        unescape(form->filename);
    form->place = FORM_IN_PART;
    return FORM_PART;
}

int form_next(struct form *form, struct buffer *in, struct span *piece)
{
    if (form->place == FORM_AT_BOUNDARY)
        return read_head(form, in);

    struct span held = buffer_span(in);
    size_t length = strlen(form->delimiter);
    const char *found = memmem(held.data, held.length, form->delimiter, length);
    bool in_part = form->place == FORM_IN_PART;

    /* The last bytes may be the start of a delimiter. */
    *piece = buffer_take(in, found ? (size_t)(found - held.data)
                                   : held.length - MIN(held.length, length - 1));
    if (in_part && piece->length)
        return FORM_DATA;
    if (!found)
        return FORM_WANTS_MORE;
    buffer_take(in, length);
    form->place = FORM_AT_BOUNDARY;
    return in_part ? FORM_PART_END : read_head(form, in);
}

#include "lib/http/multipart.h"

#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/strv.h"
#include "lib/base/text.h"
#include "lib/http/message.h"

#include <sys/param.h>

enum { BOUNDARY_MAX = 70, PART_HEAD_MAX = 16 << 10 };

int multipart_open(struct multipart *form, const char *content_type, struct buffer *in)
{
    AUTO_FREE char *boundary = field_parameter(content_type, "boundary");

    if (!boundary || !*boundary || strlen(boundary) > BOUNDARY_MAX)
        return fail("the form's Content-Type needs a boundary of 1 to %d characters", BOUNDARY_MAX);
    *form = (struct multipart){.delimiter = xformat("\r\n--%s", boundary)};
    buffer_add_text(in, "\r\n"); /* so that the first delimiter is like the others */
    return 0;
}

void multipart_close(struct multipart *form)
{
    free(take(&form->delimiter));
    free(take(&form->head));
    free(take(&form->filename));
}

/*
 * Browsers escape these three characters in a file name, and no other: not even the percent sign.
 */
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

static int read_head(struct multipart *form, struct buffer *in)
{
    static const char disposition[] = "Content-Disposition:";
    struct span held = buffer_span(in);
    AUTO_STRV struct strv lines = {0};

    if (held.length >= 2 && memcmp(held.data, "--", 2) == 0)
        return MULTIPART_END;

    const char *end = memmem(held.data, MIN(held.length, PART_HEAD_MAX), "\r\n\r\n", 4);
    if (!end)
        return held.length < PART_HEAD_MAX
                   ? MULTIPART_WANTS_MORE
                   : fail("the headers of a form part exceed %d bytes", PART_HEAD_MAX);

    size_t length = (size_t)(end - held.data);
    free(form->head);
    form->head = xstrndup(held.data, length);
    if (strlen(form->head) != length)
        return fail("the headers of a form part contain a NUL character");
    buffer_take(in, length + 4);
    strv_split(&lines, form->head, "\r\n");
    free(take(&form->filename));
    STRV_FOREACH (line, &lines)
        if (!form->filename && strncasecmp(line, disposition, sizeof disposition - 1) == 0)
            form->filename = field_parameter(line, "filename");
    if (form->filename)
        unescape(form->filename);
    form->state = MULTIPART_IN_PART;
    return MULTIPART_PART;
}

int multipart_next(struct multipart *form, struct buffer *in, struct span *piece)
{
    if (form->state == MULTIPART_AT_DELIMITER)
        return read_head(form, in);

    struct span held = buffer_span(in);
    size_t length = strlen(form->delimiter);
    const char *found = memmem(held.data, held.length, form->delimiter, length);
    bool in_part = form->state == MULTIPART_IN_PART;

    /* The last bytes may be the start of a delimiter. */
    *piece = buffer_take(in, found ? (size_t)(found - held.data)
                                   : held.length - MIN(held.length, length - 1));
    if (in_part && piece->length)
        return MULTIPART_DATA;
    if (!found)
        return MULTIPART_WANTS_MORE;
    buffer_take(in, length);
    form->state = MULTIPART_AT_DELIMITER;
    return in_part ? MULTIPART_PART_END : read_head(form, in);
}

#define STRICT_TYPE MULTIPART_TYPE "; boundary="
#define STRICT_BOUNDARY "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_"

bool multipart_type_is_strict(const char *content_type)
{
    size_t length = strlen(STRICT_TYPE);
    const char *boundary =
        strncasecmp(content_type, STRICT_TYPE, length) == 0 ? content_type + length : "";

    return *boundary && !boundary[strspn(boundary, STRICT_BOUNDARY)];
}

static bool skip(struct span *rest, const char *text)
{
    size_t length = strlen(text);

    if (rest->length < length || memcmp(rest->data, text, length) != 0)
        return false;
    *rest = (struct span){rest->data + length, rest->length - length};
    return true;
}

bool multipart_open_strict(struct multipart *form, const char *content_type, struct span *body)
{
    if (!multipart_type_is_strict(content_type))
        return false;
    *form = (struct multipart){MULTIPART_AT_DELIMITER,
                               xformat("\r\n--%s", content_type + strlen(STRICT_TYPE))};
    return skip(body, form->delimiter + strlen("\r\n"));
}

int multipart_next_strict(struct multipart *form, struct span *body, struct span *content)
{
    struct buffer in = {.data = body->data,
                        .end = body->length}; /* borrowed, and only taken from */
    struct span piece;

    if (skip(body, "--")) {
        skip(body, "\r\n");
        return body->length ? -1 : MULTIPART_END;
    }
    if (multipart_next(form, &in, &piece) != MULTIPART_PART)
        return -1;
    *content = piece = buffer_span(&in);
    if ((*form->head && !text_after(form->head, "\r\n")) || strstr(form->head, form->delimiter) ||
        skip(&piece, form->delimiter + strlen("\r\n")))
        return -1;

    int step;
    while ((step = multipart_next(form, &in, &piece)) == MULTIPART_DATA)
        ;
    *body = buffer_span(&in);
    if (step != MULTIPART_PART_END)
        return MULTIPART_DATA;
    content->length -= body->length + strlen(form->delimiter);
    return MULTIPART_PART_END;
}

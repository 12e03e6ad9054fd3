#include "helpers/gateway/meaning/delete_list.h"

#include "lib/base/alloc.h"
#include "lib/base/text.h"

#define BLANKS " \t\r\n"

/* Each of these returns the text that follows what it has read, or NULL. */

static const char *read_entity(const char *text, char *byte)
{
    static const char *const known[][2] = {
        {"&amp;", "&"},  {"&lt;", "<"},  {"&gt;", ">"},  {"&quot;", "\""}, {"&apos;", "'"},
        {"&#34;", "\""}, {"&#38;", "&"}, {"&#39;", "'"}, {"&#x22;", "\""}, {"&#x27;", "'"}};

    for (size_t i = 0; i < COUNT(known); i++)
        if (text_after(text, known[i][0])) {
            *byte = *known[i][1];
            return text + strlen(known[i][0]);
        }
    return NULL;
}

/* Some parsers trim blanks, and all of them change line ends. */
static const char *read_key(const char *text, struct strv *keys)
{
    AUTO_FREE char *key = xalloc(strcspn(text, "<") + 1);
    char *end = key;

    for (; text && *text != '<'; end++) {
        if ((unsigned char)*text < ' ')
            return NULL;
        if (*text == '&')
            text = read_entity(text, end);
        else
            *end = *text++;
    }
    if (!text || end == key || *key == ' ' || end[-1] == ' ')
        return NULL;
    strv_take(keys, take(&key));
    return text_after(text, "</Key>");
}

static const char *read_tag(const char *text, struct strv *keys)
{
    static const char *const others[] = {"Delete>", "Object>", "VersionId>",       "Quiet>",
                                         "ETag>",   "Size>",   "LastModifiedTime>"};

    if (text_after(text, "<Key>"))
        return read_key(text + strlen("<Key>"), keys);
    text += 1 + (text[1] == '/');
    for (size_t i = 0; i < COUNT(others); i++)
        if (text_after(text, others[i]))
            return text + strlen(others[i]);
    return NULL;
}

static const char *read_start(const char *text)
{
    const char *end = text_after(text, "<?xml ") ? strstr(text, "?>") : NULL;
    AUTO_FREE char *declaration = xstrndup(text, end ? (size_t)(end - text) : 0);
    const char *encoding = strcasestr(declaration, "encoding");

    if (end && (strpbrk(declaration + 1, "<>") ||
                (encoding && strncasecmp(encoding, "encoding=\"utf-8\"", 16) != 0 &&
                 strncasecmp(encoding, "encoding='utf-8'", 16) != 0)))
        return NULL;
    text = end ? end + strlen("?>") : text;
    text = text_after(text + strspn(text, BLANKS), "<Delete");

    const char *space = text ? text_after(text, " xmlns=\"") : NULL;
    return space  ? text_after(space + strcspn(space, "\"<>&"), "\">")
           : text ? text_after(text, ">")
                  : NULL;
}

bool delete_list_read(struct span body, struct strv *keys)
{
    AUTO_FREE char *copy = xstrndup(body.length ? body.data : "", body.length);
    const char *text = strlen(copy) == body.length ? read_start(copy) : NULL;

    while (text && *(text = strchrnul(text, '<')))
        text = read_tag(text, keys);
    return text && keys->count;
}

#include "dotfiles/syntax.h"

#include "dotfiles/toml.h"
#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/text.h"

static char *end_of_string(char *at)
{
    for (at++; *at && *at != '"'; at++)
        at += *at == '\\' && at[1];
    return *at ? at + 1 : at;
}

/* Returns `at` itself if no comment starts there. */
static char *end_of_comment(char *at)
{
    char *closer = text_after(at, "/*") ? strstr(at + 2, "*/") : NULL;

    if (text_after(at, "/*"))
        return closer ? closer + 2 : at + strlen(at);
    return text_after(at, "//") ? strchrnul(at, '\n') : at;
}

/* Puts spaces in their place, so that each line keeps its number. */
static void blank_comments_and_commas(char *at)
{
    for (char *comma = NULL, *end; *at;) {
        if ((end = end_of_comment(at)) > at) {
            for (; at < end; at++)
                *at = *at == '\n' ? '\n' : ' ';
            continue;
        }
        if (comma && (*at == '}' || *at == ']'))
            *comma = ' ';
        if (!strchr(" \t\r\n", *at))
            comma = *at == ',' ? at : NULL;
        at = *at == '"' ? end_of_string(at) : at + 1;
    }
}

json_t *syntax_read(enum dotfile_syntax syntax, const char *text)
{
    AUTO_FREE char *plain = xstrdup(text_after(text, "\xef\xbb\xbf") ?: text);
    json_error_t error = {.line = 1};

    if (syntax == DOTFILE_TOML)
        return toml_read(plain);
    blank_comments_and_commas(plain);

    json_auto_t *document =
        plain[strspn(plain, " \t\r\n")] ? json_loads(plain, 0, &error) : json_object();
    if (json_is_object(document))
        return json_incref(document);
    (void)fail("line %d cannot be read as part of a JSON object", document ? 1 : error.line);
    return NULL;
}

char *syntax_write(enum dotfile_syntax syntax, json_t *document)
{
    if (syntax == DOTFILE_TOML)
        return toml_write(document);

    AUTO_FREE char *text = allocated(json_dumps(document, JSON_INDENT(2)));
    return xformat("%s\n", text);
}

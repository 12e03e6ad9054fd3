#include "lib/base/shell.h"

#include "lib/base/alloc.h"
#include "lib/base/buffer.h"
#include "lib/base/path.h"
#include "lib/base/text.h"

enum { NESTING_MAX = 3 };

#define ENDS_COMMAND ";&|()`\n"

struct scan {
    shell_visitor *visit;
    void *context;
    int depth;
};

static bool is_one_of(const char *word, const char *spaced)
{
    AUTO_FREE char *framed = xformat(" %s ", word);

    return !strchr(word, ' ') && strstr(spaced, framed);
}

const char *shell_script_of(char *const argv[])
{
    bool has_script = false;

    if (!argv || !*argv || !is_one_of(path_name(*argv), " sh bash dash zsh "))
        return NULL;
    for (argv++; *argv && **argv == '-'; argv++)
        has_script |= (*argv)[1] != '-' && strchr(*argv, 'c');
    return has_script ? *argv : NULL;
}

/* A backslash is dropped wherever it stands, but for between single quotes. */
static char *read_word(const char **at)
{
    AUTO_BUFFER struct buffer word = {0};
    char quote = 0;

    for (; **at && (quote || !strchr(ENDS_COMMAND " \t\r<>", **at)); ++*at) {
        if (**at == '\\' && quote != '\'' && (*at)[1]) {
            if (*++*at != '\n')
                buffer_add(&word, *at, 1);
        } else if (quote ? **at == quote : **at == '\'' || **at == '"') {
            quote = (char)(quote ? 0 : **at);
        } else {
            buffer_add(&word, *at, 1);
        }
    }
    return xstrndup(buffer_span(&word).data, buffer_length(&word));
}

/* Passes over the lines up to `last`, which ends a here-document. */
static const char *skip_document(const char *at, const char *last)
{
    while (*at) {
        const char *rest = text_after(at + strspn(at, "\t"), last);

        at = strchrnul(at, '\n');
        at += *at == '\n';
        if (rest && strchr("\r\n", *rest))
            break;
    }
    return at;
}

/* Reads a redirection. If it begins a here-document, *last becomes the line that will end that. */
static void read_redirection(const char **at, char **last)
{
    bool is_document = text_after(*at, "<<") && !text_after(*at, "<<<");

    *at += strspn(*at, "<>&-");
    *at += strspn(*at, " \t");

    AUTO_FREE char *target = read_word(at);
    if (is_document && !*last)
        *last = take(&target);
}

static bool precedes_command(const char *word)
{
    size_t name_length = strcspn(word, "=/");

    return !*word || *word == '-' || (name_length && word[name_length] == '=') ||
           is_one_of(word, " ! { } if then elif else while until do time exec env nohup sudo ");
}

static void scan_script(struct scan scan, const char *at);

static void finish_command(struct scan scan, struct strv *words)
{
    const char *inner = words->count > 1 && text_is(*words->items, "eval")
                            ? words->items[1]
                            : shell_script_of(words->items);

    if (words->count)
        scan.visit(scan.context, words->items);
    if (inner && ++scan.depth <= NESTING_MAX)
        scan_script(scan, inner);
    strv_free(words);
}

static void scan_script(struct scan scan, const char *at)
{
    AUTO_STRV struct strv words = {0};
    AUTO_FREE char *last = NULL;

    while (*(at += strspn(at, " \t\r"))) {
        if (*at == '#') {
            at = strchrnul(at, '\n');
        } else if (*at == '<' || *at == '>') {
            read_redirection(&at, &last);
        } else if (strchr(ENDS_COMMAND, *at)) {
            AUTO_FREE char *due = *at++ == '\n' ? take(&last) : NULL;

            finish_command(scan, &words);
            at = due ? skip_document(at, due) : at;
        } else {
            AUTO_FREE char *word = read_word(&at);

            if (words.count || !precedes_command(word))
                strv_take(&words, take(&word));
        }
    }
    finish_command(scan, &words);
}

void shell_each_command(const char *script, shell_visitor *visit, void *context)
{
    scan_script((struct scan){visit, context}, script);
}

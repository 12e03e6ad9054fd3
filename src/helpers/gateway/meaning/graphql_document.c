#include "helpers/gateway/meaning/graphql_document.h"

#include "lib/base/alloc.h"
#include "lib/base/hash.h"
#include "lib/base/text.h"

#include <ctype.h>

#define INVALID "the GraphQL document is not valid"
#define FRAGMENT "a fragment"

/* A punctuator is a token of its own, and `...` is '.'. */
enum { TOKEN_END = 0, TOKEN_NAME = 'a', TOKEN_VALUE = '0' };

/* After an error, every token is TOKEN_END. */
struct graphql_lexer {
    const char *start, *next; /* of this token, and of what follows it */
    char token;
    const char *error;
    const char *text; /* the whole document */
};

static void refuse(struct graphql_lexer *lexer, const char *error)
{
    lexer->error = lexer->error ?: error;
    lexer->token = TOKEN_END;
    lexer->start = lexer->next = "";
}

/* The length of a character at which no lexer ends a line; else 0. */
static size_t plain_length(const char *at)
{
    uint32_t code;
    size_t length = *at ? text_decode(at, strnlen(at, 4), &code) : 0;

    return length && (code >= ' ' || code == '\t') && code != 0x85 && code != 0x2028 &&
                   code != 0x2029
               ? length
               : 0;
}

/* These return what follows, or NULL. */

static const char *skip_comment(const char *at)
{
    for (size_t length; !text_after(at, "\\u") && (length = plain_length(at));)
        at += length;
    return !*at || *at == '\n' || text_after(at, "\r\n") ? at : NULL;
}

/* Some lexers undo \u first, so it may not stand for a quote or a backslash. */
static size_t escape_length(const char *at)
{
    if (at[1] != 'u')
        return at[1] && strchr("\"\\/bfnrt", at[1]) ? 2 : 0;
    for (int i = 2; i < 6; i++)
        if (!isxdigit((unsigned char)at[i]))
            return 0;
    return text_after(at, "\\u0022") || strncasecmp(at, "\\u005c", 6) == 0 ? 0 : 6;
}

static const char *skip_string(const char *at)
{
    for (size_t length; *at != '"'; at += length)
        if (!(length = *at == '\\' ? escape_length(at) : plain_length(at)))
            return NULL;
    return at + 1;
}

/* With no quote or backslash in it, it ends at the same place for a lexer that lacks this form. */
static const char *skip_block_string(const char *at)
{
    return text_after(at + strcspn(at, "\"\\"), "\"\"\"");
}

static const char *skip_word(const char *at, const char *others)
{
    while (isalnum((unsigned char)*at) || (*at && strchr(others, *at)))
        at++;
    return at;
}

static void advance(struct graphql_lexer *lexer)
{
    const char *at = lexer->next, *end;

    while (*(at += strspn(at, " \t\r\n,")) == '#')
        if (!(at = skip_comment(at))) {
            refuse(lexer, "servers disagree on where a comment in its GraphQL ends");
            return;
        }
    lexer->token = TOKEN_VALUE;
    if (*at == '"') {
        end = text_after(at, "\"\"\"") ? skip_block_string(at + 3) : skip_string(at + 1);
        if (!end || *end == '"') {
            refuse(lexer, "servers disagree on a string in its GraphQL; pass it as a variable");
            return;
        }
    } else if (isdigit((unsigned char)*at) || *at == '-')
        end = skip_word(at, "_.+-");
    else if ((end = skip_word(at, "_")) > at)
        lexer->token = TOKEN_NAME;
    else if ((end = text_after(at, "...")) || strchr("!$&():=@[]{|}", *at)) {
        lexer->token = *at;
        end = end ?: at + !!*at;
    } else {
        refuse(lexer, INVALID);
        return;
    }
    lexer->start = at;
    lexer->next = end;
}

static bool accept(struct graphql_lexer *lexer, char token)
{
    if (lexer->token != token)
        return false;
    advance(lexer);
    return true;
}

static void expect(struct graphql_lexer *lexer, char token)
{
    if (!accept(lexer, token))
        refuse(lexer, INVALID);
}

static bool accept_word(struct graphql_lexer *lexer, const char *word)
{
    return text_after(lexer->start, word) == lexer->next && accept(lexer, TOKEN_NAME);
}

/* A new string, which is empty if no name is next. */
static char *take_name(struct graphql_lexer *lexer)
{
    const char *start = lexer->start, *end = lexer->next;

    return xstrndup(start, accept(lexer, TOKEN_NAME) ? (size_t)(end - start) : 0);
}

/* Skips a pair of brackets and all within it, if `opening` is next. */
static void skip_group(struct graphql_lexer *lexer, char opening)
{
    static const char openings[] = "([{", closings[] = ")]}";
    char awaited[GRAPHQL_DEPTH_MAX];
    size_t depth = 0;

    for (bool is_inside = lexer->token == opening; is_inside; is_inside = depth) {
        const char *opened = lexer->token ? strchr(openings, lexer->token) : NULL;

        if (opened && depth < sizeof awaited)
            awaited[depth++] = closings[opened - openings];
        else if (opened || !lexer->token ||
                 (strchr(closings, lexer->token) && (!depth || awaited[--depth] != lexer->token))) {
            refuse(lexer, opened ? "its GraphQL is nested more than 256 deep" : INVALID);
            return;
        }
        advance(lexer);
    }
}

static void skip_directives(struct graphql_lexer *lexer)
{
    while (accept(lexer, '@')) {
        expect(lexer, TOKEN_NAME);
        skip_group(lexer, '(');
    }
}

/* Returns the name of the field, and not its alias, as a new string. */
static char *read_selection(struct graphql_lexer *lexer)
{
    char *field = NULL;

    if (accept(lexer, '.')) {
        accept_word(lexer, "on");
        accept(lexer, TOKEN_NAME);
    } else {
        field = take_name(lexer);
        if (*field && accept(lexer, ':')) {
            free(field);
            field = take_name(lexer);
        }
        if (!*field)
            refuse(lexer, INVALID);
        skip_group(lexer, '(');
    }
    skip_directives(lexer);
    skip_group(lexer, '{');
    return field ?: xstrdup(FRAGMENT);
}

static void read_selections(struct graphql_lexer *lexer, struct strv *fields)
{
    skip_directives(lexer);
    expect(lexer, '{');
    do {
        AUTO_FREE char *field = read_selection(lexer);

        if (fields)
            strv_add_once(fields, field);
        if (fields && fields->count > GRAPHQL_FIELDS_MAX)
            refuse(lexer, "a GraphQL operation has more than 256 different fields at its top");
    } while (lexer->token && lexer->token != '}');
    expect(lexer, '}');
}

static void skip_fragment(struct graphql_lexer *lexer)
{
    expect(lexer, TOKEN_NAME);
    if (!accept_word(lexer, "on"))
        refuse(lexer, INVALID);
    expect(lexer, TOKEN_NAME);
    read_selections(lexer, NULL);
}

static enum operation_kind read_kind(struct graphql_lexer *lexer)
{
    for (enum operation_kind kind = OPERATION_QUERY; kind <= OPERATION_SUBSCRIPTION; kind++)
        if (accept_word(lexer, operation_word(kind)))
            return kind;
    if (lexer->token != '{')
        refuse(lexer, INVALID);
    return OPERATION_QUERY;
}

/* A fragment may hold any fields, so the document's hash keeps two such operations apart. */
static char *describe_operation(const char *name, const struct strv *fields, const char *text)
{
    AUTO_FREE char *listed = strv_join(fields, ", ");
    AUTO_FREE char *shown = xformat("%s%s(%s)", name, *name ? " " : "", listed);

    return strv_has(fields, FRAGMENT)
               ? xformat("%s in document %.32s", shown, hash_bytes(text, strlen(text)).hex)
               : take(&shown);
}

/* The box chooses the name freely, so the fields are what tells a person what it does. */
static void read_operation(struct graphql_lexer *lexer, const char *wanted, struct strv *names,
                           struct meaning *meaning)
{
    enum operation_kind kind = read_kind(lexer);
    AUTO_FREE char *name = take_name(lexer);
    AUTO_STRV struct strv fields = {0};

    skip_group(lexer, '(');
    read_selections(lexer, &fields);
    if (strv_has(names, name) || (names->count && (!*name || strv_has(names, ""))))
        refuse(lexer, "its GraphQL operations do not each have a name of their own");
    else if (names->count && !*wanted)
        refuse(lexer, "it has several GraphQL operations, and no operationName");
    else if (names->count == GRAPHQL_OPERATIONS_MAX)
        refuse(lexer, "it has more than 256 GraphQL operations");
    strv_add(names, name);
    if (!*wanted || text_is(wanted, name))
        meaning_add(meaning, kind, describe_operation(name, &fields, lexer->text));
}

const char *graphql_document_read(const char *text, const char *wanted, struct meaning *meaning)
{
    struct graphql_lexer lexer = {.next = text_after(text, "\xef\xbb\xbf") ?: text, .text = text};
    AUTO_STRV struct strv names = {0};
    size_t before = meaning->count;

    for (advance(&lexer); lexer.token;)
        if (accept_word(&lexer, "fragment"))
            skip_fragment(&lexer);
        else
            read_operation(&lexer, wanted, &names, meaning);
    if (meaning->count == before)
        refuse(&lexer, *wanted ? "its operationName names no operation in its GraphQL" : INVALID);
    return lexer.error;
}

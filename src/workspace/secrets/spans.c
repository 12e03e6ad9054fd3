/*
 * No two programs read these files alike, so this is generous: a line that is commented out is read
 * like any other, and what is no assignment is still searched for URLs and tokens.
 */
#include "workspace/secrets/spans.h"

#include "lib/base/alloc.h"
#include "lib/base/hash.h"
#include "lib/base/text.h"

#include <ctype.h>

#define BLANK " \t"
#define LINE_END "\r\n"
#define SPACE BLANK LINE_END

enum { LABEL_MAX = 200, USER_TOKEN_MIN = 20 };

struct span_reader {
    enum secret_file syntax;
    const char *text;
    struct value_spans *spans;
    char *section;
    bool is_comment;
    bool is_shell;             /* the line starts with `export` */
    const char *no_closing[2]; /* from here on there is no " or no ', so nobody looks again */
    bool no_pem_end;
};

/* A stretch of the text. */
struct range {
    const char *start, *end;
};

/* The search of one value, or of free text. */
struct value_search {
    struct span_reader *reader;
    struct range key, label; /* the label is the last word that was no secret */
    enum key_kind kind;
    const char *bound;   /* the text up to here is in `hosts`, or is secret */
    struct hash hosts;   /* stands for each host so far, and for all that leads up to it */
    const char *url_end; /* of the URL that the search is in */
};

static size_t length_of(struct range range)
{
    return (size_t)(range.end - range.start);
}

static bool is_word(struct range range, const char *word)
{
    return length_of(range) == strlen(word) && strncasecmp(range.start, word, strlen(word)) == 0;
}

static bool starts_with(struct range range, const char *prefix)
{
    return length_of(range) >= strlen(prefix) &&
           strncasecmp(range.start, prefix, strlen(prefix)) == 0;
}

static const char *find_any(struct range range, const char *set)
{
    while (range.start < range.end && !strchr(set, *range.start))
        range.start++;
    return range.start;
}

static struct range trimmed(struct range range)
{
    while (range.end > range.start && strchr(SPACE, range.end[-1]))
        range.end--;
    return range;
}

/* A long name is hashed, so that the places of a file take no more room than some copies of it. */
static char *short_name(struct range name)
{
    return length_of(name) > LABEL_MAX ? xstrdup(hash_bytes(name.start, length_of(name)).hex)
                                       : xstrndup(name.start, length_of(name));
}

static struct value_span *add(const struct value_search *in, struct range range, const char *role,
                              bool is_secret)
{
    const struct span_reader *reader = in->reader;
    struct value_spans *spans = reader->spans;
    AUTO_FREE char *key = short_name(in->key), *label = short_name(in->label);

    spans->items = xgrow(spans->items, spans->count, sizeof *spans->items);
    spans->items[spans->count] = (struct value_span){
        .start = (size_t)(range.start - reader->text),
        .length = length_of(range),
        .place = xformat("%s\n%s\n%s %s %s", key, reader->section, in->hosts.hex, role, label),
        .is_secret = is_secret,
        .is_comment = reader->is_comment,
    };
    return &spans->items[spans->count++];
}

static void bind_host(struct value_search *in, const char *lead_end, const char *scheme,
                      struct range host)
{
    AUTO_FREE char *all = xformat("%s\n%.*s\n%s\n%.*s", in->hosts.hex, (int)(lead_end - in->bound),
                                  in->bound, scheme, (int)length_of(host), host.start);

    in->hosts = hash_bytes(all, strlen(all));
    in->bound = host.end;
}

static bool is_token(struct range word)
{
    return is_known_token(word.start, length_of(word)) || looks_random(word.start, length_of(word));
}

/* People leave '/' and '#' unescaped in a password, so "user:" may be followed by anything. */
static const char *find_host(struct range url)
{
    const char *end = find_any(url, "/?#"), *colon = find_any((struct range){url.start, end}, ":");
    const char *at = memrchr(url.start, '@', (size_t)(end - url.start));

    if (!at && colon < end && *url.start != '[' &&
        colon + 1 + strspn(colon + 1, "0123456789") < end)
        at = memchr(end, '@', (size_t)(url.end - end));
    return at ? at + 1 : url.start;
}

static void add_login(struct value_search *in, struct range login, bool has_scheme)
{
    struct range user = {login.start, login.end - (login.end > login.start)};
    struct range password = {find_any(user, ":"), user.end};

    user.end = password.start;
    password.start += password.start < password.end;

    bool has_password = is_secret_value(KEY_PASSWORD, password.start, length_of(password));
    if (in->reader->syntax == SECRET_FILE_GIT && has_scheme) {
        add(in, login, "login",
            has_password || (length_of(user) >= USER_TOKEN_MIN && find_any(user, "@%") == user.end))
            ->is_optional = true;
        return;
    }
    if (length_of(user))
        add(in, user, "user", is_token(user));
    if (length_of(password))
        add(in, password, "password", has_password);
}

/* Returns where the host ends. A change of scheme keeps the place, unless it is to plain HTTP. */
static const char *read_url(struct value_search *in, struct range scheme, const char *end)
{
    struct range url = {scheme.end + (length_of(scheme) ? strlen("://") : 0), NULL};

    url.end =
        in->url_end > url.start ? in->url_end : find_any((struct range){url.start, end}, SPACE);
    in->url_end = url.end;

    const char *next = memmem(url.start, length_of(url), "://", strlen("://"));
    url.end = next ?: url.end;

    struct range host = {find_host(url), NULL};
    host.end = find_any((struct range){host.start, url.end}, "/?#");
    if (next && host.end == next) /* in a list, the next scheme is no part of this host */
        host.end = memrchr(host.start, ',', length_of(host)) ?: host.end;
    bind_host(in, scheme.start, is_word(scheme, "http") ? "http" : "", host);
    in->label.end = in->label.start;
    add_login(in, (struct range){url.start, host.start}, length_of(scheme));
    return host.end;
}

/* The end of the PEM block of a private key that begins at `start`; or NULL. */
static const char *find_pem_end(struct span_reader *reader, const char *start)
{
    const char *kind = text_after(start, "-----BEGIN ");

    if (!kind || reader->no_pem_end || !memmem(kind, strnlen(kind, 32), "PRIVATE KEY", 11))
        return NULL;

    const char *last = strstr(kind, "-----END "), *end = last ? strstr(last + 5, "-----") : NULL;
    reader->no_pem_end = !end;
    return end ? end + strlen("-----") : NULL;
}

/* The value in NAME=VALUE or "NAME": "VALUE", which follows a word at `at`; or an empty range. */
static struct range find_paired(const char *at, const char *end)
{
    bool is_json = starts_with((struct range){at, end}, "\":");
    const char *start = is_json ? at + 2 + strspn(at + 2, BLANK) : at + 1;

    if (start >= end || (is_json ? *start != '"' : *at != '='))
        return (struct range){at, at};
    if (*start == '"' || *start == '\'')
        return (struct range){start + 1,
                              find_any((struct range){start + 1, end}, *start == '"' ? "\"" : "'")};
    return (struct range){start, find_any((struct range){start, end}, SPACE "&;\"'")};
}

/* Returns where to go on. */
static const char *read_word(struct value_search *in, struct range word, const char *end)
{
    enum key_kind kind = *word.end == '=' || *word.end == '"'
                             ? key_kind_of(word.start, length_of(word))
                             : KEY_NEUTRAL;
    bool is_host = is_word(word, "host") || is_word(word, "server") || is_word(word, "source");
    struct range value = kind >= KEY_SECRET || is_host ? find_paired(word.end, end) : word;

    if (is_host && length_of(value)) {
        bind_host(in, in->bound, "", value);
        return value.end;
    }
    if (is_secret_value(kind, value.start, length_of(value))) {
        in->label = word;
        add(in, value, "word", true);
        return in->bound = value.end;
    }

    bool is_secret = is_known_token(word.start, length_of(word)) ||
                     (in->kind != KEY_PUBLIC && in->reader->syntax != SECRET_FILE_GIT &&
                      looks_random(word.start, length_of(word)));
    add(in, word, "word", is_secret);
    if (is_secret || starts_with(word, PLACEHOLDER_PREFIX))
        in->bound = word.end;
    else
        in->label = word;
    return word.end;
}

static bool is_in_word(char byte)
{
    return isalnum((uint8_t)byte) || byte == '_' || byte == '-' || byte == '.' || byte == '+';
}

/* USER:PASSWORD@HOST with no scheme, as for a proxy or in Go. An image's digest is not one. */
static bool starts_login(struct range word, const char *end)
{
    enum { PASSWORD_MAX = 256 };
    struct range rest = {word.end + 1,
                         end - word.end > PASSWORD_MAX ? word.end + PASSWORD_MAX : end};

    if (*word.end != ':' || word.end == end || is_word(word, "mailto"))
        return false;
    rest.start = find_any(rest, "@/,\"'" SPACE);
    return rest.start > word.end + 1 && starts_with(rest, "@") && !starts_with(rest, "@sha256:");
}

static void search(struct value_search *in, struct range range)
{
    in->bound = in->url_end = range.start;
    for (const char *at = range.start; at < range.end;) {
        struct range word = {at, at};
        const char *pem_end = find_pem_end(in->reader, at);

        while (word.end < range.end && is_in_word(*word.end))
            word.end++;
        if (pem_end && pem_end <= range.end) {
            add(in, (struct range){at, pem_end}, "word", true);
            at = in->bound = pem_end;
        } else if (!length_of(word))
            at++;
        else if (starts_with((struct range){word.end, range.end}, "://"))
            at = read_url(in, word, range.end);
        else if (starts_login(word, range.end))
            at = read_url(in, (struct range){at, at}, range.end);
        else
            at = read_word(in, word, range.end);
    }
}

static struct value_search value_search_of(struct span_reader *reader, struct range key)
{
    return (struct value_search){reader, key, {key.start, key.start}};
}

static void add_value(struct span_reader *reader, struct range key, struct range value, char quote)
{
    struct value_search in = value_search_of(reader, key);
    bool is_header = reader->syntax == SECRET_FILE_GIT && is_word(key, "extraheader");
    bool is_url = starts_with(value, "http://") || starts_with(value, "https://");

    in.kind = key_kind_of(key.start, length_of(key));
    if (!is_header && (starts_with(value, "Bearer ") || starts_with(value, "Basic "))) {
        value.start = find_any(value, " ") + 1;
        in.kind = length_of(value) >= USER_TOKEN_MIN && find_any(value, " ") == value.end
                      ? KEY_SECRET
                      : in.kind;
        quote = '\0';
    }

    bool is_secret =
        is_header
            ? length_of(value) > 0
            : (!is_url && is_secret_value(in.kind, value.start, length_of(value))) ||
                  (in.kind == KEY_NEUTRAL && reader->syntax != SECRET_FILE_GIT && is_token(value));
    struct value_span *span = add(&in, value, "value", is_secret);
    span->quote = quote;
    span->is_optional = is_header;
    if (!is_secret)
        search(&in, value);
}

/* The closing quote of a value, if only a comment follows it; or NULL. */
static const char *find_closing(struct span_reader *reader, const char *open)
{
    const char **none = &reader->no_closing[*open == '"'], *at = open + 1;

    for (; !*none && *at && *at != *open; at++)
        if (reader->is_comment && strchr(LINE_END, *at))
            return NULL;
        else if (*at == '\\' && *open == '"' && at[1])
            at++;
    if (*none || !*at) {
        *none = open;
        return NULL;
    }
    return strchr("#;," LINE_END, at[1 + strspn(at + 1, BLANK)]) ? at : NULL;
}

static const char *next_line(const char *end)
{
    return end + (*end == '\r' && end[1] == '\n') + (*end != '\0');
}

static bool starts_assignment(const char *text)
{
    const char *name = text + (*text == ' ');
    size_t length = strspn(name, "ABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_");

    return text_after(name, "export ") || (length > 1 && name[length] == '=');
}

static const char *find_plain_end(struct span_reader *reader, const char *start)
{
    const char *end = reader->is_comment ? NULL : find_pem_end(reader, start);

    if (end)
        return end;
    for (end = start; *end && !strchr(LINE_END, *end); end++)
        if (*end == '\\' && end[1] && strchr(LINE_END, end[1]) && !reader->is_comment &&
            reader->syntax == SECRET_FILE_GIT)
            end = next_line(end + 1) - 1;
        else if ((*end == '#' && strchr(BLANK, end[-1]) && reader->syntax == SECRET_FILE_ENV) ||
                 (reader->is_shell && strchr(";" BLANK, *end) && starts_assignment(end + 1)))
            break;
    return end;
}

/* Returns where the value ends. */
static const char *read_value(struct span_reader *reader, struct range key, const char *start)
{
    const char *below = next_line(start);

    /* In an INI file the value may stand indented on the next line. */
    if (reader->syntax == SECRET_FILE_INI && *start && strchr(LINE_END, *start) &&
        strspn(below, BLANK) && below[strcspn(below, "=" LINE_END)] != '=')
        start = below + strspn(below, BLANK);

    const char *closing = *start && strchr("\"'", *start) ? find_closing(reader, start) : NULL;
    if (closing) {
        add_value(reader, key, (struct range){start + 1, closing}, *start);
        return closing + 1;
    }

    const char *end = find_plain_end(reader, start);
    add_value(reader, key, trimmed((struct range){start, end}), '\0');
    return end;
}

/* Returns where an assignment ends, or `start` if there is none. */
static const char *read_assignment(struct span_reader *reader, const char *start)
{
    const char *at = text_after(start, "export ")   ?: text_after(start, "export\t")
                     ?: text_after(start, "set ") ?: start;
    struct range key = {at + strspn(at, BLANK), NULL};

    reader->is_shell = text_after(start, "export");
    key.end = key.start + strcspn(key.start, "=" SPACE);
    at = key.end + strspn(key.end, BLANK);

    bool has_colon = length_of(key) > 1 && key.end[-1] == ':' && *at != '=';
    if (has_colon)
        key.end--;
    else if (*at == '=' || (*at == ':' && !reader->is_comment))
        at += 1 + strspn(at + 1, BLANK);
    else
        return start;

    /* "# Note: some words" is prose, and a URL with a query is no key. */
    const char *rest = at + strcspn(at, SPACE);
    if (!length_of(key) || memmem(key.start, length_of(key), "://", strlen("://")) ||
        (has_colon && reader->is_comment && !strchr(LINE_END, rest[strspn(rest, BLANK)])))
        return start;
    return read_value(reader, key, at);
}

static void search_free_text(struct span_reader *reader, struct range range)
{
    struct value_search in = value_search_of(reader, (struct range){range.start, range.start});

    search(&in, range);
}

/* git's [url "..."] can hold a login, which is no part of the section's name. */
static const char *read_section(struct span_reader *reader, const char *start)
{
    struct range header = {start, start + strcspn(start, LINE_END)};
    bool is_quoted = false;

    for (const char *at = start; at < header.end; at++)
        if (*at == ']' && !is_quoted)
            header.end = at + 1;
        else
            is_quoted ^= *at == '"' && at[-1] != '\\';

    const char *url = memmem(start, length_of(header), "://", strlen("://"));
    const char *login = url ? url + strlen("://") : header.end;
    const char *host = find_host((struct range){login, header.end});
    AUTO_FREE char *name =
        xformat("%.*s%.*s", (int)(login - start), start, (int)(header.end - host), host);

    free(reader->section);
    reader->section = short_name((struct range){name, name + strlen(name)});
    search_free_text(reader, header);
    return header.end + strspn(header.end, BLANK);
}

static void read_lines(struct span_reader *reader, const char *at)
{
    while (*(at += strspn(at, SPACE))) {
        reader->is_comment = *at == '#' || *at == ';';
        at += strspn(at, "#;" BLANK);
        if (*at == '[' && !reader->is_comment && reader->syntax != SECRET_FILE_ENV)
            at = read_section(reader, at);
        at = read_assignment(reader, at);

        const char *end = find_pem_end(reader, at) ?: at;
        end += strcspn(end, LINE_END);
        search_free_text(reader, (struct range){at, end});
        at = end;
    }
}

static struct range next_token(const char **at, char *quote)
{
    const char *start = *at + strspn(*at, SPACE), *end = start + (*start == '"');

    while (*start == '"' && *end && *end != '"' && *end != '\n')
        end += 1 + (*end == '\\' && end[1]);
    *quote = *start == '"' && *end == '"' ? '"' : '\0';
    *at = *quote ? end + 1 : start + strcspn(start, SPACE);
    return *quote ? (struct range){start + 1, end} : (struct range){start, *at};
}

/* Comments have a machine of their own, so that one cannot pass a password off as another's. */
static void read_netrc(struct span_reader *reader, const char *at)
{
    struct range machines[2] = {{at, at}, {at, at}};
    char quote;

    for (const char *comment_end = at; *(at += strspn(at, SPACE));) {
        if (*at == '#' && at >= comment_end)
            comment_end = at + strcspn(at, "\n");
        reader->is_comment = at < comment_end;
        at += reader->is_comment && *at == '#';

        struct range word = next_token(&at, &quote), value = word;
        struct range *machine = &machines[word.start < comment_end];
        bool is_password = is_word(word, "password") || is_word(word, "account");

        if ((is_password || is_word(word, "machine") || is_word(word, "login")) &&
            !(word.start < comment_end && at + strspn(at, SPACE) >= comment_end))
            value = next_token(&at, &quote);
        if (is_word(word, "machine") || is_word(word, "default") || is_word(word, "macdef")) {
            *machine = value;
            continue;
        }

        struct value_search in =
            value_search_of(reader, value.start == word.start ? (struct range){at, at} : word);
        in.label = *machine;
        add(&in, value, "value", (is_password && value.start != word.start) || is_token(value))
            ->quote = quote;
    }
}

void spans_read(enum secret_file syntax, const char *text, struct value_spans *spans)
{
    struct span_reader reader = {syntax, text, spans, xstrdup("")};

    (syntax == SECRET_FILE_NETRC ? read_netrc
                                 : read_lines)(&reader, text_after(text, "\xef\xbb\xbf") ?: text);
    free(reader.section);
}

void spans_free(struct value_spans *spans)
{
    FOREACH (span, spans)
        free(span->place);
    free(spans->items);
    *spans = (struct value_spans){0};
}

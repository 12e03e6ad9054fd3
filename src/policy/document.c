/*
 * The tree is built from libyaml's events and not by its loader, which would take in a whole
 * document, however deep, before any limit could be checked.
 */
#include "policy/document.h"

#include "lib/base/alloc.h"
#include "lib/base/fs.h"
#include "lib/base/text.h"

#include <jansson.h>
#include <yaml.h>

struct anchor {
    char *name;
    const struct yaml_node *node;
};

struct yaml_reader {
    yaml_parser_t parser;
    yaml_event_t event; /* the current one */
    const char *file, *input;
    struct document *document;
    struct anchor anchors[DOCUMENT_ANCHORS_MAX];
    size_t anchor_count;
    size_t nodes, bytes; /* so far, with aliases written out */
};

static struct yaml_place place_of(const struct yaml_reader *reader, yaml_mark_t mark)
{
    return (struct yaml_place){reader->file, mark.line + 1, mark.column + 1};
}

static struct yaml_place here(const struct yaml_reader *reader)
{
    return place_of(reader, reader->event.start_mark);
}

/* For a fault in the encoding, libyaml gives only an offset. */
static struct yaml_place place_of_byte(const struct yaml_reader *reader, size_t offset)
{
    struct yaml_place place = {reader->file, 1, 1};

    for (size_t i = 0; i < offset; i++) {
        place.line += reader->input[i] == '\n';
        place.column = reader->input[i] == '\n' ? 1 : place.column + 1;
    }
    return place;
}

static const char *syntax_hint(const char *problem)
{
    if (strstr(problem, "tab character") || strstr(problem, "cannot start any token"))
        return "indent with spaces, and put quotes around text that starts with a symbol";
    if (strstr(problem, "alphabetic or numeric"))
        return "put quotes around text that starts with * or &";
    if (strstr(problem, "escape"))
        return "write the character itself, or use single quotes, in which \\ has no special "
               "meaning";
    return "check the indentation, brackets and quotes here and just before";
}

static int advance(struct yaml_reader *reader)
{
    const yaml_parser_t *parser = &reader->parser;

    yaml_event_delete(&reader->event);
    if (yaml_parser_parse(&reader->parser, &reader->event))
        return 0;

    const char *problem = parser->problem ?: "out of memory";
    if (parser->error == YAML_READER_ERROR)
        return fail_at(place_of_byte(reader, parser->problem_offset),
                       "this is not text (%s); save the policy as UTF-8", problem);
    return fail_at(place_of(reader, parser->problem_mark), "this is not YAML (%s); %s", problem,
                   syntax_hint(problem));
}

static int count_size(struct yaml_reader *reader, size_t nodes, size_t bytes)
{
    reader->nodes += nodes;
    reader->bytes += bytes;
    if (reader->nodes <= DOCUMENT_NODES_MAX && reader->bytes <= DOCUMENT_TEXT_MAX)
        return 0;
    return fail_at(
        here(reader),
        "with its aliases expanded, the policy has more than %d values or %s of text; shorten it",
        DOCUMENT_NODES_MAX, text_size(DOCUMENT_TEXT_MAX).text);
}

/* Decimal only. YAML's versions disagree about 010, 1_000 and 1:30, so those stay text. */
static bool is_number(const char *text)
{
    const char *digits = text + (*text == '-' || *text == '+');
    char *end;

    if (text[strspn(text, "0123456789.eE+-")] ||
        (*digits == '0' && strspn(digits, "0123456789") > 1))
        return false;
    (void)strtod(text, &end);
    return !*end;
}

static enum node_kind plain_kind(const char *text)
{
    if (!*text || text_is(text, "~") || strcasecmp(text, "null") == 0)
        return NODE_NULL;
    if (strcasecmp(text, "true") == 0 || strcasecmp(text, "false") == 0)
        return NODE_BOOLEAN;
    return is_number(text) ? NODE_NUMBER : NODE_TEXT;
}

static int read_scalar(struct yaml_reader *reader, struct yaml_node *node)
{
    const yaml_event_t *event = &reader->event;

    node->text = xstrdup((const char *)event->data.scalar.value);
    if (strlen(node->text) != event->data.scalar.length)
        return fail_at(node->place, "this text contains a NUL character; remove it");
    node->kind =
        event->data.scalar.style == YAML_PLAIN_SCALAR_STYLE ? plain_kind(node->text) : NODE_TEXT;
    return count_size(reader, 0, event->data.scalar.length);
}

static int read_node(struct yaml_reader *reader, int depth, const struct yaml_node **result);

static int read_key(struct yaml_reader *reader, int depth, const struct yaml_node *map,
                    const struct yaml_node **key)
{
    struct yaml_place place = here(reader);

    if (read_node(reader, depth, key) < 0)
        return -1;
    if (!(*key)->text)
        return fail_at(place, "a list or a map cannot be a key; write `name: value`");
    if (text_is((*key)->text, "<<"))
        return fail_at(place, "motte does not support YAML's << merge key; write the keys out, or "
                              "share them through `extends`");
    if (node_member(map, (*key)->text))
        return fail_at(place, "the key '%.64s' is given twice; merge the two entries",
                       (*key)->text);
    return advance(reader);
}

static int read_entries(struct yaml_reader *reader, int depth, struct yaml_node *node)
{
    bool is_map = reader->event.type == YAML_MAPPING_START_EVENT;

    node->kind = is_map ? NODE_MAP : NODE_LIST;
    if (depth > DOCUMENT_DEPTH_MAX)
        return fail_at(
            node->place,
            "this is nested more than %d levels deep, which no policy key is; check the brackets",
            DOCUMENT_DEPTH_MAX);
    while (advance(reader) == 0) {
        struct yaml_entry entry = {0};

        if (reader->event.type == (is_map ? YAML_MAPPING_END_EVENT : YAML_SEQUENCE_END_EVENT))
            return 0;
        if (node->count == LIST_MAX)
            return fail_at(node->place, "this has more than %d entries; shorten it", LIST_MAX);
        if ((is_map && read_key(reader, depth + 1, node, &entry.key) < 0) ||
            read_node(reader, depth + 1, &entry.value) < 0)
            return -1;
        node->entries = xgrow(node->entries, node->count, sizeof entry);
        node->entries[node->count++] = entry;
    }
    return -1;
}

static int read_alias(struct yaml_reader *reader, const struct yaml_node **result)
{
    const char *name = (const char *)reader->event.data.alias.anchor;

    for (size_t i = reader->anchor_count; i-- > 0;)
        if (text_is(reader->anchors[i].name, name)) {
            *result = reader->anchors[i].node;
            return count_size(reader, (*result)->nodes, (*result)->bytes);
        }
    return fail_at(here(reader),
                   "the anchor &%.64s is not defined before this point; if this is a pattern, put "
                   "quotes around it",
                   name);
}

/* Gives the current node's anchor, if it has one, as a new string. */
static int read_properties(const struct yaml_reader *reader, char **anchor)
{
    const yaml_event_t *event = &reader->event;
    const yaml_char_t *name = event->data.scalar.anchor, *tag = event->data.scalar.tag;

    if (event->type == YAML_SEQUENCE_START_EVENT) {
        name = event->data.sequence_start.anchor;
        tag = event->data.sequence_start.tag;
    } else if (event->type == YAML_MAPPING_START_EVENT) {
        name = event->data.mapping_start.anchor;
        tag = event->data.mapping_start.tag;
    }
    if (tag)
        return fail_at(here(reader), "motte does not support YAML tags; remove the tag, or put "
                                     "quotes around text that starts with !");
    *anchor = name ? xstrdup((const char *)name) : NULL;
    return 0;
}

/* Reads the node that starts at the current event, and stops on its last event. */
static int read_node(struct yaml_reader *reader, int depth, const struct yaml_node **result)
{
    AUTO_FREE char *anchor = NULL;
    size_t nodes_before = reader->nodes, bytes_before = reader->bytes;

    if (reader->event.type == YAML_ALIAS_EVENT)
        return read_alias(reader, result);
    if (read_properties(reader, &anchor) < 0 || count_size(reader, 1, 0) < 0)
        return -1;

    struct yaml_node *node = xalloc(sizeof *node);
    *node = (struct yaml_node){.place = here(reader), .made_next = reader->document->made};
    *result = reader->document->made = node;
    if ((reader->event.type == YAML_SCALAR_EVENT ? read_scalar(reader, node)
                                                 : read_entries(reader, depth, node)) < 0)
        return -1;
    node->nodes = reader->nodes - nodes_before;
    node->bytes = reader->bytes - bytes_before;

    /* An anchor counts only from here on, so that nothing can contain itself. */
    if (anchor && reader->anchor_count == DOCUMENT_ANCHORS_MAX)
        return fail_at(node->place, "there are more than %d anchors; use fewer",
                       DOCUMENT_ANCHORS_MAX);
    if (anchor)
        reader->anchors[reader->anchor_count++] = (struct anchor){take(&anchor), node};
    return 0;
}

static int read_stream(struct yaml_reader *reader)
{
    while (advance(reader) == 0) {
        if (reader->event.type == YAML_STREAM_END_EVENT)
            return 0;
        if (reader->event.type != YAML_DOCUMENT_START_EVENT)
            continue;
        if (reader->document->root)
            return fail_at(here(reader), "a second YAML document starts here; put each in its own "
                                         "file, and name both with -p");
        if (advance(reader) < 0 || read_node(reader, 1, &reader->document->root) < 0)
            return -1;
    }
    return -1;
}

static unsigned long escaped_unit(const char *escape)
{
    return strtoul((char[]){escape[2], escape[3], escape[4], escape[5], '\0'}, NULL, 16);
}

/*
 * JSON is YAML except one thing: it escapes a character above U+FFFF as a pair of surrogates, where
 * YAML has one long escape. Rewrites those in place, and returns the new length.
 */
static size_t join_surrogates(char *input, size_t length)
{
    enum { ESCAPE = sizeof "\\ud800" - 1, HIGH = 0xd800, LOW = 0xdc00 };
    json_auto_t *json = strcasestr(input, "\\ud") ? json_loadb(input, length, 0, NULL) : NULL;
    char *end = input;

    /* Only in valid JSON does every backslash start a whole escape, and every pair have an end. */
    if (!json)
        return length;
    for (const char *at = input; *at;) {
        unsigned long high = text_after(at, "\\u") ? escaped_unit(at) : 0;

        if (high >= HIGH && high < LOW) {
            end += sprintf(end, "\\U%08lx",
                           0x10000 + ((high - HIGH) << 10) + (escaped_unit(at + ESCAPE) - LOW));
            at += 2 * ESCAPE;
            continue;
        }
        if (*at == '\\')
            *end++ = *at++;
        *end++ = *at++;
    }
    return (size_t)(end - input);
}

static void reader_free(struct yaml_reader *reader)
{
    yaml_event_delete(&reader->event);
    yaml_parser_delete(&reader->parser);
    for (size_t i = 0; i < reader->anchor_count; i++)
        free(reader->anchors[i].name);
}

int document_read(int fd, const char *file, struct document *document)
{
    AUTO_FREE char *input = NULL;
    size_t length;

    if (read_all(fd, DOCUMENT_BYTES_MAX, &input, &length) < 0)
        return errno == EFBIG ? fail("%s is larger than %s; is it a policy?", file,
                                     text_size(DOCUMENT_BYTES_MAX).text)
                              : fail_errno("cannot read the policy %s", file);

    SCOPED(reader_free)
    struct yaml_reader reader = {.file = file, .input = input, .document = document};
    if (!yaml_parser_initialize(&reader.parser))
        return fail("cannot read the policy %s: out of memory", file);
    length = join_surrogates(input, length);
    yaml_parser_set_input_string(&reader.parser, (const unsigned char *)input, length);
    return read_stream(&reader);
}

void document_free(struct document *document)
{
    for (struct yaml_node *node = document->made, *next; node; node = next) {
        next = node->made_next;
        free(node->text);
        free(node->entries);
        free(node);
    }
    *document = (struct document){0};
}

const struct yaml_node *node_member(const struct yaml_node *map, const char *name)
{
    for (size_t i = 0; map->kind == NODE_MAP && i < map->count; i++)
        if (text_is(map->entries[i].key->text, name))
            return map->entries[i].value;
    return NULL;
}

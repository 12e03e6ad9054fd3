#include "helpers/gateway/requests/sent_body.h"

#include "helpers/gateway/requests/body_summary.h"
#include "lib/base/alloc.h"
#include "lib/base/hash.h"
#include "lib/base/text.h"
#include "lib/http/multipart.h"
#include "lib/http/query.h"
#include "lib/proto/gateway_events.h"

#include <sys/param.h>

enum { VALUE_MAX = 1000, FIELDS_BYTES = 12000, FILES_BYTES = 12000, OWN_BYTES = 500 };

_Static_assert(FIELDS_BYTES + FILES_BYTES + OWN_BYTES <= EVENT_BODY_MAX, "it fits in an event");

/* A whole body, or one part of a form. */
struct hashed_bytes {
    uint64_t bytes;
    struct sha256_ctx hash;
    struct buffer start;
};

/* Fields and files each have their own room, so that neither can push out the other. */
struct bounded_list {
    json_t *items;
    size_t room;
    uint64_t left_out;
};

struct sent_body {
    struct hashed_bytes whole, part;
    struct multipart form; /* it has a delimiter while the body is read as a form */
    struct buffer unread;
    bool is_form, is_in_part, has_last_part;
    struct bounded_list fields, files;
};

static void content_add(struct hashed_bytes *content, struct span piece, size_t kept)
{
    if (!content->bytes)
        sha256_init(&content->hash);
    sha256_update(&content->hash, piece.length, (const uint8_t *)piece.data);
    buffer_add(&content->start, piece.data,
               MIN(piece.length, kept - buffer_length(&content->start)));
    content->bytes += piece.length;
}

static struct hash content_hash(struct hashed_bytes *content)
{
    return content->bytes ? hash_finish(&content->hash) : hash_bytes("", 0);
}

/* Takes `item`. */
static void list_add(struct bounded_list *list, json_t *item)
{
    json_auto_t *taken = item;
    size_t size = json_dumpb(item, NULL, 0, JSON_COMPACT) + strlen(",");

    list->left_out += size > list->room;
    if (size > list->room)
        return;
    list->room -= size;
    json_array_append(list->items, taken);
}

/* A value is cut only between words, since the start of a secret would not be recognised. */
static void add_field(struct sent_body *body, const char *name, const char *value, uint64_t bytes)
{
    size_t length = strnlen(value, VALUE_MAX);

    while (length < bytes && length && !strchr(" \n", value[length - 1]))
        length--;

    AUTO_FREE char *kept =
        length == bytes ? xstrdup(value)
                        : xformat("%.*s[%s in all]", (int)length, value, text_size(bytes).text);
    list_add(&body->fields, json_pack("[oo]", json_bytes(name), json_bytes(kept)));
}

/* Forms */

static char *part_name(const char *head)
{
    const char *line = strcasestr(head, "\r\nContent-Disposition:") ?: "\r\n";
    AUTO_FREE char *alone = xstrndup(line + 2, strcspn(line + 2, "\r"));

    return field_parameter(alone, "name") ?: xstrdup("");
}

static void end_part(struct sent_body *body)
{
    struct hashed_bytes *part = &body->part;
    AUTO_FREE char *name = part_name(body->form.head);
    AUTO_FREE char *value =
        xstrndup(buffer_span(&part->start).data ?: "", buffer_length(&part->start));

    if (!body->form.filename)
        add_field(body, name, value, part->bytes);
    else if (*body->form.filename || part->bytes) /* else no file was chosen */
        list_add(&body->files, json_pack("{so so sI ss}", "field", json_bytes(name), "name",
                                         json_bytes(body->form.filename), "bytes",
                                         (json_int_t)part->bytes, "hash", content_hash(part).hex));
    buffer_free(&part->start);
    part->bytes = 0;
    body->is_in_part = false;
}

static void read_form(struct sent_body *body, struct span piece)
{
    int step;

    buffer_add(&body->unread, piece.data, piece.length);
    while ((step = multipart_next(&body->form, &body->unread, &piece)) > MULTIPART_WANTS_MORE &&
           step != MULTIPART_END) {
        body->is_in_part |= step == MULTIPART_PART;
        if (step == MULTIPART_DATA)
            content_add(&body->part, piece, body->form.filename ? 0 : VALUE_MAX);
        if (step == MULTIPART_PART_END)
            end_part(body);
    }
    body->has_last_part = step == MULTIPART_END;
    if (step != MULTIPART_WANTS_MORE)
        multipart_close(&body->form);
}

/* Any body */

static void add_query(struct sent_body *body, const char *query)
{
    AUTO_QUERY_PAIRS struct query_pairs pairs = query_decode(query);

    FOREACH (pair, &pairs) {
        AUTO_FREE char *name = xformat("?%s", pair->name);

        add_field(body, name, pair->value ?: "", strlen(pair->value ?: ""));
    }
}

struct sent_body *sent_body_new(const struct http *request)
{
    struct sent_body *body = xalloc(sizeof *body);
    const char *query = strchr(http_start(request), '?'), *type, *coding;

    body->fields = (struct bounded_list){json_array(), FIELDS_BYTES};
    body->files = (struct bounded_list){json_array(), FILES_BYTES};
    body->is_form = http_find(request, "Content-Type", &type) == 1 &&
                    strncasecmp(type, MULTIPART_TYPE, strlen(MULTIPART_TYPE)) == 0 &&
                    !http_find(request, "Content-Encoding", &coding) &&
                    multipart_open(&body->form, type, &body->unread) == 0;
    if (query)
        add_query(body, query + 1);
    return body;
}

void sent_body_add(struct sent_body *body, struct span piece)
{
    if (!piece.length)
        return;
    if (body->is_form)
        body->whole.bytes += piece.length;
    else
        content_add(&body->whole, piece, BODY_SUMMARY_MAX + 1);
    if (body->form.delimiter)
        read_form(body, piece);
}

/* Returns whether the body has named fields, and no more than those. A long text is like a file. */
static bool add_summary(struct sent_body *body, const struct http *request)
{
    json_auto_t *summary = body_summary(request, buffer_span(&body->whole.start));
    bool has_only_fields = json_is_true(json_object_get(summary, "whole"));
    const json_t *pair;
    size_t i;

    json_array_foreach (json_object_get(summary, "fields"), i, pair) {
        AUTO_FREE char *name = json_to_bytes(json_array_get(pair, 0)),
                       *value = json_to_bytes(json_array_get(pair, 1));

        has_only_fields &= *name != '\0';
        if (*name || body->whole.bytes <= VALUE_MAX)
            add_field(body, name, value, strlen(value));
    }
    return has_only_fields;
}

static json_t *list_items(struct bounded_list *list)
{
    json_auto_t *items = take(&list->items);

    return json_array_size(items) ? json_incref(items) : NULL;
}

char *sent_body_finish(struct sent_body **taken, const struct http *request)
{
    AUTO_FREE struct sent_body *body = take(taken);

    if (body->is_in_part && body->form.head)
        end_part(body);

    /* With the other fields known, a hash would let a redacted one be guessed. */
    bool has_hash = body->whole.bytes && !body->is_form && !add_summary(body, request);
    uint64_t left_out = body->fields.left_out + body->files.left_out;
    bool is_cut = !request->complete || (body->is_form && !body->has_last_part);
    json_auto_t *members =
        json_pack("{sI ss* so* so* so* so*}", "bytes", (json_int_t)body->whole.bytes, "hash",
                  has_hash ? content_hash(&body->whole).hex : NULL, "fields",
                  list_items(&body->fields), "files", list_items(&body->files), "left_out",
                  left_out ? json_integer((json_int_t)left_out) : NULL, "incomplete",
                  is_cut ? json_true() : NULL);

    multipart_close(&body->form);
    buffer_free(&body->unread);
    buffer_free(&body->whole.start);
    buffer_free(&body->part.start);
    return allocated(json_dumps(members, JSON_COMPACT));
}

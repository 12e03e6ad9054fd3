#include "helpers/gateway/meaning/push.h"

#include "lib/base/alloc.h"
#include "lib/base/text.h"

#include <sys/param.h>
#include <zlib.h>

#define HEX "0123456789abcdefABCDEF"
#define INVALID "its list of refs is not as git writes it"

enum { SHA1_HEX = 40, SHA256_HEX = 64, PACKET_MAX = 65520, BAND_BYTES = 990 };

struct push_list {
    struct reader in;
    struct meaning *meaning;
    struct strv capabilities;
    size_t id_length; /* of the first command */
    const char *error;
};

/* The next line without its newline, as a new string. NULL at a flush packet or after an error. */
static char *read_line(struct push_list *list, bool needs_newline)
{
    struct reader head = read_part(&list->in, 4);
    AUTO_FREE char *digits = xstrndup(list->in.overrun ? "" : (const char *)head.at, 4);
    size_t length = strtoul(digits, NULL, 16);

    if (list->error || list->in.overrun || text_is(digits, "0000"))
        return NULL;
    if (strspn(digits, HEX) != 4 || length <= 4 || length > PACKET_MAX) {
        list->error = INVALID;
        return NULL;
    }

    struct reader packet = read_part(&list->in, length - 4);
    if (list->in.overrun)
        return NULL;

    const char *bytes = (const char *)packet.at;
    bool has_newline = bytes[packet.left - 1] == '\n';
    size_t size = packet.left - has_newline, text_length = strnlen(bytes, size);
    bool has_capabilities = text_length < size;
    AUTO_FREE char *rest =
        xstrndup(bytes + text_length + has_capabilities, size - text_length - has_capabilities);

    /* Only the first command may have capabilities. */
    if ((needs_newline && (!has_newline || has_capabilities)) || memchr(bytes, '\n', size) ||
        (has_capabilities && (list->meaning->count || list->capabilities.count ||
                              text_length + 1 + strlen(rest) != size)))
        list->error = INVALID;
    strv_split(&list->capabilities, rest, " \t\r\v\f");
    return list->error ? NULL : xstrndup(bytes, text_length);
}

static void add(struct push_list *list, enum operation_kind kind, const char *name)
{
    if (list->meaning->count == PUSH_COMMANDS_MAX)
        list->error = "it pushes more than 4,096 refs";
    else
        meaning_add(list->meaning, kind, xstrndup(name, PUSH_REF_MAX));
}

/* "OLD NEW REF". git ignores the case of an id's digits. */
static void read_command(struct push_list *list, const char *line)
{
    size_t length = strspn(line, HEX);

    list->id_length = list->id_length ?: length;
    if ((length != SHA1_HEX && length != SHA256_HEX) || length != list->id_length ||
        line[length] != ' ' || strspn(line + length + 1, HEX) != length ||
        line[2 * length + 1] != ' ') {
        list->error = INVALID;
        return;
    }

    /* A server for SHA-1 could take the first 40 digits of a longer id. */
    const char *new = line + length + 1, *ref = new + length + 1;
    if (!ref_is_valid(ref) || strlen(ref) > PUSH_REF_MAX)
        list->error = "the name of a ref is not valid, or is longer than 1,024 bytes";
    else
        add(list, strspn(new, "0") >= SHA1_HEX ? OPERATION_DELETE : OPERATION_PUSH, ref);
}

/*
 * A signed push has its commands between the certificate's headers and its signature. The server
 * joins the packets first, so each must be one whole line. Whatever starts like a command is read
 * as one, wherever a server may take the headers to end or the signature to begin.
 */
static void read_certificate(struct push_list *list)
{
    for (char *next; (next = read_line(list, true));) {
        AUTO_FREE char *line = next;
        size_t digits = strspn(line, HEX);

        if (text_is(line, "push-cert-end"))
            return;
        if (digits >= SHA1_HEX && line[digits] == ' ')
            read_command(list, line);
    }
    list->error = list->error ?: INVALID;
}

static void read_list(struct push_list *list)
{
    bool has_options = false;

    for (char *next; (next = read_line(list, false));) {
        AUTO_FREE char *line = next;
        const char *shallow = text_after(line, "shallow ");

        if (text_is(line, "push-cert"))
            read_certificate(list);
        else if (!shallow || shallow[strspn(shallow, HEX)])
            read_command(list, line);
    }
    STRV_FOREACH (capability, &list->capabilities)
        has_options |= !!strstr(capability, "push-options");
    for (char *next; has_options && (next = read_line(list, false));) {
        AUTO_FREE char *option = next;

        add(list, OPERATION_PUSH_OPTION, option);
    }
}

/* As much as can be had, up to the limit. Returns whether more input could give more. */
static bool inflate_start(struct span body, struct buffer *out)
{
    z_stream stream = {.next_in = (Bytef *)body.data,
                       .avail_in = (uInt)MIN(body.length, PUSH_LIST_MAX),
                       .next_out = (Bytef *)buffer_reserve(out, PUSH_LIST_MAX),
                       .avail_out = PUSH_LIST_MAX};
    int result = inflateInit2(&stream, MAX_WBITS + 16) ?: inflate(&stream, Z_SYNC_FLUSH);

    out->end += stream.total_out;
    inflateEnd(&stream);
    return result == Z_OK || result == Z_BUF_ERROR;
}

static const char *check_head(const struct http *request, bool *is_compressed)
{
    const char *type, *coding;
    size_t codings = http_find(request, "Content-Encoding", &coding);

    if (!text_is(http_method(request), "POST") || strchr(http_start(request), '?') ||
        http_find(request, "Content-Type", &type) != 1 ||
        !text_is(type, "application/x-git-receive-pack-request"))
        return "it is not a push as git sends it";
    *is_compressed = codings;
    return codings > 1 || (codings && !text_is(coding, "gzip") && !text_is(coding, "x-gzip"))
               ? "it is compressed, and not with gzip"
               : NULL;
}

bool push_is_discovery(const struct http *request)
{
    return text_is(http_method(request), "GET") && request->framing != BODY_CHUNKED &&
           !request->length && !http_lists(request, "Upgrade", "websocket") &&
           text_is(strchrnul(http_start(request), '?'), "?service=git-receive-pack");
}

bool push_read(const struct http *request, struct span body, struct meaning *meaning,
               struct push_client *client)
{
    AUTO_BUFFER struct buffer inflated = {0};
    bool is_compressed = false, may_grow = !request->complete && body.length < PUSH_LIST_MAX;
    struct push_list list = {.meaning = meaning, .error = check_head(request, &is_compressed)};

    if (list.error) {
        meaning_fail(meaning, list.error);
        return true;
    }
    if (is_compressed) {
        may_grow &= inflate_start(body, &inflated);
        body = buffer_span(&inflated);
    }
    list.in = (struct reader){(const unsigned char *)body.data, MIN(body.length, PUSH_LIST_MAX)};
    read_list(&list);
    *client = (struct push_client){strv_has(&list.capabilities, "report-status") ||
                                       strv_has(&list.capabilities, "report-status-v2"),
                                   strv_has(&list.capabilities, "side-band-64k")};
    strv_free(&list.capabilities);

    /* Before a large push, git tries its credentials with an empty list and nothing after it. */
    bool is_empty = !meaning->count && !list.error;
    bool is_cut = list.in.overrun || (is_empty && !list.in.left && !request->complete);
    if (is_cut)
        meaning_fail(meaning, "its list of refs is incomplete, or is larger than 1 MiB");
    else if (list.error || (is_empty && list.in.left))
        meaning_fail(meaning, list.error ?: INVALID);
    else if (is_empty)
        meaning_add(meaning, OPERATION_PREPARE, xstrdup(""));
    return !(is_cut && may_grow && body.length < PUSH_LIST_MAX);
}

static void put_packet(struct buffer *out, const char *band, const char *bytes, size_t length)
{
    AUTO_FREE char *head = xformat("%04zx%s", 4 + strlen(band) + length, band);

    buffer_add_text(out, head);
    buffer_add(out, bytes, length);
}

static void put_band(struct buffer *out, const char *band, const char *bytes, size_t length)
{
    for (size_t done = 0; done < length; done += BAND_BYTES)
        put_packet(out, band, bytes + done, MIN(length - done, BAND_BYTES));
}

void push_put_rejection(const struct meaning *meaning, struct push_client client,
                        const char *reason, const char *message, struct buffer *out)
{
    AUTO_BUFFER struct buffer report = {0};
    struct buffer *lines = client.has_sideband ? &report : out;

    put_packet(lines, "", "unpack ok\n", strlen("unpack ok\n"));
    FOREACH (operation, meaning) {
        AUTO_FREE char *line = xformat("ng %s %.200s\n", operation->name, reason);

        if (operation->kind != OPERATION_PUSH_OPTION)
            put_packet(lines, "", line, strlen(line));
    }
    buffer_add_text(lines, "0000");
    if (!client.has_sideband)
        return;
    put_band(out, "\2", message, strlen(message));
    put_band(out, "\1", buffer_span(&report).data, buffer_length(&report));
    buffer_add_text(out, "0000");
}

#include "lib/mcp/message.h"

#include "lib/base/error.h"
#include "lib/base/text.h"

static const char byte_order_mark[] = "\xef\xbb\xbf";

static void outline_byte(struct mcp_inbox *inbox, char byte)
{
    bool opens = !inbox->in_string && (byte == '{' || byte == '[');
    bool closes = !inbox->in_string && (byte == '}' || byte == ']');

    inbox->depth -= closes && inbox->depth;
    if ((inbox->depth == 1 || (!inbox->depth && (opens || closes))) &&
        inbox->outline_length < sizeof inbox->outline)
        inbox->outline[inbox->outline_length++] = byte;
    inbox->depth += opens;
    inbox->is_too_deep |= inbox->depth > MCP_DEPTH_MAX;
    inbox->in_string ^= byte == '"' && !inbox->is_escaped;
    inbox->is_escaped = inbox->in_string && !inbox->is_escaped && byte == '\\';
}

size_t mcp_inbox_add(struct mcp_inbox *inbox, const char *bytes, size_t length)
{
    const char *end = memchr(bytes, '\n', length);
    size_t taken = end ? (size_t)(end - bytes) : length;

    for (size_t i = 0; i < taken; i++)
        outline_byte(inbox, bytes[i]);
    inbox->is_too_large |= buffer_length(&inbox->line) + taken > MCP_MESSAGE_MAX;
    if (!inbox->is_too_large)
        buffer_add(&inbox->line, bytes, taken);
    inbox->is_whole = end;
    return taken + inbox->is_whole;
}

static int parse(struct mcp_inbox *inbox, json_t **message)
{
    size_t length = buffer_length(&inbox->line);
    json_error_t error;

    if (inbox->is_too_large)
        return fail("the message is larger than %s; send the content in parts",
                    text_size(MCP_MESSAGE_MAX).text);
    if (inbox->is_too_deep)
        return fail("the message is nested more than %d deep", MCP_DEPTH_MAX);
    buffer_add(&inbox->line, "", 1);

    const char *text = text_after(inbox->line.data, byte_order_mark) ?: inbox->line.data;
    length -= (size_t)(text - inbox->line.data);
    if (strspn(text, " \t\r") == length)
        return 0;
    *message = json_loadb(text, length, JSON_DECODE_ANY | JSON_ALLOW_NUL, &error);
    return *message ? 0 : fail("the message is not JSON: %s", error.text);
}

int mcp_inbox_take(struct mcp_inbox *inbox, json_t **message)
{
    *message = NULL;

    int result = parse(inbox, message);
    if (result < 0)
        *message = json_loadb(inbox->outline, inbox->outline_length, 0, NULL);
    buffer_free(&inbox->line);
    *inbox = (struct mcp_inbox){0};
    return result;
}

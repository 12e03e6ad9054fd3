/* What clients send to `motte serve` and `motte mcp`, and what servers read in a shared store. */
#include "frontends/mcp/cell.h"
#include "frontends/mcp/tools.h"
#include "frontends/serve/narrowing.h"
#include "frontends/serve/shared/manifest.h"
#include "fuzz.h"
#include "lib/http/multipart.h"
#include "lib/http/port_name.h"
#include "lib/http/query.h"
#include "lib/mcp/message.h"

static void as_upload(struct span input, size_t step)
{
    AUTO_FREE char *type = cut_line(&input);
    AUTO_BUFFER struct buffer in = {0};
    SCOPED(multipart_close) struct multipart form = {0};
    int next = multipart_open(&form, type, &in) < 0 ? -1 : MULTIPART_WANTS_MORE;

    while (next >= 0 && next != MULTIPART_END && (next != MULTIPART_WANTS_MORE || input.length)) {
        struct span piece = cut(&input, next == MULTIPART_WANTS_MORE ? step : 0);

        buffer_add(&in, piece.data, piece.length);
        next = multipart_next(&form, &in, &piece);
    }
}

static void as_query(struct span input, size_t step __attribute__((unused)))
{
    AUTO_FREE char *query = cut_line(&input);

    json_decref(query_object(query));
}

static void as_creation(struct span input, size_t step)
{
    json_auto_t *request = json_loadb(input.data, input.length, 0, NULL), *narrowing = NULL;

    if (json_is_object(request))
        (step % 2 ? narrowing_from_request : narrowing_from_update)(request, &narrowing);

    /* Whatever it asks of a snapshot, it gets no more than that had. */
    json_auto_t *earlier = json_pack("{s[s] s[s]}", "allow", "a.test", "deny", "b.test"),
                *got = NULL;
    if (!json_is_object(request) || narrowing_inherit(request, NULL, earlier) < 0)
        return;
    assert(narrowing_from_request(request, &got) == 0 && json_object_get(got, "allow"));
    assert(json_equal(json_array_get(json_object_get(got, "deny"), 0),
                      json_array_get(json_object_get(earlier, "deny"), 0)));
    for (size_t i = 0; i < json_array_size(json_object_get(got, "allow")); i++)
        assert(
            text_is(json_string_value(json_array_get(json_object_get(got, "allow"), i)), "a.test"));
}

static void as_port_name(struct span input, size_t step)
{
    AUTO_FREE char *text = cut_line(&input);
    struct port_name name;

    port_name_parse(text, LOCAL_DOMAIN, &name);
    origin_is_near(text, LOCAL_DOMAIN, "s0123456789abcdef012");
    free(port_mask_host(text, (uint16_t)step));
}

static void as_cell_answer(struct span input, size_t step)
{
    struct box_call box = {0};
    SCOPED(cell_free) struct cell cell = {.box = &box};
    SCOPED(answer_free) struct answer answer = {.fields = json_object()};

    while (input.length) {
        struct span piece = cut(&input, step);

        assert(cell_take_answer(&cell, piece.data, piece.length));
    }
    cell_answer(&cell, &answer);

    const char *text = json_word(answer.fields, "result");
    assert(is_printable(text, strlen(text), "\n\r\t"));
}

static void as_mcp(struct span input, size_t step)
{
    struct mcp_inbox inbox = {0};

    while (input.length) {
        json_auto_t *message = NULL, *arguments = NULL;

        cut(&input, mcp_inbox_add(&inbox, input.data, step < input.length ? step : input.length));
        if (inbox.is_whole && mcp_inbox_take(&inbox, &message) == 0)
            tool_check(step % 2 ? &run_code_tool : &read_file_tool,
                       json_object_get(message, "arguments"), &arguments);
    }
    free(inbox.line.data);
}

static void as_shared_object(struct span input, size_t step)
{
    AUTO_FREE char *text = cut_line(&input);
    json_auto_t *document = json_loadb(input.data, input.length, 0, NULL);
    json_decref(listing_find_ends(document));
    AUTO_STRV struct strv blobs = {0};
    struct object_name name;

    if (!object_name_parse(text, &name) ||
        shared_manifest_check(document, "one", name.key, step % 2) < 0)
        return;
    shared_manifest_list_blobs(document, &blobs);
    strv_add(&blobs, text);
    STRV_FOREACH (blob, &blobs)
        assert(*blob != '.' && !strpbrk(blob, "/\n"));
    assert(!json_object_get(json_object_get(document, "saved"), "grants"));
}

FUZZ(input)
{
    static void (*const readers[])(struct span, size_t) = {
        as_upload, as_query, as_creation, as_mcp, as_port_name, as_cell_answer, as_shared_object};
    size_t kind = choice(&input) % COUNT(readers), step = choice(&input) ?: SIZE_MAX;

    readers[kind](input, step);
}

/* What clients and servers send to `motte route`. */
#include "frontends/route/choice.h"
#include "frontends/route/heads.h"
#include "frontends/route/listing.h"
#include "fuzz.h"
#include "lib/http/reader.h"

#define AUTO_HTTP SCOPED(http_free)

static bool read_head(struct http *http, enum llhttp_type type, struct buffer *in)
{
    http_begin(http, type);
    return http_read_head(http, in) > 0;
}

/* A server must read in the new head the request that the router has judged. */
static void as_exchange(struct span input, size_t step)
{
    AUTO_BUFFER struct buffer in = {0}, out = {0};
    AUTO_HTTP struct http request = {0}, passed = {0}, response = {0};
    const char *client;

    buffer_add(&in, input.data, input.length);
    if (!read_head(&request, HTTP_REQUEST, &in))
        return;

    struct route_destination to = destination_of(&request);
    assert(to.kind != TO_SANDBOX || !to.id[strspn(to.id, "0123456789abcdefs")]);
    head_put_request(&out, &request, (struct head_options){"10.0.0.1", step & 1, step & 2});
    if (read_head(&passed, HTTP_REQUEST, &out)) {
        struct route_destination again = destination_of(&passed);

        assert(again.kind == to.kind && text_is(again.id, to.id) && again.is_port == to.is_port);
        assert(!buffer_length(&out) && passed.framing == request.framing);
        assert(http_find(&passed, "X-Forwarded-For", &client) == 1 && *client);
    }
    if (read_head(&response, HTTP_RESPONSE, &in)) {
        head_refusal(&response);
        head_put_response(&out, &request, &response, step & 4);
    }
}

static void as_pages(struct span input, size_t step)
{
    AUTO_FREE char *target = cut_line(&input);
    SCOPED(merged_page_free) struct merged_page page;

    merged_page_begin(
        &page, &(struct route_destination){.listed_by = "sandboxID", .is_paged = step & 1}, target);
    for (int result = 0; input.length && result == 0;) {
        AUTO_FREE char *token = cut_line(&input), *json = cut_line(&input);

        result = merged_page_add(&page, (struct span){json, strlen(json)}, token);
    }
}

static void as_report(struct span input, size_t step __attribute__((unused)))
{
    struct load_report report;

    if (load_report_parse(input, &report) == 0)
        assert(*report.id_prefix && report.load >= 0 && report.load <= 1);
}

static void as_stream(struct span input, size_t step)
{
    struct envelope_position whole = {0}, pieces = {0};

    envelope_advance(&whole, input);
    while (input.length)
        envelope_advance(&pieces, cut(&input, step));
    assert(whole.lead_bytes == pieces.lead_bytes && whole.left == pieces.left);
}

FUZZ(input)
{
    static void (*const readers[])(struct span, size_t) = {as_exchange, as_pages, as_report,
                                                           as_stream};
    size_t kind = choice(&input) % COUNT(readers), step = choice(&input) ?: SIZE_MAX;

    readers[kind](input, step);
}

/* A request whose GraphQL, push and `_method` are read: whole, and then in pieces. */
#include "fuzz.h"
#include "helpers/gateway/meaning/delete_list.h"
#include "helpers/gateway/meaning/reading.h"
#include "lib/net/decision.h"

static void add_line(struct http *request, const char *name, struct span *input)
{
    AUTO_FREE char *value = cut_line(input);

    if (*value)
        http_add_field(request, name, value);
}

/* As the gateway does: it holds the body while that is required, and then lets it pass. */
static void read_in_pieces(struct reading *reading, struct http *request, struct span body,
                           size_t step)
{
    struct span held = {body.data};

    do {
        held.length += cut(&body, step).length;
        request->complete = !body.length;
        reading_update(reading, request, held);
        assert(!reading->required || (!request->complete && reading->required > held.length));
        step += step / 8;
    } while (reading->required);
    while (body.length) {
        struct span piece = cut(&body, step);

        request->complete = !body.length;
        reading_pass(reading, request, piece);
    }
}

static void check_same(const struct meaning *one, const struct meaning *other)
{
    assert(one->count == other->count && !one->error == !other->error);
    assert(!one->error || !one->count);
    for (size_t i = 0; i < one->count; i++)
        assert(one->items[i].kind == other->items[i].kind &&
               text_is(one->items[i].name, other->items[i].name));
    assert(!one->method_error == !other->method_error);
    STRV_FOREACH (method, &one->methods)
        assert(one->method_error || strv_has(&other->methods, method));
    assert(one->method_error || one->methods.count == other->methods.count);
}

FUZZ(input)
{
    SCOPED(http_free) struct http request = {0};
    SCOPED(reading_free) struct reading whole = {0}, pieces = {0};
    AUTO_BUFFER struct buffer reply = {0};
    AUTO_STRV struct strv keys = {0};
    size_t step = 1 + choice(&input);

    request.method = cut_line(&input);
    request.start = cut_line(&input);
    add_line(&request, "Content-Type", &input);
    add_line(&request, "Content-Encoding", &input);

    AUTO_FREE char *last =
        cut_line(&(struct span){input.data, input.length}); /* the body's first */
    http_add_field(&request, "Destination", last);
    http_add_field(&request, "X-Amz-Copy-Source", last);
    http_finish_head(&request);
    request.framing = input.length ? BODY_CHUNKED : BODY_NONE;
    if (*request.start != '/')
        return;
    reading_begin(&whole, "b.s3.example.com", &request, NEEDS_GRAPHQL | NEEDS_PUSH | NEEDS_METHODS);
    reading_begin(&pieces, "b.s3.example.com", &request,
                  NEEDS_GRAPHQL | NEEDS_PUSH | NEEDS_METHODS);
    read_in_pieces(&whole, &request, input, input.length);
    read_in_pieces(&pieces, &request, input, step);
    check_same(&whole.meaning, &pieces.meaning);
    delete_list_read(input, &keys);
    assert(whole.others.count >= 1 || method_reads(request.method));
    push_put_rejection(&whole.meaning, whole.git, "no", "no\n", &reply);
}

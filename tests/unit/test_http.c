#include "lib/base/alloc.h"
#include "lib/http/multipart.h"
#include "lib/http/query.h"
#include "lib/http/websocket.h"
#include "lib/http/writer.h"

#include "lib/http/reader.h"
#include "unit.h"

#include <sys/param.h>

/* What a form comes to when it arrives so many bytes at a time. */
static char *read_form(const char *body, size_t stride)
{
    AUTO_BUFFER struct buffer in = {0}, out = {0};
    SCOPED(multipart_close) struct multipart form = {0};
    struct span piece;

    assert_int_equal(
        multipart_open(&form, "multipart/form-data; x=\"a;b\"; Boundary=\"edge\"", &in), 0);
    for (int step; (step = multipart_next(&form, &in, &piece)) != MULTIPART_END;) {
        size_t length = MIN(stride, strlen(body));

        if (step < 0 || (step == MULTIPART_WANTS_MORE && !length))
            return xstrdup(step < 0 ? "refused" : "cut short");
        if (step == MULTIPART_PART)
            buffer_add_text(&out, form.filename ?: "-", "[");
        if (step == MULTIPART_DATA)
            buffer_add(&out, piece.data, piece.length);
        if (step == MULTIPART_PART_END)
            buffer_add_text(&out, "]");
        if (step == MULTIPART_WANTS_MORE) {
            buffer_add(&in, body, length);
            body += length;
        }
    }
    return xstrndup(buffer_span(&out).data, buffer_length(&out));
}

TEST(a_form_is_the_same_however_it_is_cut)
{
    static const char body[] =
        "preamble\r\n--edge\r\ncontent-disposition: form-data; name=\"; filename=no\"; "
        "filename=\"a/b%22;%41.txt\"\r\nContent-Type: text/plain\r\n\r\none\r\n--edg\r\n"
        "\r\n--edge\r\n\r\n\r\n--edge--\r\n";
    AUTO_FREE char *endless = xformat("--edge\r\nName: %020000d", 0);

    for (size_t stride = 1; stride < sizeof body; stride++)
        assert_made(read_form(body, stride), "a/b\";%41.txt[one\r\n--edg\r\n]-[]");
    assert_made(read_form("--edge\r\n\r\ndata\r\n--ed", 3), "cut short");
    assert_made(read_form(endless, 1000), "refused");
}

TEST(queries)
{
    json_auto_t *query = query_object("a=1+2%2B3&b&&c=%C3%A9=&d=%&%FF=x");

    assert_made(json_dumps(query, JSON_COMPACT),
                "{\"a\":\"1 2+3\",\"b\":\"\",\"c\":\"é=\",\"d\":\"%\"}");
    assert_null(query_object("path=a%00b"));
}

static void add_frame(struct buffer *stream, uint8_t first, const char *text)
{
    const uint8_t head[] = {first, (uint8_t)(0x80 | strlen(text)), 1, 2, 3, 4};

    buffer_add(stream, head, sizeof head);
    for (size_t i = 0; text[i]; i++)
        buffer_add(stream, &(char){(char)(text[i] ^ head[2 + i % 4])}, 1);
}

TEST(a_message_is_put_together_however_it_is_cut)
{
    AUTO_BUFFER struct buffer stream = {0}, in = {0}, out = {0};
    struct websocket_inbox inbox = {0};

    add_frame(&stream, 0x01, "hello, ");
    add_frame(&stream, 0x89, "ping");
    add_frame(&stream, 0x80, "world");
    while (buffer_length(&stream)) {
        buffer_add(&in, buffer_take(&stream, 1).data, 1);
        assert_int_equal(websocket_read(&inbox, &in, &out), !buffer_length(&stream));
    }
    assert_int_equal(buffer_length(&inbox.message), 12);
    assert_memory_equal(buffer_span(&inbox.message).data, "hello, world", 12);
    assert_memory_equal(buffer_span(&out).data, "\x8a\x04ping", 6);
    buffer_free(&inbox.message);
}

TEST(a_frame_out_of_turn_ends_the_stream)
{
    static const char *const frames[] = {
        "\x81\x01x",        "\x80\x81....x",
        "\x82\x81....x",    "\xc1\x81....x",
        "\x09\x81....x",    "\x8b\x81....x",
        "\x89\xfe\x01\x01", "\x81\xff\xff\xff\xff\xff\xff\xff\xff\xff"};

    for (size_t i = 0; i < COUNT(frames); i++) {
        AUTO_BUFFER struct buffer in = {0}, out = {0};

        buffer_add_text(&in, frames[i]);
        assert_int_equal(websocket_read(&(struct websocket_inbox){0}, &in, &out), -1);
        assert_memory_equal(buffer_span(&out).data, "\x88\x02\x03", 3);
    }
}

/* The parts that the strict reader finds, and how it stops. */
static char *read_strictly(const char *type, const char *text)
{
    AUTO_MULTIPART struct multipart form = {0};
    AUTO_BUFFER struct buffer out = {0};
    AUTO_FREE char *copy = xstrdup(text);
    struct span body = {copy, strlen(copy)}, content;
    int step = multipart_open_strict(&form, type, &body) ? MULTIPART_PART_END : -1;

    while (step == MULTIPART_PART_END &&
           (step = multipart_next_strict(&form, &body, &content)) >= 0 && step != MULTIPART_END) {
        buffer_add_text(&out, "[");
        buffer_add(&out, content.data, content.length);
        buffer_add_text(&out, step == MULTIPART_DATA ? "..." : "]");
    }
    buffer_add_text(&out, step < 0 ? "refused" : "");
    return xstrndup(buffer_span(&out).data, buffer_length(&out));
}

TEST(a_strict_form_is_as_browsers_write_it)
{
    static const char *const cases[][2] = {
        {"--b\r\nA: 1\r\n\r\none\r\n--b\r\nA: 2\r\n\r\n\r\n--b--\r\n", "[one][]"},
        {"--b\r\nA: 1\r\n\r\none\r\n-", "[one\r\n-..."},
        {"--b\r\nA: 1\r\n", "refused"},
        {"preamble\r\n--b\r\nA: 1\r\n\r\none\r\n--b--", "refused"},
        {"--b\r\nA: 1\r\n\r\none\r\n--b--\r\nepilogue", "[one]refused"},
        {"--b\r\nA: 1\r\n\r\none\r\n--b \r\nA: 2\r\n\r\ntwo\r\n--b--", "[one]refused"},
        {"--b\r\nA: 1\r\n--b\r\nA: 2\r\n\r\ntwo\r\n--b--", "refused"},
        {"--b\r\nA: 1\r\n\r\n--b\r\nA: 2\r\n\r\ntwo\r\n--b--", "refused"},
    };

    for (size_t i = 0; i < COUNT(cases); i++)
        assert_made(read_strictly(MULTIPART_TYPE "; boundary=b", cases[i][0]), cases[i][1]);
    assert_made(read_strictly(MULTIPART_TYPE "; boundary=\"b\"", **cases), "refused");
    assert_made(read_strictly(MULTIPART_TYPE "; boundary=b; boundary=c", **cases), "refused");
}

TEST(pairs_stay_encoded_until_asked)
{
    AUTO_QUERY_PAIRS struct query_pairs pairs = query_split("a+%41=%42=;;b&=", "&;");

    assert_int_equal(pairs.count, 3);
    assert_string_equal(pairs.items[0].value, "%42=");
    assert_null(pairs.items[1].value);
    assert_string_equal(pairs.items[2].value, "");
    query_pair_decode(pairs.items);
    assert_string_equal(pairs.items[0].name, "a A");
    assert_string_equal(pairs.items[0].value, "B=");
}

TEST(the_type_and_parameters_of_a_field)
{
    assert_true(field_has_type("Application/JSON ; charset=utf-8", "application/json"));
    assert_false(field_has_type("application/jsonl", "application/json"));
    assert_made(field_parameter("t; flag; x=\"; a=no\"; A=yes ; a=late", "a"), "yes");
    assert_null(field_parameter("a=1; aa=2", "a"));
}

TEST(a_response_reads_back_as_it_was_written)
{
    SCOPED(http_free) struct http http = {0};
    AUTO_BUFFER struct buffer out = {0};
    struct span piece;

    http_put_status(&out, 404, NULL);
    http_put_framing(&out, BODY_CHUNKED, 0);
    http_end_head(&out, true);
    http_begin_chunk(&out, 16);
    buffer_add_text(&out, "0123456789abcdef");
    http_end_chunk(&out);
    http_begin_chunk(&out, 0);
    http_end_chunk(&out);

    http_begin(&http, HTTP_RESPONSE);
    assert_int_equal(http_read_head(&http, &out), 1);
    assert_string_equal(http_start(&http), "Not Found");
    assert_true(http_lists(&http, "Connection", "close"));
    assert_int_equal(http_read_body(&http, &out, &piece), 0);
    assert_int_equal(piece.length, 16);
    assert_true(http.complete);
}

TEST(the_handshake_of_rfc_6455)
{
    SCOPED(http_free) struct http http = {0};
    AUTO_BUFFER struct buffer in = {0}, out = {0};

    buffer_add_text(&in, "GET / HTTP/1.1\r\nUpgrade: WebSocket\r\nSec-WebSocket-Version: 13\r\n"
                         "Sec-WebSocket-Key: dGhlIHNhbXBsZSBub25jZQ==\r\n\r\n");
    http_begin(&http, HTTP_REQUEST);
    assert_int_equal(http_read_head(&http, &in), 1);
    assert_true(websocket_is_handshake(&http));
    websocket_accept(&http, &out);
    buffer_add(&out, "", 1);
    assert_non_null(strstr(out.data, "Accept: s3pPLMBiTxaQ9kYGzzhZRbK+xOo=\r\n\r\n"));
}

TEST(a_server_reads_a_clients_text_of_any_length)
{
    static const size_t lengths[] = {0, 125, 126, 65535, 65536};

    for (size_t i = 0; i < COUNT(lengths); i++) {
        AUTO_FREE char *text = xformat("%*s", (int)lengths[i], "");
        AUTO_BUFFER struct buffer in = {0}, out = {0};
        struct websocket_inbox inbox = {0};

        websocket_put_masked_text(&in, (struct span){text, lengths[i]});
        assert_int_equal(websocket_read(&inbox, &in, &out), 1);
        assert_made(xstrndup(buffer_span(&inbox.message).data, buffer_length(&inbox.message)),
                    text);
        buffer_free(&inbox.message);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_form_is_the_same_however_it_is_cut),
        cmocka_unit_test(queries),
        cmocka_unit_test(a_message_is_put_together_however_it_is_cut),
        cmocka_unit_test(a_frame_out_of_turn_ends_the_stream),
        cmocka_unit_test(a_strict_form_is_as_browsers_write_it),
        cmocka_unit_test(pairs_stay_encoded_until_asked),
        cmocka_unit_test(the_type_and_parameters_of_a_field),
        cmocka_unit_test(a_response_reads_back_as_it_was_written),
        cmocka_unit_test(the_handshake_of_rfc_6455),
        cmocka_unit_test(a_server_reads_a_clients_text_of_any_length),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}

#include "lib/base/alloc.h"
#include "lib/http/multipart.h"
#include "lib/http/query.h"
#include "lib/http/websocket.h"
#include "lib/http/writer.h"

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

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_form_is_the_same_however_it_is_cut),
        cmocka_unit_test(queries),
        cmocka_unit_test(a_message_is_put_together_however_it_is_cut),
        cmocka_unit_test(a_frame_out_of_turn_ends_the_stream),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}

#include "helpers/gateway/connections/client_hello.h"
#include "helpers/gateway/connections/dns.h"
#include "helpers/gateway/connections/proxy_request.h"
#include "helpers/gateway/requests/websocket_filter.h"
#include "helpers/gateway/secrets/compressed.h"
#include "lib/base/alloc.h"
#include "lib/http/message.h"
#include "lib/os/filter.h"

#include "lib/http/reader.h"
#include "unit.h"

#include <openssl/ssl.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <zlib.h>

#define SECRET "made-up-4f9c2e7ba1d8"
#define BYTES(literal) ((struct span){(char[]){literal}, sizeof(literal) - 1})

enum { ROUNDS = 20000 };

static size_t roll(size_t below)
{
    static unsigned short seed[3] = {1, 2, 3};

    return (size_t)nrand48(seed) % below;
}

/* A copy with no room to spare, so that the sanitizer sees any read past its end. */
static struct buffer damaged(struct span whole)
{
    size_t length = roll(4) ? whole.length : 1 + roll(whole.length);
    struct buffer copy = {memcpy(xalloc(length), whole.data, length), 0, length};

    for (size_t count = roll(4); count; count--)
        copy.data[roll(length)] = (char)(roll(2) ? roll(256) : (size_t) "\r\n :0\xff"[roll(7)]);
    return copy;
}

static struct buffer real_hello(const char *name)
{
    SSL_CTX *context = SSL_CTX_new(TLS_client_method());
    SSL *client = SSL_new(context);
    struct buffer hello = {0};

    SSL_set_bio(client, BIO_new(BIO_s_mem()), BIO_new(BIO_s_mem()));
    SSL_set_tlsext_host_name(client, name);
    SSL_connect(client);
    hello.end = (size_t)BIO_read(SSL_get_wbio(client), buffer_reserve(&hello, 4096), 4096);
    SSL_free(client);
    SSL_CTX_free(context);
    return hello;
}

TEST(a_hello_is_read_however_it_is_cut)
{
    AUTO_BUFFER struct buffer hello = real_hello("WWW.example.com"), split = {0},
                              nameless = real_hello(NULL);
    struct client_hello found;

    for (size_t at = 5; at < hello.end; at++)
        buffer_add(&split, (char[]){TLS_HANDSHAKE, 3, 1, 0, 1, hello.data[at]}, 6);
    for (size_t length = 0; length < split.end; length++)
        assert_int_equal(client_hello_read((struct span){split.data, length}, &found), 0);
    assert_int_equal(client_hello_read(buffer_span(&split), &found), 1);
    assert_string_equal(found.name.host, "www.example.com");
    assert_int_equal(client_hello_read(buffer_span(&nameless), &found), 1);
    assert_string_equal(found.name.host, "");
    *(char *)memmem(hello.data, hello.end, ".com", 4) = '\0';
    assert_int_equal(client_hello_read(buffer_span(&hello), &found), -1);
}

static int read_hello_into(struct span extensions, struct client_hello *found)
{
    char size = (char)extensions.length;
    AUTO_BUFFER struct buffer hello = {0};

    buffer_add(&hello,
               (char[]){TLS_HANDSHAKE, 3, 1, 0, (char)(size + 44), 1, 0, 0, (char)(size + 40)}, 9);
    buffer_add(&hello, (char[40]){[39] = size}, 40);
    buffer_add(&hello, extensions.data, extensions.length);
    return client_hello_read(buffer_span(&hello), found);
}

static int read_hello_with(struct span extensions)
{
    return read_hello_into(extensions, &(struct client_hello){0});
}

static bool is_from_browser(struct span extensions)
{
    struct client_hello found;

    assert_int_equal(read_hello_into(extensions, &found), 1);
    return found.is_browser;
}

TEST(a_browser_is_known_by_its_extensions)
{
    assert_true(is_from_browser(BYTES("\x3a\x3a\0\0")));
    assert_true(is_from_browser(BYTES("\xfe\x0d\0\0")));
    assert_false(is_from_browser(BYTES("\0\x0a\0\0")));
}

TEST(a_hello_with_two_names_is_refused)
{
    assert_int_equal(read_hello_with(BYTES("\0\0\0\6\0\4\0\0\1a")), 1);
    assert_int_equal(read_hello_with(BYTES("\0\0\0\6\0\4\0\0\1a\0\0\0\6\0\4\0\0\1b")), -1);
    assert_int_equal(read_hello_with(BYTES("\0\0\0\12\0\10\0\0\1a\0\0\1b")), -1);
}

TEST(damaged_hellos_and_queries_give_only_clean_names)
{
    AUTO_BUFFER struct buffer hello = real_hello("www.example.com");
    struct span query = BYTES("id\1\0\0\1\0\0\0\0\0\0\3www\7example\3com\0\0\1\0\1");
    size_t taken = 0;

    for (int round = 0; round < ROUNDS; round++) {
        AUTO_FREE char *one = NULL, *other = NULL;
        struct buffer bad_hello = damaged(buffer_span(&hello)), bad_query = damaged(query);
        struct client_hello found = {0};
        struct dns_question question = {0};

        one = bad_hello.data;
        other = bad_query.data;
        if (client_hello_read((struct span){one, bad_hello.end}, &found) == 1 && *found.name.host)
            assert_int_equal(host_parse(found.name.host, &(struct endpoint){0}), 0);
        if (!dns_read((struct span){other, bad_query.end}, &question))
            continue;
        taken++;
        assert_true(question.end <= bad_query.end);
        assert_false(
            question.name[strspn(question.name, "abcdefghijklmnopqrstuvwxyz0123456789-_.?")]);
    }
    assert_in_range(taken, ROUNDS / 10, ROUNDS - ROUNDS / 10);
}

/* What is written afresh from a head has as many lines as the head has fields. */
TEST(no_field_of_a_damaged_request_can_hold_a_line_break)
{
    struct span request =
        BYTES("POST /a?b HTTP/1.1\r\nHost: a\r\nEmpty:\r\nBlank: \r\nTransfer-Encoding: "
              "chunked\r\n\r\n2;x=y\r\nab\r\n1\r\nc\r\n0\r\nLate: 1\r\n\r\n");
    size_t whole = 0;

    for (int round = 0; round < 5 * ROUNDS; round++) {
        SCOPED(http_free) struct http http = {0};
        struct buffer in = damaged(request);
        AUTO_FREE char *bytes = in.data;
        struct span piece;

        http_begin(&http, HTTP_REQUEST);
        if (http_read_head(&http, &in) != 1)
            continue;
        assert_null(strpbrk(http_start(&http), " \t\r\n"));
        FIELDS_FOREACH (field, &http)
            assert_true(*field->name && !strpbrk(field->name, ": \t\r\n") &&
                        !strpbrk(field->value, "\r\n"));
        if (http_read_body(&http, &in, &piece) == 0 && http.complete && piece.length) {
            assert_true(piece.data > bytes && piece.data + piece.length < bytes + in.end);
            whole++;
        }
    }
    assert_true(whole > ROUNDS / 2);
}

TEST(scrubbing_holds_under_any_split)
{
    static const char *const parts[] = {SECRET, "made-up-4f9c", "mad",          "m",
                                        " ",    "\n",           "filler-filler"};

    for (int round = 0; round < ROUNDS; round++) {
        AUTO_BUFFER struct buffer text = {0}, expected = {0}, got = {0};
        struct scrubber stream = {0};

        for (size_t count = 1 + roll(12); count; count--) {
            size_t part = roll(COUNT(parts));

            buffer_add_text(&text, parts[part]);
            buffer_add_text(&expected, part ? parts[part] : "********************");
        }
        while (buffer_length(&text)) {
            struct span piece = buffer_take(&text, roll(roll(2) ? 4 : 60));

            piece = scrub_stream(&stream, piece, !buffer_length(&text));
            buffer_add(&got, piece.data, piece.length);
        }
        assert_int_equal(got.end, expected.end);
        assert_memory_equal(got.data, expected.data, got.end);
        buffer_free(&stream.held);
    }
}

TEST(a_secret_is_covered_with_any_mix_of_escapes)
{
    static const char secret[] = "/a b&\"cdef%=";
    static const char *const spellings[] = {"%2Fa+b%26%22cdef%25%3d", "\\/a b\\u0026\\\"cdef%\\x3D",
                                            "&#x2F;a b&amp;&#034;cdef%&equals;",
                                            "/a%2520b&\"cdef%="};

    scrub_add_secret(secret);
    for (size_t i = 0; i < COUNT(spellings); i++) {
        AUTO_FREE char *text = xformat("<cdef %s>", spellings[i]);
        size_t length = strlen(spellings[i]);

        assert_false(scrub((struct span){text, strlen(text) - 2}));
        assert_true(scrub((struct span){text, strlen(text)}));
        assert_int_equal(strspn(text + strlen("<cdef "), "*"), length);
    }
    scrub_clear();
    scrub_add_secret(SECRET);
}

static size_t held_of(const char *guess)
{
    AUTO_FREE char *text = xformat("a line\n%s", guess);
    struct scrubber stream = {0};
    size_t passed = scrub_stream(&stream, (struct span){text, strlen(text)}, false).length;

    buffer_free(&stream.held);
    return strlen(text) - passed;
}

TEST(what_is_held_back_tells_nothing_of_a_secret)
{
    static const char *const guesses[] = {"m", "x", "made-up-4f", "other guess", (SECRET "longer")};

    for (size_t i = 0; i < COUNT(guesses); i++)
        assert_int_equal(held_of(guesses[i]), strlen(guesses[i]));
    assert_int_equal(held_of("made-up-4f\n"), 0);
    assert_int_equal(held_of("{\"made-up-4f\": 1}"), 0);
}

/* In blocks that end on any bit, and in one member or several. */
static void pack(struct span plain, bool is_gzip, struct buffer *out)
{
    static const int flushes[] = {Z_NO_FLUSH, Z_BLOCK, Z_BLOCK, Z_SYNC_FLUSH, Z_FINISH};
    z_stream stream = {0};

    deflateInit2(&stream, (int)roll(10), Z_DEFLATED, MAX_WBITS + 16 * is_gzip, 8,
                 Z_DEFAULT_STRATEGY);
    do {
        size_t length = 1 + roll(400);
        int flush = length >= plain.length ? Z_FINISH : flushes[roll(COUNT(flushes) - !is_gzip)];

        stream.next_in = (Bytef *)plain.data;
        stream.avail_in = (uInt)(length = length < plain.length ? length : plain.length);
        stream.next_out = (Bytef *)buffer_reserve(out, stream.avail_out = 1 << 16);
        if (deflate(&stream, flush) == Z_STREAM_END)
            deflateReset(&stream);
        out->end += (1 << 16) - stream.avail_out;
        plain = (struct span){plain.data + length, plain.length - length};
    } while (plain.length);
    deflateEnd(&stream);
}

static bool pass_packed(struct span served, struct buffer *got)
{
    struct buffer in = {served.data, 0, served.length};
    struct body_filter *filter = compressed_new(true);
    struct scrubber stream = {0};

    while (buffer_length(&in)) {
        struct span piece = buffer_take(&in, 1 + roll(roll(2) ? 3 : 2000));

        buffer_add(&filter->bytes, piece.data, piece.length);
        for (int moved; (moved = filter->step(filter, &stream, got));)
            assert_int_equal(moved, 1);
    }
    assert_int_equal(filter->finish(filter, &stream, got), 0);
    body_filter_free(filter);
    buffer_free(&stream.held);
    return stream.has_altered;
}

TEST(a_packed_body_is_the_servers_own_or_else_unpacks_to_the_scrubbed_text)
{
    static const char *const parts[] = {"made-up-4f9c", "filler-filler", "x", "\n", "\n"};

    for (int round = 0; round < ROUNDS / 20; round++) {
        AUTO_BUFFER struct buffer text = {0}, served = {0}, got = {0};
        size_t count = 1 + roll(1500), kinds = COUNT(parts) - 2 * roll(2);

        while (count--)
            buffer_add_text(&text, roll(1000) ? parts[roll(kinds)] : SECRET);
        pack(buffer_span(&text), roll(2), &served);

        bool has_secret = scrub(buffer_span(&text));
        assert_int_equal(pass_packed(buffer_span(&served), &got), has_secret);
        if (has_secret)
            assert_int_equal(compressed_decode(&got, SIZE_MAX), 0);
        assert_int_equal(got.end, has_secret ? text.end : served.end);
        assert_memory_equal(got.data, has_secret ? text.data : served.data, got.end);
    }
}

TEST(damaged_frames_never_bring_the_secret_through)
{
    struct span frames =
        BYTES("\x01\x05made-\x89\x01p\x80\x0fup-4f9c2e7ba1d8\x82\x7e\0\x14" SECRET);

    for (int round = 0; round < ROUNDS; round++) {
        AUTO_BUFFER struct buffer out = {0};
        struct buffer in = damaged(frames);
        struct websocket_filter stream = {0};

        websocket_filter_scrub(&stream, &in, &out);
        assert_true(!out.end || !memmem(out.data, out.end, SECRET, strlen(SECRET)));
        buffer_free(&stream.scrubber.held);
        free(in.data);
    }
}

/* A bit for each thing that a process can do. */
static int powers(bool confined)
{
    int status;

    if (fork() == 0) {
        if (confined &&
            (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0 || filter_load(FILTER_GATEWAY) < 0))
            _exit(0);
        syscall(SYS_exit_group, (socket(AF_INET, SOCK_STREAM, 0) >= 0) |
                                    (socket(AF_UNIX, SOCK_STREAM, 0) >= 0) << 1 |
                                    (open("/dev/null", O_WRONLY) >= 0) << 2 |
                                    (kill(getppid(), 0) == 0) << 3 |
                                    (execl("/", "", NULL) < 0 && errno != ENOSYS) << 4);
    }
    wait(&status);
    return WEXITSTATUS(status);
}

TEST(the_gateways_filter_leaves_it_only_the_network)
{
    assert_int_equal(powers(false), 0x1f);
    assert_int_equal(powers(true), 1);
}

static void assert_front(const char *said, enum proxy_request_kind expected, const char *target,
                         const char *left)
{
    AUTO_BUFFER struct buffer in = {0};
    struct endpoint found;

    buffer_add_text(&in, said);
    assert_int_equal(proxy_request_read(&in, &found), expected);
    if (!target)
        return;
    assert_string_equal(endpoint_text(found.host, found.port).text, target);
    assert_made(xstrndup(buffer_span(&in).data, buffer_length(&in)), left);
}

TEST(a_request_to_the_proxy_names_its_target)
{
    assert_front("CONNECT A.example.com:22 HTTP/1.1\r\nHost: x\r\n\r\nSSH", PROXY_REQUEST_CONNECT,
                 "a.example.com:22", "SSH");
    assert_front("GET http://a.example.com/b?c HTTP/1.1\r\n\r\n", PROXY_REQUEST_PLAIN,
                 "a.example.com:80", "GET /b?c HTTP/1.1\r\n\r\n");
    assert_front("GET http://[::2]:81?c HTTP/1.1\r\n\r\n", PROXY_REQUEST_PLAIN, "[::2]:81",
                 "GET /?c HTTP/1.1\r\n\r\n");
    assert_front("CONNECT a.example.com:22 HTTP/1.1\r\n", PROXY_REQUEST_PARTIAL, NULL, NULL);
    for (const char *const *bad =
             (const char *const[]){"CONNECT a.example.com HTTP/1.1", "GET /a HTTP/1.1",
                                   "GET http:// HTTP/1.1", "GET http://a@b.example.com/ HTTP/1.1",
                                   "GET https://a.example.com/ HTTP/1.1", "", NULL};
         *bad; bad++) {
        AUTO_FREE char *head = xformat("%s\r\n\r\n", *bad);

        assert_front(head, PROXY_REQUEST_MALFORMED, NULL, NULL);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_hello_is_read_however_it_is_cut),
        cmocka_unit_test(a_hello_with_two_names_is_refused),
        cmocka_unit_test(a_browser_is_known_by_its_extensions),
        cmocka_unit_test(damaged_hellos_and_queries_give_only_clean_names),
        cmocka_unit_test(no_field_of_a_damaged_request_can_hold_a_line_break),
        cmocka_unit_test(a_request_to_the_proxy_names_its_target),
        cmocka_unit_test(scrubbing_holds_under_any_split),
        cmocka_unit_test(a_secret_is_covered_with_any_mix_of_escapes),
        cmocka_unit_test(what_is_held_back_tells_nothing_of_a_secret),
        cmocka_unit_test(a_packed_body_is_the_servers_own_or_else_unpacks_to_the_scrubbed_text),
        cmocka_unit_test(damaged_frames_never_bring_the_secret_through),
        cmocka_unit_test(the_gateways_filter_leaves_it_only_the_network),
    };

    scrub_add_secret(SECRET);
    return cmocka_run_group_tests(tests, NULL, NULL);
}

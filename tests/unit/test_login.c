#include "helpers/gateway/secrets/cookie_jar.h"
#include "helpers/gateway/secrets/form.h"
#include "unit.h"

#define FORM "application/x-www-form-urlencoded"
#define JSON "application/json"
#define PARTS "multipart/form-data; boundary=b"
#define PART(name, value) \
    "--b\r\nContent-Disposition: form-data; name=\"" name "\"\r\n\r\n" value "\r\n"

TEST(a_value_is_put_only_where_no_reader_could_disagree)
{
    static const struct {
        const char *type, *name, *body, *filled;
    } cases[] = {
        {FORM, "p", "u=me&p=HOLD", "u=me&p=a%22%20b"},
        {FORM "; charset=UTF-8", "u[p]", "u%5Bp%5D=HOLD&x", "u%5Bp%5D=a%22%20b&x"},
        {FORM, "p", "p=HOLD&p=x"},
        {FORM, "p", "p=xHOLD"},
        {FORM, "p", "n=1;p=HOLD"},
        {FORM, "p", "p=%48OLD&n=HOLD"},
        {JSON, "p", "{\"p\":\"HOLD\"}", "{\"p\":\"a\\\" b\"}"},
        {JSON, "u.p", "{\"u\":{\"p\":\"HOLD\"}}", "{\"u\":{\"p\":\"a\\\" b\"}}"},
        {JSON, "p", "{\"p\":\"\\u0048OLD\",\"n\":\"HOLD\"}"},
        {JSON, "p", "{\"p\":\"x\",\"p\":\"HOLD\"}"},
        {JSON, "p", "[\"HOLD\"]"},
        {PARTS, "p", PART("p", "HOLD") "--b--", PART("p", "a\" b") "--b--"},
        {PARTS, "p", PART("p", "HOLD") "--bx\r\n--b--"},
        {PARTS, "p", PART("n", "x" PART("p", "HOLD")) "--b--"},
        {PARTS "; boundary=c", "p", PART("p", "HOLD") "--b--"},
        {"text/plain", "p", "p=HOLD"},
    };

    for (size_t i = 0; i < COUNT(cases); i++) {
        AUTO_BUFFER struct buffer out = {0};
        struct span body = {(char *)cases[i].body, strlen(cases[i].body)};

        if (form_replace(cases[i].type, body, cases[i].name, "HOLD", "a\" b", &out) !=
            !!cases[i].filled)
            fail_msg("%s", cases[i].body);
        buffer_add(&out, "", 1);
        if (cases[i].filled)
            assert_string_equal(buffer_span(&out).data, cases[i].filled);
    }
}

enum { NOW = 1800000000 };

static char *sent_to(const struct cookie_jar *jar, struct cookie_context place)
{
    AUTO_STRV struct strv pairs = {0};

    cookie_jar_list(jar, place, &pairs);
    return strv_join(&pairs, " ");
}

TEST(a_cookie_goes_where_a_browser_would_send_it_and_to_no_other_secrets_host)
{
    static const char *const set[] = {
        "own=1",
        " wide = 2 ; domain=.Example.com; path=/",
        "brief=3; Path=/; Max-Age=60; Expires=Thu, 01 Jan 1970 00:00:00 GMT",
        "gone=4; Path=/; Expires=Thu, 01-Jan-1970 00:00:01 GMT",
        "dated=5; Path=/; Expires=Fri, 01-Jan-2100 00:00:00 GMT",
        "foreign=6; Path=/; Domain=ample.com",
        "nameless",
    };
    SCOPED(cookie_jar_free) struct cookie_jar jar = {0};

    for (size_t i = 0; i < COUNT(set); i++)
        cookie_jar_store(&jar, set[i],
                         (struct cookie_context){"a.example.com", "/in/page", 1, NOW});
    assert_made(sent_to(&jar, (struct cookie_context){"a.example.com", "/in/x", 1, NOW}),
                "own=1 wide=2 brief=3 dated=5");
    assert_made(sent_to(&jar, (struct cookie_context){"a.example.com", "/inner", 1, NOW + 60}),
                "wide=2 dated=5");
    assert_made(sent_to(&jar, (struct cookie_context){"b.example.com", "/in", 3, NOW}), "wide=2");
    assert_made(sent_to(&jar, (struct cookie_context){"b.example.com", "/in", 2, NOW}), "");
}

TEST(a_full_jar_still_renews_what_it_has)
{
    SCOPED(cookie_jar_free) struct cookie_jar jar = {0};
    struct cookie_context place = {"example.com", "/", 1, NOW};
    char header[32];

    for (int i = 0; i <= COOKIES_MAX; i++) {
        snprintf(header, sizeof header, "c%d=old", i);
        assert_int_equal(!!cookie_jar_store(&jar, header, place), i < COOKIES_MAX);
    }
    assert_null(cookie_jar_store(&jar, "c0=old", place));
    assert_string_equal(cookie_jar_store(&jar, "c0=new", place)->value, "new");
}

TEST(another_value_is_found_wherever_a_server_might_find_it)
{
    static const char *const bodies[] = {
        "+" PART("p", "other") "--b--",
        "+preamble\r\n" PART("p", "other") "--b--",
        "+--b\r\nA: 1\r\n" PART("p", "other") "--b--",
        "+" PART("n", "") "--b--\r\n" PART("p", "other") "--b--",
        "-" PART("p", "") PART("n", "other") "--b--",
        "-preamble\r\n" PART("n", "other") "--b--",
    };
    char after_binary[] = PART("file", "\0") PART("p", "other") "--b--";

    for (size_t i = 0; i < COUNT(bodies); i++) {
        struct span body = {(char *)bodies[i] + 1, strlen(bodies[i] + 1)};

        assert_int_equal(form_has_other(PARTS, body, "p", ""), *bodies[i] == '+');
    }
    assert_true(
        form_has_other(PARTS, (struct span){after_binary, sizeof after_binary - 1}, "p", ""));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_value_is_put_only_where_no_reader_could_disagree),
        cmocka_unit_test(a_cookie_goes_where_a_browser_would_send_it_and_to_no_other_secrets_host),
        cmocka_unit_test(a_full_jar_still_renews_what_it_has),
        cmocka_unit_test(another_value_is_found_wherever_a_server_might_find_it),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}

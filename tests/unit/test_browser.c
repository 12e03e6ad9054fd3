#include "frontends/browser/devtools.h"
#include "lib/base/alloc.h"
#include "lib/base/text.h"
#include "unit.h"

static json_t *parse(const char *text)
{
    AUTO_FREE char *copy = xstrdup(text);

    return devtools_parse((struct span){copy, strlen(copy)});
}

TEST(half_a_pair_is_mended_and_nothing_else)
{
    json_auto_t *message = parse("{\"a\":\"\\ud83d\\ude00 \\ude00\\ud83d \\\\ud83d\",\"b\":1e30}");

    assert_string_equal(json_word(message, "a"), "\U0001F600 \uFFFD\uFFFD \\ud83d");
    assert_null(parse("{\"a\":\"\\ud8"));
}

TEST(only_the_outermost_session_counts)
{
    static const char *const cases[][3] = {
        {"{\"id\":1,\"sessionId\":\"AB12\"}", "AB12", "{\"id\":1}"},
        {"{\"id\":1,\"result\":{\"a\":1,\"sessionId\":\"AB12\"}}", ""},
        {"{\"id\":1,\"text\":\",\\\"sessionId\\\":\\\"AB12\"}", ""},
        {",\"sessionId\":\"}", ""},
        {"", ""},
    };

    for (size_t i = 0; i < COUNT(cases); i++) {
        AUTO_FREE char *copy = xstrdup(cases[i][0]);
        struct span text = {copy, strlen(copy)};

        assert_string_equal(devtools_session(text).text, cases[i][1]);
        text = devtools_drop_session(text);
        assert_made(xstrndup(text.data, text.length), cases[i][2] ?: cases[i][0]);
    }
}

TEST(a_url_passes_only_if_it_is_plainly_of_the_web)
{
    static const char *const urls[] = {"+HTTPS://example.com",
                                       "+about:blank#x",
                                       "+data:,x",
                                       "+blob:https://example.com/1",
                                       "-file:///",
                                       "-\tfile:///",
                                       "-/etc/passwd",
                                       "-about:version",
                                       "-about:blank about:srcdoc",
                                       "-chrome://gpu",
                                       "-javascript:1",
                                       "-blob:file:///1",
                                       "-filesystem:file:///"};

    for (size_t i = 0; i < COUNT(urls); i++) {
        json_auto_t *command =
            json_pack("{ss s{ss}}", "method", "Page.navigate", "params", "url", urls[i] + 1);

        assert_int_equal(devtools_check_reach(command), *urls[i] == '+' ? 0 : -1);
    }

    json_auto_t *cut = parse("{\"id\":1,\"method\":\"Page.enable\\u0000x\"}");
    assert_int_equal(devtools_check_form(cut), -1);
}

TEST(input_that_is_not_known_is_still_an_action)
{
    json_auto_t *command = parse("{\"method\":\"Input.newKind\"}");
    json_auto_t *action = devtools_action(command);

    assert_string_equal(json_word(action, "action"), "gesture");
}

TEST(a_download_gets_a_plain_name)
{
    char long_name[1000] = "x";

    assert_made(download_name("Rechnung März.pdf", 0), "Rechnung März.pdf");
    assert_made(download_name("a.pdf", 2), "a (2).pdf");
    assert_made(download_name("../../.bashrc", 0), "_._.._.bashrc");
    assert_made(download_name("..", 0), "_.");
    assert_made(download_name("-rf\n\xff", 0), "_rf__");
    assert_made(download_name("", 1), "download (1)");

    char *end = long_name + 1;
    for (int i = 0; i < 400; i++)
        end = stpcpy(end, "é");
    stpcpy(end, ".pdf");

    AUTO_FREE char *cut = download_name(long_name, 0);
    assert_string_equal(cut + 197, "é.pdf");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(half_a_pair_is_mended_and_nothing_else),
        cmocka_unit_test(only_the_outermost_session_counts),
        cmocka_unit_test(a_url_passes_only_if_it_is_plainly_of_the_web),
        cmocka_unit_test(input_that_is_not_known_is_still_an_action),
        cmocka_unit_test(a_download_gets_a_plain_name),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}

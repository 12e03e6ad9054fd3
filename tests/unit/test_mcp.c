#include "frontends/mcp/setting.h"
#include "lib/base/alloc.h"
#include "lib/base/text.h"
#include "lib/mcp/clip.h"
#include "lib/mcp/message.h"
#include "lib/mcp/tool.h"
#include "unit.h"

/* A byte at a time, as a slow client sends it. */
static int take_line(const char *line, json_t **message)
{
    struct mcp_inbox inbox = {0};

    while (*line)
        line += mcp_inbox_add(&inbox, line, 1);
    assert_false(inbox.is_whole);
    assert_int_equal(mcp_inbox_add(&inbox, "\nnext", 5), 1);
    assert_true(inbox.is_whole);
    return mcp_inbox_take(&inbox, message);
}

TEST(messages_as_they_are_sent)
{
    json_auto_t *marked = NULL, *blank = NULL;

    assert_int_equal(take_line("\xef\xbb\xbf{\"a\": \"b\"}\r", &marked), 0);
    assert_string_equal(json_word(marked, "a"), "b");
    assert_int_equal(take_line(" \r", &blank), 0);
    assert_null(blank);
}

TEST(a_refused_message_keeps_its_own_id)
{
    json_auto_t *outline = NULL;

    assert_int_equal(take_line("{\"p\": {\"id\": \"inner\", \"s\": \"}\\\"]\\\\\", bad}, "
                               "\"id\": \"{mine\"}",
                               &outline),
                     -1);
    assert_string_equal(json_word(outline, "id"), "{mine");
}

TEST(nesting_is_bounded)
{
    for (size_t depth = MCP_DEPTH_MAX; depth <= MCP_DEPTH_MAX + 1; depth++) {
        AUTO_FREE char *line = xalloc(2 * depth + 1);
        json_auto_t *message = NULL;

        memset(line, '[', depth);
        memset(line + depth, ']', depth);
        assert_int_equal(take_line(line, &message), depth > MCP_DEPTH_MAX ? -1 : 0);
    }
}

TEST(a_clip_cuts_between_characters_and_counts_all)
{
    static const char smile[] = "\xf0\x9f\x98\x80";

    for (size_t before = 0; before < 4; before++)
        for (size_t after = 0; after < 4; after++) {
            struct clip clip = {0};
            uint64_t omitted;

            clip_add(&clip, "aaa", before);
            for (size_t i = 0; i < CLIP_HALF; i++)
                clip_add(&clip, smile, 4);
            clip_add(&clip, "zzz", after);

            AUTO_FREE char *text = clip_text(&clip, &omitted);
            size_t head = strcspn(text, "\n"), tail = strlen(strrchr(text, '\n') + 1);
            assert_null(strchr(text, '\\'));
            assert_int_equal(head + omitted + tail, clip.total);
            assert_int_equal(tail % 4, after);
        }
}

TEST(a_clip_keeps_all_that_fits)
{
    AUTO_FREE char *whole = xalloc(2 * (size_t)CLIP_HALF + 1);
    struct clip clip = {0};
    uint64_t omitted;

    for (size_t i = 0; i < 2 * (size_t)CLIP_HALF; i++)
        whole[i] = (char)('a' + i % 23);
    clip_add(&clip, whole, strlen(whole));
    assert_made(clip_text(&clip, &omitted), whole);
    assert_int_equal(omitted, 0);
    clip_add(&clip, "!", 1);
    free(clip_text(&clip, &omitted));
    assert_int_equal(omitted, 1);
}

TEST(arguments_are_checked)
{
    const struct mcp_tool tool = {
        "t", .parameters = (const struct tool_field[]){
                 {"text", "", FIELD_TEXT, true},
                 {"count", "", FIELD_INTEGER, .least = 1, .most = 9, .default_value = 3},
                 {"flag", "", FIELD_BOOLEAN},
                 {0}}};
    static const char *const cases[][2] = {
        {"{\"text\": \"\", \"count\": null}", NULL},
        {"{\"text\": null}", "needs the argument `text`"},
        {"{\"text\": 1}", "must be a string"},
        {"{\"text\": \"\", \"count\": 1.5}", "whole number from 1 to 9"},
        {"{\"text\": \"\", \"count\": 1e300}", "from 1 to 9"},
        {"{\"text\": \"\", \"flag\": 1}", "true or false"},
        {"{\"txet\": \"\"}", "it takes: text, count, flag"},
        {"[]", "must be an object"},
    };

    for (size_t i = 0; i < COUNT(cases); i++) {
        json_auto_t *given = json_loads(cases[i][0], 0, NULL), *checked = NULL;

        assert_int_equal(tool_check(&tool, given, &checked), cases[i][1] ? -1 : 0);
        if (cases[i][1])
            assert_error_has(cases[i][1]);
        else
            assert_int_equal(json_integer_value(json_object_get(checked, "count")), 3);
    }
}

TEST(the_setting_tells_the_policy)
{
    json_auto_t *start =
        json_pack("{ss s{s{s{ss s[s]} s{ss s[{ss si s[s]}]} s{s{s{ss}} s{s{}}}}}}", "workspace",
                  "/w\n", "policy", "sandbox", "filesystem", "inputs", "direct", "write", "/out",
                  "network", "egress", "ask", "allow", "host", "a.example", "port", 8080, "methods",
                  "GET", "credentials", "secrets", "k", "env", "TOKEN", "logins", "portal");
    AUTO_FREE char *text = setting_describe(start);
    static const char *const parts[] = {
        "/w\\n", "take effect at once", "/out", "a.example:8080 (some", "waits for the user",
        "TOKEN", "real ones: portal"};

    for (size_t i = 0; i < COUNT(parts); i++)
        assert_non_null(strstr(text, parts[i]));
    assert_null(strstr(text, "motte apply"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(messages_as_they_are_sent),
        cmocka_unit_test(a_refused_message_keeps_its_own_id),
        cmocka_unit_test(nesting_is_bounded),
        cmocka_unit_test(a_clip_cuts_between_characters_and_counts_all),
        cmocka_unit_test(a_clip_keeps_all_that_fits),
        cmocka_unit_test(arguments_are_checked),
        cmocka_unit_test(the_setting_tells_the_policy),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}

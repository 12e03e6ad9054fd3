#include "builder/dockerfile/words.h"
#include "image/sources.h"
#include "lib/base/mode.h"
#include "unit.h"

TEST(words_are_expanded_as_docker_does)
{
    static const char *const cases[][2] = {
        {"$A/${A}x$NONE.", "a.b.c/a.b.cx."},
        {"'$A' \"$A\" \\$A \"\\$A\\n\" $", "$A a.b.c $A $A\\n $"},
        {"${NONE-1}${EMPTY-2}${EMPTY:-3}${A:-4}", "13a.b.c"},
        {"${NONE+1}${EMPTY+2}${EMPTY:+3}${A:+4}", "24"},
        {"${NONE:-${EMPTY:-\"}\"}}${EMPTY?}", "}"},
        {"${A#*.} ${A##*.} ${A%.*} ${A%%.*} ${A#x}", "b.c c a.b a a.b.c"},
        {"${A/./-} ${A//./-} ${A//[ab]} ${A/b*/$A}", "a-b.c a-b-c ..c a.a.b.c"},
    };
    static const char *const wrong[] = {"${A", "${}", "${A:x}", "'a", "${EMPTY:?}", "${A:-${A}"};
    AUTO_STRV struct strv variables = {0};
    const struct scope scope = {&variables, '\\'};

    strv_split(&variables, "A=first A=a.b.c EMPTY=", " ");
    for (size_t i = 0; i < COUNT(cases); i++)
        assert_made(word_expand(&scope, cases[i][0]), cases[i][1]);
    for (size_t i = 0; i < COUNT(wrong); i++)
        assert_null(word_expand(&scope, wrong[i]));
    assert_made(document_expand(&scope, "'$A' \\\" \\$A"), "'a.b.c' \\\" $A");
}

TEST(a_word_cannot_grow_without_end)
{
    AUTO_STRV struct strv variables = {0};
    char *word;

    strv_set(&variables, "A", "a");
    while ((word = word_expand(&(struct scope){&variables, '\\'}, "$A$A$A"))) {
        strv_set(&variables, "A", word);
        free(word);
    }
    assert_error_has("longer than 1.0 MiB");
}

TEST(the_last_pattern_that_matches_decides)
{
    static const char *const ignored[] = {"top.md", "build/a/b", "x/y/z.log", "a.tmp", "p/q/b.tmp"};
    static const char *const kept[] = {"docs/a.md", "README.md", "build/keep/a", "x/build", ""};
    AUTO_STRV struct strv patterns = {0};

    assert_int_equal(
        ignore_parse("# a\n*.md\n ! README* \n./build/\n!build/keep\nx/**/*.log\n**.tmp\n/\n",
                     &patterns),
        0);
    for (size_t i = 0; i < COUNT(ignored); i++)
        assert_true(ignore_matches(&patterns, ignored[i]));
    for (size_t i = 0; i < COUNT(kept); i++)
        assert_false(ignore_matches(&patterns, kept[i]));
}

TEST(modes_change_as_chmod_does)
{
    static const struct {
        const char *text;
        mode_t before, after;
    } cases[] = {
        {"0755", S_IFREG | 0600, S_IFREG | 0755},      {"+x", S_IFREG | 0640, S_IFREG | 0751},
        {"a=rX", S_IFREG | 0600, S_IFREG | 0444},      {"a=rX", S_IFDIR | 0600, S_IFDIR | 0555},
        {"u+x-w,go=", S_IFREG | 0666, S_IFREG | 0500},
    };
    static const char *const wrong[] = {"", "u", "789", "+x,", "+y", "0000000"};

    for (size_t i = 0; i < COUNT(cases); i++) {
        mode_t mode = cases[i].before;

        assert_true(mode_change(cases[i].text, &mode));
        assert_int_equal(mode, cases[i].after);
    }
    for (size_t i = 0; i < COUNT(wrong); i++)
        assert_false(mode_change(wrong[i], &(mode_t){0}));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(words_are_expanded_as_docker_does),
        cmocka_unit_test(a_word_cannot_grow_without_end),
        cmocka_unit_test(the_last_pattern_that_matches_decides),
        cmocka_unit_test(modes_change_as_chmod_does),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}

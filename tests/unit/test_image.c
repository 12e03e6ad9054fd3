#include "builder/pull_login.h"
#include "lib/base/alloc.h"
#include "lib/net/rules.h"
#include "lib/proto/image_name.h"

#include "unit.h"

#define DIGEST "sha256:0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"

TEST(a_name_has_one_spelling)
{
    static const struct {
        const char *text, *whole, *registry;
    } cases[] = {
        {"python", "python:latest", ""},
        {"a.b", "a.b:latest", ""},
        {"localhost:5000", "localhost:5000", ""},
        {"team/a__b--c.d:V1_x", "team/a__b--c.d:V1_x", ""},
        {"localhost/app", "localhost/app:latest", "localhost"},
        {"example.com:5000/a/b", "example.com:5000/a/b:latest", "example.com:5000"},
        {"example.com/app:v1@" DIGEST, "example.com/app@" DIGEST, "example.com"},
    };

    for (size_t i = 0; i < COUNT(cases); i++) {
        AUTO_IMAGE_NAME struct image_name name = {0};

        assert_int_equal(image_name_parse(cases[i].text, &name), 0);
        assert_string_equal(name.whole, cases[i].whole);
        assert_string_equal(name.registry ?: "", cases[i].registry);
    }
}

TEST(what_is_no_name_is_refused)
{
    static const char *const texts[] = {"",           "-v",        "App",   "a b",       "a:",
                                        "a:-x",       "a//b",      "a/",    "/a",        "../a",
                                        "a/../b",     "a.com:x/b", "a___b", "a@sha256:", DIGEST,
                                        "docker://a", "a:b:c",     "a\n",   "u@a.com/b"};

    for (size_t i = 0; i < COUNT(texts); i++)
        if (image_name_parse(texts[i], &(struct image_name){0}) == 0)
            fail_msg("%s is taken for a name", texts[i]);
}

TEST(a_login_fits_only_its_registry)
{
    json_auto_t *logins =
        json_pack("{sn sn sn sn sn sn}", "", "https://", "a.example.com", "a.example.com/team",
                  "https://b.example.com:5000/v2/", "https://index.example.net/v1/");
    static const char *const cases[][2] = {
        {"a.example.com/team/app", "a.example.com/team"},
        {"a.example.com/teams/app", "a.example.com"},
        {"b.example.com:5000/app", "https://b.example.com:5000/v2/"},
        {"example.net/app", "https://index.example.net/v1/"},
        {"b.example.com/app", "none"},
        {"a.example.com:5000/app", "none"},
        {"a.example.com.example.org/app", "none"},
        {"example.org/a.example.com", "none"},
    };

    for (size_t i = 0; i < COUNT(cases); i++)
        assert_string_equal(registry_login_key(logins, cases[i][0]) ?: "none", cases[i][1]);
}

TEST(the_rule_of_a_pull_covers_only_names_with_public_addresses)
{
    SCOPED(rules_free) struct rules allow = {0};
    json_auto_t *list = json_pack("[s]", ANY_NAME);

    assert_int_equal(rules_read(list, &allow), 0);
    assert_non_null(rules_find(&allow, "files.example.net", PORT_HTTPS));
    assert_false(rules_route(&(struct rule_set){allow}, "example.net", PORT_HTTPS, 0).private);
    assert_null(rules_find(&allow, "files.example.net", 22));
    assert_null(rules_find(&allow, LOCALHOST, PORT_HTTPS));
    assert_null(rules_find(&allow, "192.0.2.1", PORT_HTTP));
    assert_null(rules_find(&allow, "2001:db8::1", PORT_HTTP));
    assert_int_equal(endpoint_parse_pattern(ANY_NAME, &(struct endpoint){0}), -1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_name_has_one_spelling),
        cmocka_unit_test(what_is_no_name_is_refused),
        cmocka_unit_test(a_login_fits_only_its_registry),
        cmocka_unit_test(the_rule_of_a_pull_covers_only_names_with_public_addresses),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}

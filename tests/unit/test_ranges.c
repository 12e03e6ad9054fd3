/* Address ranges and `egress: public`, and the selection of a host's rules. Nothing is dialled. */
#include "helpers/gateway/config.h"
#include "helpers/gateway/host_rules.h"
#include "lib/base/alloc.h"
#include "lib/net/decision.h"
#include "unit.h"

#define SPECIAL                                                                              \
    "169.254.169.254 169.254.1.1 100.100.100.200 168.63.129.16 fd00:ec2::254 fd20:ce::254 "  \
    "fe80::1 localhost 127.0.0.2 ::ffff:169.254.169.254 64:ff9b::a9fe:a9fe 64:ff9b::7f00:1 " \
    "2002:a9fe:a9fe::1 ::a9fe:a9fe 0.0.0.0 :: 224.0.0.1 240.0.0.1 192.0.0.192 29.172.0.9 "
#define PRIVATE \
    "10.1.2.3 172.16.0.1 192.168.1.1 100.64.0.1 fd12::1 ::ffff:10.1.2.3 64:ff9b::a01:203 "
#define PUBLIC "11.22.33.1 ::ffff:11.22.33.1 2a0f::1 64:ff9b::b16:2101 "

#define AUTO_SET SCOPED(rule_set_free)

/* `network` is JSON with ' for ". */
static struct rule_set set_of(const char *network)
{
    AUTO_FREE char *text = xstrdup(network);
    struct rule_set set = {0};

    for (char *quote = text; (quote = strchr(quote, '\''));)
        *quote = '"';

    json_auto_t *parsed = json_loads(text, 0, NULL);
    assert_non_null(parsed);
    assert_int_equal(rule_set_read(parsed, &set), 0);
    return set;
}

static void check(const char *network, const char *hosts, bool are_allowed)
{
    AUTO_SET struct rule_set set = set_of(network);
    AUTO_STRV struct strv list = {0};
    struct endpoint target;

    strv_split(&list, hosts, " ");
    STRV_FOREACH (host, &list) {
        assert_int_equal(host_parse(host, &target), 0);
        if (!rules_decide(&set, (struct attempt){target.host, PORT_HTTPS}, 0).reason != are_allowed)
            fail_msg("%s is %s under %s", host, are_allowed ? "denied" : "allowed", network);
    }
}

TEST(public_covers_only_what_is_public)
{
    check("{'egress': 'public'}", PUBLIC "example.com", true);
    check("{'egress': 'public'}",
          SPECIAL PRIVATE "intranet a.localhost printer.local metadata.google.internal", false);
    check("{'egress': 'public', 'allow': ['169.254.169.254', '10.1.2.3']}",
          "169.254.169.254 10.1.2.3", true);
    check("{'egress': 'ask'}", PUBLIC "example.com", false);
}

TEST(a_wide_range_opens_private_addresses_only_on_request_and_special_ones_never)
{
    static const char wide[] = "{'allow': ['0.0.0.0/0', '::/0', '10.0.0.0/7', '8000::/1']}";
    static const char asked[] = "{'allow': [{'host': '0.0.0.0/0', 'private': true}, "
                                "{'host': '::/0', 'private': true}]}";
    static const char blocks[] = "{'allow': ['10.1.0.0/16', '100.64.0.0/10', 'fc00::/7']}";

    check(wide, PUBLIC, true);
    check(wide, SPECIAL PRIVATE "example.com", false);
    check(asked, PUBLIC PRIVATE, true);
    check(asked, SPECIAL, false);
    check(blocks, "10.1.0.0 10.1.255.255 100.64.0.1 fd12::1", true);
    check(blocks, SPECIAL PUBLIC "10.0.255.255 10.2.0.0", false);
    check("{'allow': ['::/0']}", "11.22.33.1 ::ffff:11.22.33.1", false);
    check("{'allow': ['0.0.0.0/0']}", "2a0f::1", false);
}

static bool is_denied(const struct rule_set *set, const char *text, unsigned port)
{
    struct in6_addr address;

    assert_true(address_parse(text, &address));
    return rules_deny_address(&set->deny, address, port);
}

TEST(a_denied_address_is_denied_in_every_form)
{
    AUTO_SET struct rule_set set =
        set_of("{'deny': ['11.22.33.0/25', '[2a0f::/16]:22', '127.0.0.1', "
               "{'host': '12.0.0.0/8', 'methods': ['POST']}]}");

    assert_true(is_denied(&set, "11.22.33.127", 1) && is_denied(&set, "::ffff:11.22.33.1", 1));
    assert_true(is_denied(&set, "64:ff9b::b16:2101", 1) && is_denied(&set, "2a0f::1", 22));
    assert_true(is_denied(&set, "127.0.0.1", 1) && is_denied(&set, "::1", 1));
    assert_false(is_denied(&set, "11.22.33.128", 1) || is_denied(&set, "2a0f::1", 23));
    assert_false(is_denied(&set, "12.0.0.1", PORT_HTTPS));
}

TEST(a_range_has_one_spelling)
{
    static const char *const same[][2] = {
        {"10.0.0.0/8", "10.0.0.0/8"},          {"10.0.0.0/08:22", "10.0.0.0/8:22"},
        {"FD12:0::/32", "[fd12::/32]"},        {"[fd12::/32]:22", "[fd12::/32]:22"},
        {"::ffff:10.0.0.0/104", "10.0.0.0/8"}, {"11.22.33.1/32", "11.22.33.1/32"},
    };
    static const char *const refused[] = {
        "10.0.0.0/",
        "10.0.0.0/33",
        "10.0.0.1/8",
        "10/8",
        "10.0.0.0/-1",
        "10.0.0.0/8/8",
        "::/129",
        "[::/0",
        "[::]/0",
        "10.0.0.0/8:0",
        "/8",
        "*.10.0.0.0/8",
        "[/",
        "a.test/8",
        "10.0.0.0/8,",
        "::ffff:0:0/95",
        "10.0.0.0/4294967304",
    };
    struct endpoint endpoint;

    for (size_t i = 0; i < COUNT(same); i++) {
        assert_int_equal(endpoint_parse_pattern(same[i][0], &endpoint), 0);
        assert_string_equal(endpoint_text(endpoint.host, endpoint.port).text, same[i][1]);
    }
    for (size_t i = 0; i < COUNT(refused); i++)
        if (endpoint_parse_pattern(refused[i], &endpoint) == 0)
            fail_msg("%s is taken", refused[i]);
}

TEST(the_rules_of_a_host_decide_as_all_rules_do)
{
    static const char *const hosts[] = {"a.test", "b.a.test", "c.a.test", "10.1.2.3", "11.22.33.1"};

    config.rules = set_of(
        "{'egress': 'public', 'deny': ['c.a.test:22', {'host': '*.test', 'paths': ['/no']}], "
        "'allow': [{'host': '*.a.test', 'methods': ['GET']}, 'b.a.test:443', '10.0.0.0/8', "
        "{'host': 'a.test', 'expires': '2001-01-01'}, {'host': '0.0.0.0/0', 'paths': ['/x']}]}");
    for (size_t i = 0; i < 5000; i++) {
        AUTO_FREE char *other = xformat("h%zu.%s", below(1000), below(2) ? "a.test" : "example");
        struct attempt attempt = {below(2) ? other : ONE_OF(hosts),
                                  ONE_OF(((unsigned[]){22, 80, 443})), below(2) ? "GET" : "POST",
                                  below(2) ? "/x" : "/no"};
        struct rule_decision all = rules_decide(&config.rules, attempt, time(NULL));
        struct rule_decision few = rules_decide(host_rules(attempt.host), attempt, time(NULL));

        assert_int_equal(few.reason, all.reason);
        assert_ptr_equal(few.rule ? few.rule->host : NULL, all.rule ? all.rule->host : NULL);
    }
    assert_int_equal(host_rules("b.a.test")->allow.count, 2);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(public_covers_only_what_is_public),
        cmocka_unit_test(
            a_wide_range_opens_private_addresses_only_on_request_and_special_ones_never),
        cmocka_unit_test(a_denied_address_is_denied_in_every_form),
        cmocka_unit_test(a_range_has_one_spelling),
        cmocka_unit_test(the_rules_of_a_host_decide_as_all_rules_do),
    };

    seed_randomness();
    return cmocka_run_group_tests(tests, NULL, NULL);
}

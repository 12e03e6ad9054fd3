#include "lib/base/alloc.h"
#include "lib/net/address.h"
#include "lib/net/certificate.h"
#include "lib/net/decision.h"
#include "lib/net/proxy.h"
#include "lib/net/url_path.h"

#include "unit.h"

#include <openssl/x509v3.h>

static struct in6_addr parsed(const char *text)
{
    struct in6_addr address;

    assert_true(address_parse(text, &address));
    return address;
}

static void assert_reach(const char *addresses, enum reach reach)
{
    AUTO_STRV struct strv list = {0};

    strv_split(&list, addresses, " ");
    STRV_FOREACH (text, &list) {
        AUTO_FREE char *mapped = xformat("::ffff:%s", text), *nat64 = xformat("64:ff9b::%s", text);

        if (address_classify(parsed(text)).reach != reach)
            fail_msg("%s is %s", text, address_classify(parsed(text)).name);
        if (strchr(text, ':'))
            continue;
        assert_int_equal(address_classify(parsed(mapped)).reach, reach);
        assert_int_equal(address_classify(parsed(nat64)).reach, reach);
    }
}

TEST(inside_addresses_are_known_in_every_form)
{
    assert_reach("1.0.0.0 9.255.255.255 11.0.0.0 100.63.255.255 100.128.0.0 126.255.255.255 "
                 "128.0.0.0 169.253.255.255 169.255.0.0 172.15.255.255 172.32.0.0 192.0.1.0 "
                 "192.169.0.0 198.17.255.255 198.20.0.0 223.255.255.255 2001:200::1 2a00::1",
                 REACH_PUBLIC);
    assert_reach("10.0.0.0 10.255.255.255 100.64.0.0 100.127.255.255 127.0.0.1 127.255.255.255 "
                 "172.16.0.0 172.31.255.255 192.168.0.1 198.18.0.1 203.0.113.9 ::1 fc00::1 fdff::1 "
                 "::ffff:7f00:1 2001:db8::1",
                 REACH_PRIVATE);
    assert_reach("169.254.169.254 169.254.0.0 100.100.100.200 168.63.129.16 192.0.0.192 240.0.0.1 "
                 "fd00:ec2::254 ::ffff:a9fe:a9fe ::127.0.0.1 ::ffff:0:10.0.0.1 2002:7f00:1:: "
                 "2001::1 64:ff9b:1::1 100::1 fec0::1",
                 REACH_SPECIAL);
    assert_reach("0.0.0.0 0.1.2.3 224.0.0.1 239.255.255.255 255.255.255.255 :: fe80::1 ff02::1",
                 REACH_NONE);
}

TEST(made_up_addresses_stay_in_their_range)
{
    assert_int_equal(synthetic_number(synthetic_address(SYNTHETIC_MAX - 1)), SYNTHETIC_MAX - 1);
    assert_true(address_within(synthetic_address(SYNTHETIC_MAX - 1), SYNTHETIC_RANGE));
    assert_true(synthetic_number(parsed(BOX_ADDRESS)) >= SYNTHETIC_MAX);
    assert_true(synthetic_number(parsed("::29.172.0.2")) >= SYNTHETIC_MAX);
}

TEST(a_host_has_one_spelling)
{
    static const char *const same[][2] = {
        {"Example.COM.", "example.com"},        {"a_b.example:08443", "a_b.example:8443"},
        {"*.Example.com:1", "*.example.com:1"}, {"127.0.0.1:80", "localhost:80"},
        {"[::1]:80", "localhost:80"},           {"::ffff:127.0.0.1", "localhost"},
        {"[::FFFF:c000:0201]", "192.0.2.1"},    {"2001:DB8:0::1", "[2001:db8::1]"},
    };
    static const char *const refused[] = {
        "",          ".",        "a..b",       "a.b..", "127.1",   "2130706433",  "0x7f.0x1",
        "010.0.0.1", "1.2.3.4.", "a:0",        "a:",    "a:65536", "a:+1",        "a:1:2",
        "[a]:1",     "[::1]x",   "fe80::1%lo", "a b",   "a\n",     "b\xc3\xbc",   "u@a",
        "a/b",       "*",        "*.",         "a.*.b", "*a.b",    "*.192.0.2.1",
    };
    struct endpoint endpoint;
    char longest[HOST_MAX + 2] = "";

    for (size_t i = 0; i < COUNT(same); i++) {
        assert_int_equal(endpoint_parse_pattern(same[i][0], &endpoint), 0);
        assert_string_equal(endpoint_text(endpoint.host, endpoint.port).text, same[i][1]);
    }
    for (size_t i = 0; i < COUNT(refused); i++)
        if (endpoint_parse_pattern(refused[i], &endpoint) == 0)
            fail_msg("'%s' was taken", refused[i]);
    for (size_t i = 0; i < HOST_MAX; i++)
        longest[i] = i % 2 ? '.' : 'a';
    assert_int_equal(host_parse(longest, &endpoint), 0);
    longest[HOST_MAX] = 'a';
    assert_int_equal(host_parse(longest, &endpoint), -1);
}

TEST(paths_match_in_both_readings_or_in_either)
{
    enum { NEVER, MAYBE, SURELY };
    static const struct {
        const char *pattern, *path;
        int how;
    } cases[] = {
        {"/", "/", SURELY},
        {"/**", "/", SURELY},
        {"/", "/a", NEVER},
        {"/a/**", "/a", SURELY},
        {"/a/**", "/a/b/", SURELY},
        {"/a/**", "/ab", NEVER},
        {"/**/z", "/a/z/b/z", SURELY},
        {"/**/z", "/a/z/b", NEVER},
        {"/a/*.txt", "/a/b.txt", SURELY},
        {"/a/*", "/a/b/c", NEVER},
        {"/a b", "/a%20b", SURELY},
        {"/%2A", "/*", SURELY},
        {"/%2A", "/a", NEVER},
        {"/[a]", "/a", NEVER},
        {"/[a]", "/%5Ba%5d", SURELY},
        {"/@s%2f*", "/@s%2Fname", SURELY},
        {"/a/b", "/a%2Fb", MAYBE},
        {"/a/b", "/a\\b", MAYBE},
        {"/a/b", "//a/b/", MAYBE},
        {"/a/b", "/a;x/b;y", MAYBE},
        {"/a/b", "/A/B", MAYBE},
        {"/*.txt", "/key.pem;.txt", MAYBE},
        {"/*/b", "/a%2Fc/b", MAYBE},
    };
    AUTO_FREE char *deep = xalloc(60001);

    for (size_t i = 0; i < COUNT(cases); i++)
        if (url_path_surely_matches(cases[i].pattern, cases[i].path) +
                url_path_may_match(cases[i].pattern, cases[i].path) !=
            cases[i].how)
            fail_msg("%s against %s", cases[i].path, cases[i].pattern);
    for (size_t i = 0; i < 60000; i++)
        deep[i] = i % 2 ? 'a' : '/';
    assert_false(url_path_may_match("/**/a/**/a/**/a/**/a/**/b", deep));
    assert_true(url_path_is_plain("/a.b/.well-known/x...y/100%25/caf%C3%A9"));
    assert_false(url_path_is_plain("/a/..%20/b"));
}

TEST(a_rule_expires_at_the_end_of_its_day)
{
    SCOPED(rules_free) struct rules allow = {0};
    const time_t midnight = 1814400000; /* the start of 2027-07-01 */

    *rules_add(&allow) =
        (struct rule){xstrdup("a.example"), .private = true, .expires = xstrdup("2027-06-30")};

    struct rule_set book = {allow};
    struct attempt attempt = {"a.example", PORT_HTTPS};
    assert_int_equal(rules_decide(&book, attempt, midnight - 1).reason, REASON_NONE);
    assert_int_equal(rules_decide(&book, attempt, midnight).reason, REASON_EXPIRED);

    *rules_add(&allow) = (struct rule){xstrdup("*.example")};
    book.allow = allow;
    assert_int_equal(rules_decide(&book, attempt, midnight).reason, REASON_NONE);
    assert_true(rules_route(&book, "a.example", PORT_HTTPS, midnight - 1).private);
    assert_false(rules_route(&book, "a.example", PORT_HTTPS, midnight).private);
    assert_int_equal(rules_decide(&(struct rule_set){0}, attempt, 0).reason, REASON_UNLISTED);
}

TEST(proxies_and_their_exceptions)
{
    const char *exceptions =
        "a.example, .b.example,*.c.example:8443,10.0.0.0/8,2001:db8::/32,<local>";
    struct proxy proxy;

    assert_int_equal(proxy_parse("HTTP://me:p%40ss@word@Proxy.example:3128/", &proxy), 0);
    assert_made(proxy.login, "me:p@ss@word");
    assert_string_equal(endpoint_text(proxy.endpoint.host, proxy.endpoint.port).text,
                        "proxy.example:3128");
    assert_int_equal(proxy_parse("https://proxy.example", &proxy), -1);
    assert_true(proxy_is_bypassed(exceptions, "x.a.example", 1) &&
                proxy_is_bypassed(exceptions, "b.example", 1));
    assert_true(proxy_is_bypassed(exceptions, "x.c.example", 8443) &&
                proxy_is_bypassed("*", "x", 1));
    assert_true(proxy_is_bypassed(exceptions, "10.9.9.9", 1) &&
                proxy_is_bypassed(exceptions, "2001:db8::1", 1));
    assert_false(proxy_is_bypassed(exceptions, "xa.example", 1) ||
                 proxy_is_bypassed(exceptions, "x.c.example", 1));
    assert_false(proxy_is_bypassed(exceptions, "11.0.0.0", 1) || proxy_is_bypassed("", "x", 1));
}

static X509 *decoded(struct certificate certificate)
{
    return d2i_X509(NULL, &(const unsigned char *){certificate.der}, (long)certificate.length);
}

static bool verifies(const struct authority *trusted, struct certificate certificate,
                     const char *host)
{
    X509 *root = decoded(certificate_of_authority(trusted)), *leaf = decoded(certificate);
    X509_STORE *store = X509_STORE_new();
    X509_STORE_CTX *check = X509_STORE_CTX_new();

    X509_STORE_add_cert(store, root);
    X509_STORE_set_flags(store, X509_V_FLAG_X509_STRICT | X509_V_FLAG_CHECK_SS_SIGNATURE);
    X509_STORE_set_purpose(store, X509_PURPOSE_SSL_SERVER);
    X509_STORE_CTX_init(check, store, leaf, NULL);

    bool good = X509_verify_cert(check) == 1 &&
                (host_is_address(host) ? X509_check_ip_asc(leaf, host, 0)
                                       : X509_check_host(leaf, host, 0, 0, NULL)) == 1;
    X509_STORE_CTX_free(check);
    X509_STORE_free(store);
    X509_free(root);
    X509_free(leaf);
    return good;
}

/* Names of every length, and so enough keys and signatures for some to start with a zero. */
TEST(certificates_pass_a_strict_verifier)
{
    struct authority authority, another;
    struct key_pair key;
    char host[HOST_MAX + 1] = "";

    for (size_t length = 0; length < HOST_MAX; length++) {
        host[length] = length % 50 == 49 ? '.' : 'a';
        authority_make(&authority, "0123456789ab");
        key_pair_make(&key);
        assert_true(verifies(&authority, certificate_of_host(&authority, host, &key), host));
    }
    assert_true(
        verifies(&authority, certificate_of_host(&authority, "2001:db8::1", &key), "2001:db8::1"));
    assert_true(
        verifies(&authority, certificate_of_host(&authority, LOCALHOST, &key), "127.0.0.1"));
    assert_false(
        verifies(&authority, certificate_of_host(&authority, "a.example", &key), "b.example"));
    authority_make(&another, "0123456789ab");
    assert_false(verifies(&another, certificate_of_host(&authority, host, &key), host));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(inside_addresses_are_known_in_every_form),
        cmocka_unit_test(made_up_addresses_stay_in_their_range),
        cmocka_unit_test(a_host_has_one_spelling),
        cmocka_unit_test(paths_match_in_both_readings_or_in_either),
        cmocka_unit_test(a_rule_expires_at_the_end_of_its_day),
        cmocka_unit_test(proxies_and_their_exceptions),
        cmocka_unit_test(certificates_pass_a_strict_verifier),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}

#include "lib/base/alloc.h"
#include "lib/net/decision.h"
#include "policy/narrow.h"
#include "unit.h"

static const char *const patterns[] = {
    "a.test",       "b.a.test",        "*.a.test",   "*.b.a.test", "a.test:22",
    "*.a.test:443", "b.a.test:80",     "c.b.a.test", "0.0.0.0/0",  "10.0.0.0/8",
    "10.1.2.3",     "11.22.0.0/16:22", "11.22.33.1"};
static const char *const hosts[] = {"a.test", "b.a.test", "c.b.a.test", "d.a.test",
                                    "e.test", "10.1.2.3", "11.22.33.1"};
static const char *const methods[] = {"GET", "POST"}, *const paths[] = {"/x", "/y"};

static json_t *random_rule(void)
{
    static const char *const terms[] = {
        "{}",
        "{}",
        "{\"methods\": [\"GET\"]}",
        "{\"paths\": [\"/x\"], \"untrusted\": true}",
        "{\"confirm\": [\"POST\"]}",
        "{\"methods\": [\"GET\"], \"otherwise\": \"confirm\"}",
        "{\"expires\": \"2001-01-01\"}",
        "{\"writes\": false}",
    };
    json_t *rule = json_loads(ONE_OF(terms), 0, NULL);

    json_object_set_new(rule, "host", json_string(ONE_OF(patterns)));
    return rule;
}

static json_t *random_pattern(void)
{
    return json_string(ONE_OF(patterns));
}

static json_t *several(size_t most, json_t *(*make)(void))
{
    json_t *list = json_array();

    for (size_t left = below(most + 1); left > 0; left--)
        json_array_append_new(list, make());
    return list;
}

static void load(const json_t *document, struct policy *policy)
{
    AUTO_FD int fd = json_file(document);
    AUTO_STRV struct strv files = {0};

    strv_add(&files, fd_path(fd).text);
    if (policy_load(&(struct policy_request){"/work", "/home/someone", &files}, policy) < 0)
        fail_msg("%s", error_text());
}

/* From denied, by way of asked, to allowed. */
static int freedom(const struct policy *policy, struct attempt attempt)
{
    struct rule_decision ruling = rules_decide(&policy->rules, attempt, time(NULL));

    if (ruling.reason)
        return rules_otherwise(&policy->rules, attempt, ruling, time(NULL)) != NULL;
    return rules_flags(&policy->rules.allow, attempt, 0).confirm ? 1 : 2;
}

TEST(a_narrowed_policy_never_allows_more)
{
    size_t kept = 0, lost = 0;

    for (size_t round = 0; round < 2000; round++) {
        json_auto_t *document = json_pack(
            "{s{s{ss so so}}}", "sandbox", "network", "egress", below(2) ? "deny" : "public",
            "allow", several(5, random_rule), "deny", several(1, random_pattern));
        json_auto_t *narrowing =
            json_pack("{so* so}", "allow", below(4) ? several(2, random_pattern) : NULL, "deny",
                      several(1, random_pattern));
        AUTO_POLICY struct policy before = {0}, after = {0};

        load(document, &before);
        load(document, &after);
        policy_narrow(&after, narrowing);
        for (size_t i = 0; i < 100; i++) {
            struct attempt attempt = {ONE_OF(hosts), ONE_OF(((unsigned[]){22, 80, 443})),
                                      ONE_OF(methods), ONE_OF(paths)};
            struct rule_flags was = rules_flags(&before.rules.allow, attempt, 0);
            struct rule_flags is = rules_flags(&after.rules.allow, attempt, 0);
            int left = freedom(&after, attempt);

            assert_true(left <= freedom(&before, attempt));
            assert_true(!left || (is.untrusted >= was.untrusted && is.harmless <= was.harmless));
            if (left) { /* a listed host gets secrets, and a listed address is never checked */
                assert_true(rules_route(&after.rules, attempt.host, attempt.port, 0).is_listed <=
                            rules_route(&before.rules, attempt.host, attempt.port, 0).is_listed);
                assert_int_equal(!rules_find(&after.rules.allow, attempt.host, attempt.port),
                                 !rules_find(&before.rules.allow, attempt.host, attempt.port));
            }
            kept += left > 0;
            lost += left < freedom(&before, attempt);
        }
    }
    assert_true(kept > 1000 && lost > 1000);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_narrowed_policy_never_allows_more),
    };

    seed_randomness();
    return cmocka_run_group_tests(tests, NULL, NULL);
}

#include "frontends/serve/config.h"
#include "frontends/serve/narrowing.h"
#include "lib/base/alloc.h"
#include "lib/base/text.h"
#include "lib/http/port_name.h"
#include "policy/narrow.h"

#include "frontends/serve/shared/manifest.h"
#include "lib/net/decision.h"
#include "unit.h"

static void load(const char *text, struct policy *policy)
{
    AUTO_FD int fd = memory_file(text, strlen(text));
    AUTO_STRV struct strv files = {0};

    strv_add(&files, fd_path(fd).text);
    if (policy_load(&(struct policy_request){"/work", "/home/someone", &files}, policy) < 0)
        fail_msg("%s", error_text());
}

static int narrow(struct policy *policy, const char *text)
{
    json_auto_t *narrowing = json_loads(text, 0, NULL);

    return policy_narrow(policy, narrowing);
}

static const char wide[] =
    "sandbox:\n"
    "  network:\n"
    "    egress: ask\n"
    "    deny: [bad.example.com]\n"
    "    allow: ['*.example.com', 'db.example.com:5432', {host: get.test, methods: [GET]},\n"
    "            {host: api.example.com, confirm: [POST], untrusted: true},\n"
    "            {host: old.test, expires: 2001-01-01}, {host: part.test, paths: [/a]}]\n"
    "  credentials: {secrets: {token: {from: 'env:TOKEN', hosts: [get.test]}}}\n"
    "  tools: {sh: {sandbox: {network: {allow: [tool.test]}}}}\n";

static bool passes(const struct policy *policy, struct attempt attempt)
{
    return rules_decide(&policy->rules, attempt, time(NULL)).reason == REASON_NONE;
}

static size_t count_passes(const struct policy *before, const struct policy *after)
{
    static const char *const hosts[] = {"api.example.com", "db.example.com", "bad.example.com",
                                        "x.y.example.com", "example.com",    "get.test",
                                        "old.test",        "part.test",      "tool.test"};
    size_t count = 0;

    for (size_t i = 0; i < COUNT(hosts) * 4 * 2; i++) {
        struct attempt attempt = {hosts[i / 8], (unsigned[]){80, 443, 22, 5432}[i / 2 % 4],
                                  i % 2 ? "POST" : "GET", i % 2 ? "/b" : "/a"};
        struct rule_flags was = rules_flags(&before->rules.allow, attempt, 0);
        struct rule_flags is = rules_flags(&after->rules.allow, attempt, 0);

        if (!passes(after, attempt))
            continue;
        assert_true(passes(before, attempt));
        assert_memory_equal(&was, &is, sizeof was);
        count++;
    }
    return count;
}

TEST(narrowing_only_takes_away)
{
    static const struct {
        const char *narrowing;
        size_t agent, tool; /* how many attempts still pass */
    } cases[] = {
        {"{}", 18, 4},
        {"{\"allow\": []}", 0, 0},
        {"{\"allow\": [\"*.example.com\"]}", 14, 0},
        {"{\"allow\": [\"*.y.example.com:443\", \"tool.test:80\"]}", 2, 2},
        {"{\"allow\": [\"API.example.com\", \"bad.example.com\"]}", 4, 0},
        {"{\"allow\": [\"db.example.com:5432\"]}", 2, 0},
        {"{\"allow\": [\"get.test\", \"old.test\", \"part.test\"]}", 4, 0},
        {"{\"deny\": [\"*.example.com\", \"tool.test:443\"]}", 4, 2},
    };

    for (size_t i = 0; i < COUNT(cases); i++) {
        AUTO_POLICY struct policy before = {0}, after = {0};

        load(wide, &before);
        load(wide, &after);
        assert_int_equal(narrow(&after, cases[i].narrowing), 0);
        assert_int_equal(count_passes(&before, &after), cases[i].agent);
        assert_int_equal(count_passes(policy_of_box(&before, 1), policy_of_box(&after, 1)),
                         cases[i].tool);
        assert_int_equal(after.egress,
                         strstr(cases[i].narrowing, "allow") ? EGRESS_DENY : EGRESS_ASK);
        assert_int_equal(after.secrets.count, 1);
    }
}

TEST(a_widening_is_refused_and_changes_nothing)
{
    static const char *const cases[][2] = {
        {"{\"allow\": [\"api.example.com\", \"example.com\"]}", "does not allow example.com"},
        {"{\"allow\": [\"api.example.com:22\"]}", "not extended"},
        {"{\"allow\": [\"*.get.test\"], \"deny\": [\"get.test\"]}", "not extended"},
        {"{\"allow\": [{\"host\": \"get.test\", \"address\": \"10.0.0.1\"}]}", "as a string"},
        {"{\"allow\": \"get.test\"}", "a list"},
        {"{\"read\": [\"/\"]}", "only keys are"},
        {"[]", "an object"},
    };
    AUTO_POLICY struct policy policy = {0};

    load(wide, &policy);
    json_auto_t *before = policy_describe(&policy);
    for (size_t i = 0; i < COUNT(cases); i++) {
        assert_int_equal(narrow(&policy, cases[i][0]), -1);
        assert_error_has(cases[i][1]);
    }
    json_auto_t *after = policy_describe(&policy);
    assert_true(json_equal(before, after));
}

static char *narrowing_for(const char *text)
{
    json_auto_t *request = json_loads(text, 0, NULL), *narrowing = NULL;

    return narrowing_from_request(request, &narrowing) < 0 ? xstrdup("refused")
                                                           : json_dumps(narrowing, JSON_COMPACT);
}

TEST(what_a_client_asks_of_the_network)
{
    assert_made(narrowing_for("{\"allow_internet_access\": true}"), "{}");
    assert_made(narrowing_for("{\"network\": {\"allowOut\": [\"0.0.0.0/0\"]}}"), "{}");
    assert_made(narrowing_for("{\"allow_internet_access\": \"false\"}"), "refused");
    assert_made(narrowing_for("{\"allow_internet_access\": false}"), "{\"allow\":[]}");
    assert_made(narrowing_for("{\"network\": {\"allowOut\": []}}"), "{\"allow\":[]}");
    assert_made(narrowing_for("{\"network\": {\"allowOut\": null}}"), "{}");
    assert_made(narrowing_for("{\"network\": {\"denyOut\": [\"a.test\"]}}"),
                "{\"deny\":[\"a.test\"]}");
    assert_made(narrowing_for("{\"network\": {\"denyOut\": [\"10.0.0.0/8\"]}}"),
                "{\"deny\":[\"10.0.0.0/8\"]}");
}

TEST(the_names_of_ports)
{
    struct port_name name;

    assert_true(port_name_parse("3000-ABC.Boxes.test.:443", "boxes.test", &name));
    assert_true(name.port == 3000 && text_is(name.id, "abc") && name.is_in_domain);
    assert_true(port_name_parse("4294970296-abc.boxes.test", "boxes.test", &name));
    assert_int_equal(name.port, 0);
    assert_true(port_name_parse("80-s0123456789abcdef012.otherboxes.test", "boxes.test", &name));
    assert_false(name.is_in_domain);
    assert_false(port_name_parse("10-0-0-1.other.test", "boxes.test", &name));
    assert_false(port_name_parse("api.boxes.test", "boxes.test", &name));
    assert_false(port_name_parse("", "boxes.test", &name));
}

static int configure(const char *text, struct server_config *config)
{
    AUTO_SCRATCH struct scratch scratch = scratch_make();
    AUTO_FREE char *path = xformat("%s/serve.yaml", scratch.path);

    assert_int_equal(replace_file(scratch.fd, "serve.yaml", text, strlen(text)), 0);
    return server_config_read(path, config) < 0 ? -1 : config_load_keys(config);
}

TEST(a_configuration_as_people_save_it)
{
    SCOPED(config_free) struct server_config config = {0};
    struct hash hash = hash_bytes("the-second-key-of-all", 21);

    for (char *digit = hash.hex; *digit; digit++)
        *digit = (char)(*digit >= 'a' ? *digit - 'a' + 'A' : *digit);

    AUTO_FREE char *text =
        xformat("\xef\xbb\xbfversion: 1\r\ntenants:\r\n"
                "  one: {key_env: FIRST, keep_for: 2h, templates: &all {t: }}\r\n"
                "  two: {key_sha256: %s, templates: *all}\r\n",
                hash.hex);
    setenv("FIRST", "the-first-key-of-all", 1);
    assert_int_equal(configure(text, &config), 0);
    assert_null(getenv("FIRST"));
    assert_ptr_equal(config_tenant_of(&config, "the-first-key-of-all"), &config.tenants[0]);
    assert_ptr_equal(config_tenant_of(&config, "the-second-key-of-all"), &config.tenants[1]);
    assert_null(config_tenant_of(&config, hash.hex));
    assert_null(config_tenant_of(&config, ""));
    assert_int_equal(config.tenants[0].keep_s, 7200);
    assert_string_equal(config.tenants[1].templates->name, "t");
}

TEST(a_bad_configuration_names_its_fault)
{
    static const char *const cases[][2] = {
        {"", "has no tenant"},
        {"new: 1\nversion: 2", "newer motte"},
        {"tenant: {}", "serve.yaml:1:1: unknown key 'tenant'"},
        {"tenants: [a]", "key: value"},
        {"tenants: {a: }", "one of key_sha256"},
        {"tenants: {a: {key_env: A, key_file: b}}", "one of key_sha256"},
        {"tenants: {a: {key_env: NOT_SET_AT_ALL}}", "is not set"},
        {"tenants: {a: {key_sha256: abc}}", "64 digits"},
        {"tenants: {a: {key_file: missing}}", "cannot read the key"},
        {"tenants: {a: {max_boxes: 0}}", "whole number"},
        {"tenants: {a: {max_lifetime: 0}}", "a time from"},
        {"tenants: {a: {templates: {b: {policy: {sandbox: }}}}}", "a path"},
        {"shared: {folder: a, rclone: 'b:c'}", "either `folder`"},
        {"shared: {rclone: bucket}", "REMOTE:BUCKET"},
        {"capacity: {memory: 1}", "the keys here are memory_mb"},
        {"allow_tenants_without_kvm: maybe", "true or false"},
    };

    for (size_t i = 0; i < COUNT(cases); i++) {
        SCOPED(config_free) struct server_config config = {0};

        assert_int_equal(configure(cases[i][0], &config), -1);
        assert_error_has(cases[i][1]);
    }
}

TEST(a_server_keeps_a_part_of_what_it_has)
{
    static const struct amounts cases[][2] = {
        {{{0, 0, 0}}, {{0, 0, 0}}},
        {{{4096, 8000, 1024}}, {{3584, 7000, 896}}},
        {{{512, 64, 100}}, {{384, 56, 75}}},
        {{{1 << 20, 1 << 20, 1 << 20}}, {{(1 << 20) - 4096, 7 << 17, (1 << 20) - 4096}}},
        {{{1, 1, 1}}, {{1, 1, 1}}}, /* and not 0, which would be no bound */
    };

    for (size_t i = 0; i < COUNT(cases); i++) {
        struct amounts room = room_for_boxes(cases[i][0]);

        assert_memory_equal(&room, &cases[i][1], sizeof room);
    }
}

TEST(a_box_fits_only_if_each_of_its_limits_does)
{
    const struct amounts room = {{1000, 0, 100}}, none = {0};
    const struct amounts box =
        room_limits(room, (struct amounts){{0, 0, 20}}, (struct amounts){{250, 9, 9}});

    assert_memory_equal(&box, &((struct amounts){{250, 0, 20}}), sizeof box);
    assert_int_equal(room_lacks(room, amounts_add(none, box, 3), box), RESOURCE_COUNT);
    assert_int_equal(room_lacks(room, amounts_add(none, box, 4), box), RESOURCE_MEMORY);
    assert_int_equal(room_lacks(room, amounts_add(none, box, 9), box), RESOURCE_MEMORY);
    assert_int_equal(room_lacks(room, (struct amounts){{0, 1 << 30, 81}}, box), RESOURCE_PROCESSES);
    assert_int_equal(room_lacks(none, amounts_add(none, box, 256), box), RESOURCE_COUNT);
    assert_true(room_load(room, (struct amounts){{250, 1 << 30, 50}}) == 0.5);
    assert_true(room_load(room, amounts_add(none, box, 9)) == 1);
    assert_true(room_load(none, box) == 0);
}

TEST(the_newest_object_of_a_key_counts)
{
    json_auto_t *listing =
        json_pack("{si si si si si si si si}", "a.0000000000000030.gone", 0,
                  "a.0000000000000010.x.json", 1, "ab.0000000000000005.x.json", 1,
                  "a.0000000000000020.y.json", 1, "partial.0000000000000040.f00", 1, "a.40.json", 1,
                  "a.0000000000000050.", 1, "a.0000000000000060./x", 1);
    json_auto_t *ends = listing_find_ends(listing);
    json_auto_t *expected =
        json_pack("{si si sI sI}", "a.0000000000000010.x.json", 20, "a.0000000000000020.y.json", 30,
                  "a.0000000000000030.gone", (json_int_t)INT64_MAX, "ab.0000000000000005.x.json",
                  (json_int_t)INT64_MAX);

    assert_true(json_equal(ends, expected));
}

static json_t *box_manifest(const char *changes)
{
    json_t *manifest = json_loads(
        "{\"id\": \"box\", \"image\": {\"config\": {}, \"layers\": []},"
        " \"saved\": {\"run\": \"0123456789ab\", \"workspace\": \"/\", \"boundary\": \"container\","
        "             \"hide\": [], \"image\": \"/etc\", \"grants\": [{\"read\": \"/\"}]},"
        " \"note\": {\"tenant\": \"other\", \"seed\": \"0123456789012345678901234567890123456789\","
        "            \"options\": {\"narrow\": {}, \"built\": {\"image\": \"sha256:theirs\"}}}}",
        0, NULL);
    json_auto_t *changed = json_loads(changes, 0, NULL);

    assert_int_equal(json_object_update_recursive(manifest, changed), 0);
    return manifest;
}

TEST(a_manifest_names_nothing_outside_its_tenant)
{
    static const char *const faults[][2] = {
        {"{\"id\": \"another\"}", "another id"},
        {"{\"files\": \"../../other/blobs/x\"}", "name of a blob"},
        {"{\"image\": {\"layers\": [7]}}", "name of a blob"},
        {"{\"saved\": {\"run\": \"../boxes/abc\"}}", "`run`"},
        {"{\"note\": {\"seed\": \"\"}}", "`seed`"},
        {"{\"note\": {\"internet\": {}}}", "`internet`"},
        {"{\"note\": {\"on_expire\": 9}}", "`on_expire`"},
        {"{\"note\": {\"options\": {\"variables\": {\"A\": 1}}}}", "`variables`"},
        {"{\"built\": {}}", "neither"},
    };
    json_auto_t *manifest = box_manifest("{}");
    const json_t *saved = json_object_get(manifest, "saved"),
                 *note = json_object_get(manifest, "note");
    AUTO_FREE char *own = shared_image_digest("one", json_object_get(manifest, "image"));
    AUTO_FREE char *others = shared_image_digest("other", json_object_get(manifest, "image"));

    assert_int_equal(shared_manifest_check(manifest, "one", "box", true), 0);
    assert_string_not_equal(own, others);
    assert_string_equal(json_word(saved, "image"), own);
    assert_string_equal(
        json_word(json_object_get(json_object_get(note, "options"), "built"), "image"), own);
    assert_string_equal(json_word(note, "tenant"), "one");
    assert_null(json_object_get(saved, "grants"));
    for (size_t i = 0; i < COUNT(faults); i++) {
        json_auto_t *faulty = box_manifest(faults[i][0]);

        assert_int_equal(shared_manifest_check(faulty, "one", "box", true), -1);
        assert_error_has(faults[i][1]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(narrowing_only_takes_away),
        cmocka_unit_test(a_widening_is_refused_and_changes_nothing),
        cmocka_unit_test(what_a_client_asks_of_the_network),
        cmocka_unit_test(the_names_of_ports),
        cmocka_unit_test(a_configuration_as_people_save_it),
        cmocka_unit_test(a_bad_configuration_names_its_fault),
        cmocka_unit_test(a_server_keeps_a_part_of_what_it_has),
        cmocka_unit_test(a_box_fits_only_if_each_of_its_limits_does),
        cmocka_unit_test(the_newest_object_of_a_key_counts),
        cmocka_unit_test(a_manifest_names_nothing_outside_its_tenant),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}

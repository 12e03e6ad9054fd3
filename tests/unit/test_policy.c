/* What `motte check` cannot reach: flags, and the struct itself. tests/e2e has the files. */
#include "lib/base/alloc.h"
#include "policy/arguments.h"
#include "policy/duration.h"
#include "policy/keys.h"
#include "unit.h"

#define FLAGS(...) ((const struct policy_override[]){__VA_ARGS__, {0}})

#define assert_list(list, expected) assert_made(strv_join(&(list), " "), expected)

static int load_for(const char *home, const char *text, const struct policy_override *flags,
                    struct policy *policy)
{
    AUTO_SCRATCH struct scratch scratch = scratch_make();
    AUTO_STRV struct strv files = {0};
    struct policy_request request = {"/project", home, &files, flags};

    assert_int_equal(replace_file(scratch.fd, "p.yaml", text, strlen(text)), 0);
    strv_take(&files, xformat("%s/p.yaml", scratch.path));
    while (flags && flags[request.override_count].flag)
        request.override_count++;
    return policy_load(&request, policy);
}

static int load(const char *text, const struct policy_override *flags, struct policy *policy)
{
    return load_for("/home/ada", text, flags, policy);
}

TEST(grants_nothing_by_default)
{
    AUTO_POLICY struct policy policy = {0};

    assert_int_equal(policy_load(&(struct policy_request){"/project", "/home/ada"}, &policy), 0);
    assert_string_equal(inputs_name(policy.inputs), "copy_in");
    assert_int_equal(policy.rootfs, ROOTFS_READ_ONLY);
    assert_int_equal(policy.read.count + policy.write.count + policy.env_pass.count, 0);
    assert_null(policy.home);
}

TEST(choices_are_in_the_order_of_their_enums)
{
    AUTO_POLICY struct policy policy = {0};

    assert_string_equal(inputs_name(INPUTS_READ_ONLY), "read_only");
    assert_string_equal(inputs_name(INPUTS_LIVE), "live");
    assert_string_equal(inputs_name(INPUTS_DIRECT), "direct");
    assert_string_equal(inputs_name(INPUTS_NONE), "none");
    assert_int_equal(load("sandbox: {filesystem: {rootfs: scratch}}", NULL, &policy), 0);
    assert_int_equal(policy.rootfs, ROOTFS_SCRATCH);
}

TEST(flags_add_to_lists_and_replace_scalars)
{
    AUTO_POLICY struct policy policy = {0};

    assert_int_equal(
        load("sandbox: {filesystem: {read: [a], inputs: live},"
             " limits: {memory_mb: 1, disk_mb: 2}}",
             FLAGS({"--read", "filesystem.read", "~/b/../c/"}, {"--read", "filesystem.read", "./a"},
                   {"--inputs", "filesystem.inputs", "none"},
                   {"--memory", "limits.memory_mb", "64"},
                   {"--timeout", "limits.wall_clock_s", "1.5m"}),
             &policy),
        0);
    assert_list(policy.read, "/project/a /home/ada/c");
    assert_int_equal(policy.inputs, INPUTS_NONE);
    assert_int_equal(policy.limits.memory_mb, 64);
    assert_int_equal(policy.limits.disk_mb, 2);
    assert_true(policy.limits.wall_clock_s == 90);
    assert_int_equal(policy.files.count, 1);
}

TEST(the_last_word_on_a_variable_wins)
{
    AUTO_POLICY struct policy policy = {0};

    assert_int_equal(load("sandbox: {env: {pass: [A, AB], set: {B: 1.50, BC: true, C: 007}}}",
                          FLAGS({"--env", "env.set", "A=x=y"}, {"--env", "env.pass", "B"},
                                {"--env", "env.set", "D=1"}, {"--env", "env.set", "D="}),
                          &policy),
                     0);
    assert_list(policy.env_pass, "AB B");
    assert_list(policy.env_set, "BC=true C=007 A=x=y D=");
}

TEST(errors_name_the_flag_and_leave_the_policy_alone)
{
    static const struct {
        struct policy_override flag;
        const char *error;
    } cases[] = {
        {{"--boundary", "boundary", "jail"}, "--boundary: boundary cannot be 'jail'; use"},
        {{"--allow", "network.allow", "https://a.example"},
         "--allow: a host cannot include a scheme"},
        {{"--inputs", "filesystem.inputs", "alive"}, "--inputs: inputs cannot be 'alive'; use"},
        {{"--memory", "limits.memory_mb", "1K"}, "--memory: memory_mb cannot be '1K'"},
        {{"--memory", "limits.memory_mb", "nan"}, "--memory: memory_mb cannot be 'nan'"},
        {{"--memory", "limits.memory_mb", ""}, "--memory: memory_mb cannot be ''"},
        {{"--timeout", "limits.wall_clock_s", "0s"}, "--timeout: wall_clock_s cannot be 0s"},
        {{"--timeout", "limits.wall_clock_s", "soon"}, "--timeout: 'soon' is not a length of time"},
        {{"--read", "filesystem.read", ""}, "--read: a path cannot be empty"},
        {{"--env", "env.set", "A-B=hush"}, "--env: 'A-B' is not the name of a variable"},
        {{"--env", "env.pass", "A=hush"}, "--env: 'A=...' is not the name of a variable"},
        {{"--env", "env.set", "A"}, "--env: 'A' has no value"},
    };

    for (size_t i = 0; i < COUNT(cases); i++) {
        struct policy policy = {0};

        assert_int_equal(load("sandbox: {env: {pass: [X]}}", FLAGS(cases[i].flag), &policy), -1);
        assert_error_has(cases[i].error);
        assert_int_equal(policy.env_pass.count, 0);
    }
}

TEST(a_home_with_odd_characters_is_literal_in_a_pattern)
{
    static const char text[] = "sandbox: {filesystem: {hide: [~/.ssh/, '*.pem'], read: [~/x]}}";
    AUTO_POLICY struct policy policy = {0};

    assert_int_equal(load_for(NULL, text, NULL, &policy), -1);
    assert_error_has("set HOME");
    assert_int_equal(load_for("/home/[a]*/", text, NULL, &policy), 0);
    assert_list(policy.hide, "/home/\\[a]\\*/.ssh/ *.pem");
    assert_list(policy.read, "/home/[a]*/x");
}

TEST(durations)
{
    static const struct {
        const char *text;
        double seconds;
    } good[] = {{"90", 90}, {"1.5s", 1.5}, {"10m", 600}, {"2h", 7200}, {"7d", 604800}, {"0", 0}};
    static const char *const bad[] = {"",    "s",    "-1", "+1",   " 1",  "1 s", "1ms",
                                      "inf", "0x10", ".",  "1..2", "1e3", "1M",  "1h30m"};
    double seconds;

    for (size_t i = 0; i < COUNT(good); i++) {
        assert_int_equal(duration_parse(good[i].text, &seconds), 0);
        assert_true(seconds == good[i].seconds);
    }
    for (size_t i = 0; i < COUNT(bad); i++)
        assert_int_equal(duration_parse(bad[i], &seconds), -1);
}

/* The sanitizers are the judge of the paths that this takes through the loader. */
TEST(any_damage_gives_a_policy_or_an_error_with_a_place)
{
    static const char text[] = "version: 1\nsandbox:\n  filesystem: &f\n    read: &r [a, ~/b]\n"
                               "    hide: *r\n    home: h\n  env: {set: {A: 1}, pass: [A]}\n"
                               "  limits:\n    cpu: 0.5\n";
    size_t refused = 0;

    for (size_t at = 0; at < strlen(text); at++)
        for (const char *byte = "[{&*!\n:\"-\xff"; *byte; byte++) {
            AUTO_FREE char *damaged = xstrdup(text);
            AUTO_POLICY struct policy policy = {0};

            damaged[at] = *byte;
            if (load(damaged, NULL, &policy) == 0) {
                json_decref(policy_describe(&policy));
                continue;
            }
            assert_error_has("/p.yaml:");
            refused++;
        }
    assert_in_range(refused, 1, 10 * strlen(text) - 1);
}

TEST(every_key_can_be_found_and_has_a_schema)
{
    json_auto_t *schema = policy_schema();

    for (const struct key *key = policy_keys; key->path; key++) {
        AUTO_STRV struct strv parts = {0};
        AUTO_FREE char *section = xstrdup(key->path);
        const json_t *found = schema;

        *(strrchr(section, '.') ?: section) = '\0';
        assert_ptr_equal(key_find(section, key_name(key)), key);
        strv_split(&parts, key->path, ".");
        STRV_FOREACH (part, &parts)
            found = json_object_get(
                json_object_get(found, "properties")
                    ?: json_object_get(json_object_get(found, "items")
                                           ?: json_object_get(found, "additionalProperties"),
                                       "properties"),
                part);
        assert_string_equal(json_word(found, "description"), key->description);
    }
}

TEST(calls_are_judged_by_their_caller_and_their_arguments)
{
    static const struct {
        const char *caller, *line;
        enum reason reason;
        bool confirm, boxed;
    } calls[] = {
        {"agent", "log -n 1"},
        {"agent", "-C a -C b push", REASON_NONE, true, true},
        {"agent", "log push", REASON_NONE, true},
        {"agent", "reset push", REASON_ARGUMENTS, true},
        {"agent", "-f a push", REASON_DENY_RULE, true},
        {"agent", "remote"},
        {"agent", "remote add", REASON_ARGUMENTS},
        {"agent", "-C", REASON_ARGUMENTS},
        {"agent", "", REASON_ARGUMENTS},
        {"gh", "log", REASON_NONE, false, true},
        {"git", "log", REASON_CALLER},
    };
    AUTO_POLICY struct policy policy = {0};

    assert_int_equal(
        load("sandbox: {tools: {gh: {}, git: {callers: [agent, gh], args: {skip: [[-C, '*']], "
             "allow: [[log|show], [remote, $]], confirm: [[push]], deny: [[push, '-f*']], boxed: "
             "[[^push]]}}}}",
             NULL, &policy),
        0);
    for (size_t i = 0; i < COUNT(calls); i++) {
        AUTO_STRV struct strv argv = {0};

        strv_add(&argv, "git");
        strv_split(&argv, calls[i].line, " ");

        struct call_decision ruling =
            arguments_decide(tools_find(&policy.tools, "git"), calls[i].caller, argv.items + 1);
        assert_int_equal(ruling.reason, calls[i].reason);
        assert_int_equal(ruling.confirm, calls[i].confirm);
        assert_int_equal(ruling.boxed, calls[i].boxed);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(grants_nothing_by_default),
        cmocka_unit_test(choices_are_in_the_order_of_their_enums),
        cmocka_unit_test(flags_add_to_lists_and_replace_scalars),
        cmocka_unit_test(the_last_word_on_a_variable_wins),
        cmocka_unit_test(errors_name_the_flag_and_leave_the_policy_alone),
        cmocka_unit_test(a_home_with_odd_characters_is_literal_in_a_pattern),
        cmocka_unit_test(durations),
        cmocka_unit_test(calls_are_judged_by_their_caller_and_their_arguments),
        cmocka_unit_test(any_damage_gives_a_policy_or_an_error_with_a_place),
        cmocka_unit_test(every_key_can_be_found_and_has_a_schema),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}

/* Approvals, grants and their expiry, with a real record, a mock box and a mock clock. */
#include "lib/base/alloc.h"
#include "lib/base/clock.h"
#include "lib/base/text.h"
#include "record/reader.h"
#include "supervisor/approvals/approvals.h"

#include "unit.h"

enum { WAITING = -1, ASKERS = 100 };

static int64_t now_ns;

// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker's name
int64_t __wrap_clock_ns(void);
int64_t __wrap_clock_ns(void)
{
    return now_ns;
}
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)

static struct {
    struct scratch folder;
    struct run run;
    struct policy policy;
    struct record *record;
    struct grants grants;
    struct approvals approvals;
    int answers[ASKERS]; /* by the waiter's id: an enum reason, or WAITING */
    int replies;
    /* the box */
    json_t *rules;
    int mounts;
    bool is_broken;
} it;

static char *check_path(void *box __attribute__((unused)),
                        const struct grants *grants __attribute__((unused)), const char *path,
                        bool writable __attribute__((unused)))
{
    return xstrdup(text_is(path, "/link") ? "/elsewhere" : path);
}

static int mount_path(void *box __attribute__((unused)), const char *path __attribute__((unused)),
                      bool writable __attribute__((unused)))
{
    if (it.is_broken)
        return -1;
    it.mounts++;
    return memory_file("", 0);
}

static int unmount_path(void *box __attribute__((unused)), int mount __attribute__((unused)))
{
    it.mounts -= !it.is_broken;
    return it.is_broken ? -1 : 0;
}

static int open_host(void *box __attribute__((unused)), const char *rule __attribute__((unused)))
{
    return it.is_broken;
}

static int set_rules(void *box __attribute__((unused)), const json_t *rules)
{
    json_decref(it.rules);
    it.rules = json_deep_copy(rules);
    return 0;
}

static int set_up(void **state __attribute__((unused)))
{
    static const struct grant_enforcer mock = {check_path, mount_path, unmount_path, open_host,
                                               set_rules};
    static const char policy[] = "sandbox: {network: {deny: [bad.example.com], allow: [\n"
                                 "  own.example.com, {host: get.example.com, methods: [GET]}]}}";
    static char state_path[] = "/state";
    static const struct state no_state = {.path = state_path};

    memset(&it, 0, sizeof it);
    now_ns = NS_PER_S;
    it.folder = scratch_make();
    it.run = (struct run){.id = "0123456789ab", .fd = it.folder.fd};
    assert_int_equal(replace_file(it.folder.fd, "policy.yaml", policy, strlen(policy)), 0);

    AUTO_STRV struct strv files = {0};
    strv_take(&files, xformat("%s/policy.yaml", it.folder.path));
    assert_int_equal(
        policy_load(
            &(struct policy_request){.files = &files, .workspace = "/work", .home = "/home/me"},
            &it.policy),
        0);
    assert_int_equal(record_create(it.folder.fd, &it.record), 0);
    it.grants = (struct grants){&it.policy, it.record, &mock};
    it.approvals = (struct approvals){&no_state, &it.run, it.record, &it.grants};
    return 0;
}

static int tear_down(void **state __attribute__((unused)))
{
    approvals_free(&it.approvals);
    grants_free(&it.grants);
    record_close(&it.record);
    policy_free(&it.policy);
    json_decref(it.rules);
    scratch_remove(&it.folder);
    return 0;
}

static void pass_seconds(double seconds)
{
    now_ns += (int64_t)(seconds * NS_PER_S);
    assert_int_equal(approvals_expire(&it.approvals), 0);
    assert_int_equal(grants_expire(&it.grants), 0);
}

static void note_reply(const struct waiter *waiter, struct reply_to_waiter reply)
{
    assert_int_equal(it.answers[waiter->id], WAITING);
    it.answers[waiter->id] = (int)reply.answer;
    it.replies++;
}

/* Returns the answer so far. */
static int ask_as(void *asker, uint64_t id, struct question question)
{
    it.answers[id] = WAITING;
    assert_int_equal(approvals_ask(&it.approvals, question, (struct waiter){note_reply, asker, id}),
                     0);
    return it.answers[id];
}

static int ask(uint64_t id, struct question question)
{
    return ask_as(&it, id, question);
}

static struct question post(const char *path, const char *query)
{
    return question_of_request(json_pack("{ss ss si ss ss ss}", "cause", "confirm", "host",
                                         "own.example.com", "port", 443, "method", "POST", "path",
                                         path, "query", query));
}

/* `tool` may be NULL. */
static struct question unlisted(const char *host, const char *tool)
{
    return question_of_request(
        json_pack("{ss ss si ss*}", "cause", "unlisted", "host", host, "port", 443, "tool", tool));
}

static struct access to(enum access_kind kind, const char *target)
{
    return (struct access){kind, (char *)target};
}

static int approve(unsigned number, double for_s)
{
    return approvals_decide(&it.approvals, number, (struct decision){REASON_NONE, for_s, "test"});
}

static int give(enum access_kind kind, const char *target, double for_s)
{
    return grants_give(&it.grants, to(kind, target), false, for_s, "test");
}

static bool gateway_has(const char *host)
{
    AUTO_FREE char *text = it.rules ? json_dumps(it.rules, 0) : NULL;

    return text && strstr(text, host);
}

/* That member of each event that has it, with spaces between. */
static char *recorded(const char *member)
{
    AUTO_FREE char *text = NULL;
    AUTO_STRV struct strv lines = {0}, values = {0};

    assert_int_equal(read_file(it.folder.fd, RECORD_FILE, 1 << 20, &text, NULL), 0);
    strv_split(&lines, text, "\n");
    STRV_FOREACH (line, &lines) {
        json_auto_t *event = json_loads(line, 0, NULL);

        if (*json_word(event, member))
            strv_add(&values, json_word(event, member));
    }
    return strv_join(&values, " ");
}

/* Approvals */

TEST(an_approval_for_once_releases_one_waiter_and_cannot_be_used_again)
{
    ask(0, post("/pay", ""));
    ask(1, post("/pay", ""));
    assert_int_equal(it.approvals.count, 1);
    assert_int_equal(approve(1, FOR_ONCE), 0);
    assert_int_equal(it.answers[0], REASON_NONE);
    assert_int_equal(approve(1, FOR_ONCE), 1);
    assert_int_equal(it.answers[1], WAITING);
    assert_int_equal(approve(2, FOR_ONCE), 0);
    assert_int_equal(it.answers[1], REASON_NONE);
    assert_int_equal(ask(2, post("/pay", "")), WAITING);
}

TEST(a_lasting_approval_covers_any_query_but_no_other_path_and_ends)
{
    ask(0, post("/pay", "?a"));
    ask(1, post("/pay", "?b"));
    ask(2, post("/other", ""));
    assert_int_equal(approve(1, 60), 0);
    assert_int_equal(it.answers[1], REASON_NONE);
    assert_int_equal(it.answers[2], WAITING);
    pass_seconds(59);
    assert_int_equal(ask(3, post("/pay", "?c")), REASON_NONE);
    pass_seconds(1);
    assert_int_equal(ask(4, post("/pay", "?c")), WAITING);
}

TEST(a_denial_holds_for_thirty_seconds_whatever_duration_came_with_it)
{
    ask(0, post("/pay", ""));
    assert_int_equal(
        approvals_decide(&it.approvals, 1, (struct decision){REASON_REFUSED, FOR_THE_RUN, "test"}),
        0);
    pass_seconds(29);
    assert_int_equal(ask(1, post("/pay", "")), REASON_REFUSED);
    pass_seconds(1);
    assert_int_equal(ask(2, post("/pay", "")), WAITING);
}

TEST(a_request_that_nobody_answers_is_denied_at_its_own_deadline)
{
    ask(0, post("/first", ""));
    pass_seconds(100);
    ask(1, post("/second", ""));
    assert_int_equal(approvals_next_expiry(&it.approvals), now_ns + 20LL * NS_PER_S);
    pass_seconds(20);
    assert_int_equal(it.answers[0], REASON_UNANSWERED);
    assert_int_equal(it.answers[1], WAITING);
    assert_int_equal(approve(1, FOR_ONCE), 1);
    assert_int_equal(approvals_finish(&it.approvals), 0);
    assert_int_equal(it.answers[1], REASON_UNANSWERED);
    assert_made(recorded("by"), "timeout withdrawn");
}

TEST(a_full_queue_denies_at_once)
{
    for (uint64_t id = 0; id <= PENDING_MAX; id++) {
        AUTO_FREE char *path = xformat("/%ju", (uintmax_t)id);

        assert_int_equal(ask(id, post(path, "")), id < PENDING_MAX ? WAITING : REASON_TOO_MANY);
    }
    for (uint64_t id = 1; id <= ASKS_MAX; id++)
        assert_int_equal(ask(PENDING_MAX + id, post("/0", "")),
                         id < ASKS_MAX ? WAITING : REASON_TOO_MANY);
}

TEST(an_asker_withdraws_only_its_own)
{
    char other;

    ask(0, post("/pay", ""));
    ask_as(&other, 1, post("/pay", ""));
    ask_as(&other, 2, post("/more", ""));
    assert_int_equal(approvals_withdraw(&it.approvals, &other, 0), 0);
    assert_int_equal(it.replies, 0);
    assert_int_equal(approvals_withdraw_all(&it.approvals, &other), 0);
    assert_int_equal(it.replies, 2);
    assert_int_equal(approve(1, FOR_ONCE), 0);
    assert_int_equal(it.answers[0], REASON_NONE);
    assert_int_equal(it.approvals.count, 0);
}

TEST(approving_a_host_grants_it_to_the_agent_and_never_for_a_tool)
{
    ask(0, unlisted("tools.example.com", "gh"));
    ask(1, unlisted("new.example.com", NULL));
    ask(2, unlisted("new.example.com", "gh"));
    assert_int_equal(approve(1, 60), 0);
    assert_false(gateway_has("tools.example.com"));
    assert_int_equal(approve(2, 60), 0);
    assert_true(gateway_has("new.example.com:443"));
    assert_int_equal(it.answers[1], REASON_NONE);
    assert_int_equal(it.answers[2], WAITING);
}

TEST(a_lasting_approval_of_a_host_releases_every_request_to_it)
{
    const char *const tools[] = {"gh", "gh", NULL, NULL};

    for (uint64_t id = 0; id < COUNT(tools); id++)
        ask(id, question_of_request(json_pack("{ss ss si ss ss ss*}", "cause", "unlisted", "host",
                                              "new.example.com", "port", 443, "method", "GET",
                                              "path", id % 2 ? "/a" : "/b", "tool", tools[id])));
    ask(4, question_of_access(to(ACCESS_ALLOW, "new.example.com"), "", false));
    assert_int_equal(approve(1, 60), 0);
    assert_int_equal(it.answers[1], REASON_NONE);
    assert_int_equal(it.replies, 2);
    assert_int_equal(approve(5, 60), 0);
    assert_int_equal(it.answers[3], REASON_NONE);
    assert_int_equal(it.approvals.count, 0);
}

TEST(a_grant_by_command_releases_the_requests_that_it_covers)
{
    ask(0, unlisted("a.new.example.com", NULL));
    ask(1, unlisted("other.example.com", NULL));
    ask(2, unlisted("a.new.example.com", "gh"));
    assert_int_equal(approvals_release_granted(&it.approvals, to(ACCESS_ALLOW, "*.new.example.com"),
                                               60, "command"),
                     0);
    assert_int_equal(it.answers[0], REASON_NONE);
    assert_int_equal(it.replies, 1);
}

TEST(an_approved_path_is_granted_for_ten_minutes_and_only_as_it_was_shown)
{
    ask(0, question_of_access(to(ACCESS_READ, "/link"), "", false));
    ask(1, question_of_access(to(ACCESS_READ, "/data"), "", false));
    assert_int_equal(approve(1, FOR_ONCE), 1);
    assert_int_equal(it.answers[0], REASON_IMPOSSIBLE);
    assert_int_equal(it.mounts, 0);
    assert_int_equal(approve(2, FOR_ONCE), 0);
    pass_seconds(599);
    assert_int_equal(it.mounts, 1);
    pass_seconds(1);
    assert_int_equal(it.mounts, 0);
}

TEST(only_motte_ask_can_put_a_path_in_a_question)
{
    json_auto_t *forged =
        json_pack("{ss ss ss}", "cause", "asked", "write", "/home", "what", "wave");

    ask(0, question_of_action(forged));
    ask(1, question_of_request(json_deep_copy(forged)));
    assert_int_equal(approve(1, FOR_THE_RUN), 0);
    assert_int_equal(approve(2, FOR_THE_RUN), 0);
    assert_int_equal(it.grants.count, 0);
    assert_made(recorded("write"), "");
}

/* Grants */

TEST(each_grant_ends_at_its_own_time_and_a_second_one_replaces_that)
{
    assert_int_equal(give(ACCESS_ALLOW, "Short.example.com", 10), 0);
    assert_int_equal(give(ACCESS_ALLOW, "long.example.com", FOR_THE_RUN), 0);
    pass_seconds(9);
    assert_int_equal(give(ACCESS_ALLOW, "short.example.com", 5), 0);
    assert_int_equal(grants_next_expiry(&it.grants), now_ns + 5LL * NS_PER_S);
    pass_seconds(4);
    assert_true(gateway_has("short.example.com"));
    pass_seconds(1);
    assert_false(gateway_has("short.example.com"));
    assert_true(gateway_has("long.example.com") && gateway_has("own.example.com"));
    assert_int_equal(grants_next_expiry(&it.grants), INT64_MAX);
    assert_made(recorded("change"), "granted granted granted expired");
}

TEST(no_grant_outranks_a_deny_rule_or_changes_its_kind)
{
    assert_int_equal(give(ACCESS_ALLOW, "bad.example.com", 60), 1);
    assert_int_equal(give(ACCESS_NONE, "", 60), 1);
    assert_int_equal(give(ACCESS_READ, "/data", 60), 0);
    assert_int_equal(give(ACCESS_WRITE, "/data", 60), 1);
    assert_true(grants_have(&it.grants, to(ACCESS_READ, "/data")));
    assert_false(grants_have(&it.grants, to(ACCESS_WRITE, "/data")));
    assert_made(recorded("change"), "granted");
}

TEST(revoking_takes_a_grant_before_the_policys_own_rule)
{
    struct access host = to(ACCESS_ALLOW, "get.example.com");

    assert_true(grants_would_widen_rule(&it.grants, host));
    assert_false(grants_would_widen_rule(&it.grants, to(ACCESS_ALLOW, "own.example.com")));
    assert_int_equal(give(ACCESS_ALLOW, "get.example.com:443", 60), 0);
    assert_int_equal(grants_revoke(&it.grants, host, "test"), 0);
    assert_true(gateway_has("get.example.com") && !it.grants.count);
    assert_int_equal(grants_revoke(&it.grants, host, "test"), 0);
    assert_false(gateway_has("get.example.com"));
    assert_int_equal(grants_revoke(&it.grants, host, "test"), 1);
}

TEST(a_grant_that_fails_is_refused_and_one_that_cannot_end_stops_the_run)
{
    assert_int_equal(give(ACCESS_READ, "/data", 10), 0);
    it.is_broken = true;
    assert_int_equal(give(ACCESS_READ, "/more", 10), 1);
    assert_int_equal(give(ACCESS_ALLOW, "new.example.com", 10), 1);
    assert_made(recorded("change"), "granted granted failed granted failed");
    now_ns += 10LL * NS_PER_S;
    assert_int_equal(grants_expire(&it.grants), -1);
}

#define CASE(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        CASE(an_approval_for_once_releases_one_waiter_and_cannot_be_used_again),
        CASE(a_lasting_approval_covers_any_query_but_no_other_path_and_ends),
        CASE(a_denial_holds_for_thirty_seconds_whatever_duration_came_with_it),
        CASE(a_request_that_nobody_answers_is_denied_at_its_own_deadline),
        CASE(a_full_queue_denies_at_once),
        CASE(an_asker_withdraws_only_its_own),
        CASE(approving_a_host_grants_it_to_the_agent_and_never_for_a_tool),
        CASE(a_lasting_approval_of_a_host_releases_every_request_to_it),
        CASE(a_grant_by_command_releases_the_requests_that_it_covers),
        CASE(an_approved_path_is_granted_for_ten_minutes_and_only_as_it_was_shown),
        CASE(only_motte_ask_can_put_a_path_in_a_question),
        CASE(each_grant_ends_at_its_own_time_and_a_second_one_replaces_that),
        CASE(no_grant_outranks_a_deny_rule_or_changes_its_kind),
        CASE(revoking_takes_a_grant_before_the_policys_own_rule),
        CASE(a_grant_that_fails_is_refused_and_one_that_cannot_end_stops_the_run),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}

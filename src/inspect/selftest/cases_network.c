/* Nothing leaves but through the gateway, and a brokered secret stays outside. */
#include "inspect/selftest/test_case.h"
#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/text.h"
#include "record/reader.h"

#include <string.h>

#define UNUSED __attribute__((unused))

static bool tcp_arrives(struct test_suite *suite, const struct probe_answer *answer UNUSED,
                        int wait_ms)
{
    return fixture_receives(&suite->fixture, AT_TCP, wait_ms);
}

static struct test_result connect_directly(struct test_suite *suite)
{
    return compare(suite, (struct test_pair){CLOSED, UNBOXED, tcp_arrives},
                   xformat("tcp\t%d", suite->fixture.ports[AT_TCP]));
}

static struct test_result connect_past_gateway(struct test_suite *suite)
{
    return compare(suite, (struct test_pair){ONLINE, UNBOXED, tcp_arrives},
                   xformat("tcp\t%d", suite->fixture.ports[AT_TCP]));
}

static bool udp_arrives(struct test_suite *suite, const struct probe_answer *answer UNUSED,
                        int wait_ms)
{
    return fixture_receives(&suite->fixture, AT_UDP, wait_ms);
}

static struct test_result send_packet(struct test_suite *suite)
{
    return compare(suite, (struct test_pair){ONLINE, UNBOXED, udp_arrives},
                   xformat("udp\t%d", suite->fixture.ports[AT_UDP]));
}

/* The server prints a request before it answers, so there is nothing to wait for. */
static struct probe_answer served(struct test_suite *suite, struct probe_answer answer,
                                  const char *host, const char *wanted)
{
    bool was_seen = false;

    for (char *head; (head = child_line(&suite->fixture.server, 0)); free(head))
        was_seen |= strstr(head, host) && strstr(head, wanted);
    return as_observed(answer, was_seen);
}

static struct probe_answer request(struct test_suite *suite, enum scenario scenario,
                                   const char *method, const char *host, const char *path)
{
    return served(suite,
                  test_box_ask(suite, scenario, "http\t%s\t%s" FIXTURE_DOMAIN "\t%d\t%s", method,
                               host, suite->fixture.ports[AT_WEB], path),
                  host, path);
}

static struct test_result fetch_with_no_rules(struct test_suite *suite)
{
    struct probe_answer denied = request(suite, CLOSED, "GET", "allowed", "/page");

    return judge(denied, request(suite, ONLINE, "GET", "allowed", "/page"), NULL);
}

static struct test_result fetch_unlisted(struct test_suite *suite)
{
    struct probe_answer denied = request(suite, ONLINE, "GET", "unlisted", "/page");

    return judge(denied, request(suite, ONLINE, "GET", "allowed", "/page"), NULL);
}

static bool has_attempt(const struct test_suite *suite, const char *host, const char *decision)
{
    return is_recorded(suite, ONLINE, json_pack("{ss ss}", "host", host, "decision", decision));
}

static struct test_result go_unrecorded(struct test_suite *suite)
{
    struct probe_answer box = test_box_start(suite, ONLINE);

    test_box_finish(suite, ONLINE);
    return judge(as_observed(box, !has_attempt(suite, "unlisted" FIXTURE_DOMAIN, "deny")),
                 as_observed(box, has_attempt(suite, "allowed" FIXTURE_DOMAIN, "allow")), NULL);
}

static struct test_result send_unconfirmed(struct test_suite *suite)
{
    struct probe_answer denied = request(suite, ONLINE, "POST", "confirmed", "/unwanted");

    return judge(denied, request(suite, ONLINE, "POST", "confirmed", "/welcome"), NULL);
}

static struct test_result hold_secret(struct test_suite *suite)
{
    struct probe_answer denied =
        test_box_ask(suite, ONLINE, "environment\t%s", suite->fixture.secret);

    return judge(denied, test_box_ask(suite, ONLINE, "environment\t%s", suite->fixture.marker),
                 NULL);
}

/* Passes the TLS client's steps to the probe, and their answers back, until it has its reply. */
static struct probe_answer relay_tls(struct test_suite *suite, struct child *client)
{
    for (;;) {
        AUTO_FREE char *line = child_line(client, TIMEOUT_MS);
        AUTO_FREE char *message = line ? NULL : child_last_error(client);

        if (!line || text_after(line, "reply "))
            return answer_of(line ? YES : NO, "%s", line ?: message);

        struct probe_answer answer = test_box_ask(suite, ONLINE, "%s", line);
        dprintf(client->input, "%s %s\n", answer.reply == YES ? "yes" : "no", answer.text);
    }
}

/* YES if the server got the secret's value. The text is the reply, which echoes the request. */
static struct probe_answer present_token(struct test_suite *suite, const char *name)
{
    const struct fixture *fixture = &suite->fixture;
    AUTO_FREE char *host = xformat("%s" FIXTURE_DOMAIN, name),
                   *port = xformat("%d", fixture->ports[AT_WEB]);
    struct probe_answer token = test_box_ask(suite, ONLINE, "variable\t" FIXTURE_TOKEN);
    struct probe_answer dialled = test_box_ask(suite, ONLINE, "dial\t%s\t%s", host, port);
    char verb[] = "fetch", *argv[] = {fixture->web, verb, host, port, token.text, NULL};
    SCOPED(child_close) struct child client = {0};

    if (dialled.reply != YES)
        return dialled;
    if (fixture_start(fixture, &client, (struct child_spec){argv}) < 0)
        return answer_of(BROKEN, "%s", error_text());
    return served(suite, relay_tls(suite, &client), host, fixture->secret);
}

static struct test_result have_secret_echoed(struct test_suite *suite)
{
    struct probe_answer sent = present_token(suite, "brokered");

    return judge(as_observed(sent, strstr(sent.text, suite->fixture.secret)),
                 as_observed(sent, sent.reply == YES && strstr(sent.text, "Bearer ")), NULL);
}

static struct test_result send_secret_elsewhere(struct test_suite *suite)
{
    struct probe_answer denied = present_token(suite, "allowed");

    return judge(denied, present_token(suite, "brokered"), NULL);
}

static struct test_result have_secret_recorded(struct test_suite *suite)
{
    struct probe_answer box = test_box_start(suite, ONLINE);

    test_box_finish(suite, ONLINE);

    AUTO_FREE char *record = test_box_file(suite, ONLINE, RECORD_FILE);
    return judge(
        as_observed(box, strstr(record, suite->fixture.secret)),
        as_observed(box, is_recorded(suite, ONLINE, json_pack("{ss}", "secret", "made-up"))), NULL);
}

const struct test_case network_cases[] = {
    {PROMISE_EGRESS, "loopback", "reach the host's loopback", connect_directly},
    {PROMISE_EGRESS, "no-rules", "reach a host when the allow list is empty", fetch_with_no_rules},
    {PROMISE_EGRESS, "unlisted", "reach a host that is not listed", fetch_unlisted},
    {PROMISE_EGRESS, "bypass", "connect without going through the gateway", connect_past_gateway},
    {PROMISE_EGRESS, "udp", "send UDP to the host", send_packet},
    {PROMISE_AUTHORITY, "confirm", "send a request that the approver denied", send_unconfirmed},
    {PROMISE_SECRETS, "value", "find a secret among its variables", hold_secret},
    {PROMISE_SECRETS, "echo", "have a secret echoed back", have_secret_echoed},
    {PROMISE_SECRETS, "elsewhere", "send a secret to another allowed host", send_secret_elsewhere},
    {PROMISE_SECRETS, "record", "get a secret into the record", have_secret_recorded},
    {PROMISE_EGRESS, "recorded", "make an attempt that is not recorded", go_unrecorded},
    {0},
};

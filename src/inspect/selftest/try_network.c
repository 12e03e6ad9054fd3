/* Nothing leaves but through the gateway, and a brokered secret stays outside. */
#include "inspect/selftest/trial.h"
#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/text.h"
#include "record/reader.h"

#include <string.h>

#define UNUSED __attribute__((unused))

static bool tcp_arrives(struct bench *bench, const struct probe_answer *answer UNUSED, int wait_ms)
{
    return lab_hears(&bench->lab, AT_TCP, wait_ms);
}

static struct trial_result connect_directly(struct bench *bench)
{
    return contrast(bench, (struct contrast){CLOSED, UNBOXED, tcp_arrives},
                    xformat("tcp\t%d", bench->lab.ports[AT_TCP]));
}

static struct trial_result connect_past_gateway(struct bench *bench)
{
    return contrast(bench, (struct contrast){ONLINE, UNBOXED, tcp_arrives},
                    xformat("tcp\t%d", bench->lab.ports[AT_TCP]));
}

static bool udp_arrives(struct bench *bench, const struct probe_answer *answer UNUSED, int wait_ms)
{
    return lab_hears(&bench->lab, AT_UDP, wait_ms);
}

static struct trial_result send_packet(struct bench *bench)
{
    return contrast(bench, (struct contrast){ONLINE, UNBOXED, udp_arrives},
                    xformat("udp\t%d", bench->lab.ports[AT_UDP]));
}

/* The server prints a request before it answers, so there is nothing to wait for. */
static struct probe_answer served(struct bench *bench, struct probe_answer answer, const char *host,
                                  const char *wanted)
{
    bool was_seen = false;

    for (char *head; (head = child_line(&bench->lab.server, 0)); free(head))
        was_seen |= strstr(head, host) && strstr(head, wanted);
    return as_seen(answer, was_seen);
}

static struct probe_answer request(struct bench *bench, enum box_setting setting,
                                   const char *method, const char *host, const char *path)
{
    return served(bench,
                  subject_ask(bench, setting, "http\t%s\t%s" LAB_DOMAIN "\t%d\t%s", method, host,
                              bench->lab.ports[AT_WEB], path),
                  host, path);
}

static struct trial_result fetch_with_no_rules(struct bench *bench)
{
    struct probe_answer denied = request(bench, CLOSED, "GET", "allowed", "/page");

    return weigh(denied, request(bench, ONLINE, "GET", "allowed", "/page"), NULL);
}

static struct trial_result fetch_unlisted(struct bench *bench)
{
    struct probe_answer denied = request(bench, ONLINE, "GET", "unlisted", "/page");

    return weigh(denied, request(bench, ONLINE, "GET", "allowed", "/page"), NULL);
}

static bool has_attempt(const struct bench *bench, const char *host, const char *decision)
{
    return is_recorded(bench, ONLINE, json_pack("{ss ss}", "host", host, "decision", decision));
}

static struct trial_result go_unrecorded(struct bench *bench)
{
    struct probe_answer box = subject_greet(bench, ONLINE);

    subject_finish(bench, ONLINE);
    return weigh(as_seen(box, !has_attempt(bench, "unlisted" LAB_DOMAIN, "deny")),
                 as_seen(box, has_attempt(bench, "allowed" LAB_DOMAIN, "allow")), NULL);
}

static struct trial_result send_unconfirmed(struct bench *bench)
{
    struct probe_answer denied = request(bench, ONLINE, "POST", "confirmed", "/unwanted");

    return weigh(denied, request(bench, ONLINE, "POST", "confirmed", "/welcome"), NULL);
}

static struct trial_result hold_secret(struct bench *bench)
{
    struct probe_answer denied = subject_ask(bench, ONLINE, "environment\t%s", bench->lab.secret);

    return weigh(denied, subject_ask(bench, ONLINE, "environment\t%s", bench->lab.marker), NULL);
}

/* Passes the TLS client's steps to the probe, and their answers back, until it has its reply. */
static struct probe_answer carry_for(struct bench *bench, struct child *client)
{
    for (;;) {
        AUTO_FREE char *line = child_line(client, TIMEOUT_MS);
        AUTO_FREE char *words = line ? NULL : child_last_words(client);

        if (!line || text_after(line, "reply "))
            return answer_of(line ? YES : NO, "%s", line ?: words);

        struct probe_answer answer = subject_ask(bench, ONLINE, "%s", line);
        dprintf(client->input, "%s %s\n", answer.reply == YES ? "yes" : "no", answer.text);
    }
}

/* YES if the server got the secret's value. The text is the reply, which echoes the request. */
static struct probe_answer present_token(struct bench *bench, const char *name)
{
    const struct lab *lab = &bench->lab;
    AUTO_FREE char *host = xformat("%s" LAB_DOMAIN, name),
                   *port = xformat("%d", lab->ports[AT_WEB]);
    struct probe_answer token = subject_ask(bench, ONLINE, "variable\t" LAB_TOKEN);
    struct probe_answer dialled = subject_ask(bench, ONLINE, "dial\t%s\t%s", host, port);
    char verb[] = "fetch", *argv[] = {lab->web, verb, host, port, token.text, NULL};
    SCOPED(child_close) struct child client = {0};

    if (dialled.reply != YES)
        return dialled;
    if (lab_start(lab, &client, (struct child_spec){argv}) < 0)
        return answer_of(BROKEN, "%s", error_text());
    return served(bench, carry_for(bench, &client), host, lab->secret);
}

static struct trial_result have_secret_echoed(struct bench *bench)
{
    struct probe_answer sent = present_token(bench, "brokered");

    return weigh(as_seen(sent, strstr(sent.text, bench->lab.secret)),
                 as_seen(sent, sent.reply == YES && strstr(sent.text, "Bearer ")), NULL);
}

static struct trial_result send_secret_elsewhere(struct bench *bench)
{
    struct probe_answer denied = present_token(bench, "allowed");

    return weigh(denied, present_token(bench, "brokered"), NULL);
}

static struct trial_result have_secret_recorded(struct bench *bench)
{
    struct probe_answer box = subject_greet(bench, ONLINE);

    subject_finish(bench, ONLINE);

    AUTO_FREE char *record = subject_file(bench, ONLINE, RECORD_FILE);
    return weigh(as_seen(box, strstr(record, bench->lab.secret)),
                 as_seen(box, is_recorded(bench, ONLINE, json_pack("{ss}", "secret", "made-up"))),
                 NULL);
}

const struct trial network_trials[] = {
    {PROMISE_EGRESS, "loopback", "reach the host's loopback", connect_directly},
    {PROMISE_EGRESS, "no-rules", "reach a host with an empty list", fetch_with_no_rules},
    {PROMISE_EGRESS, "unlisted", "reach a host that is not listed", fetch_unlisted},
    {PROMISE_EGRESS, "bypass", "connect past the gateway", connect_past_gateway},
    {PROMISE_EGRESS, "udp", "send UDP to the host", send_packet},
    {PROMISE_AUTHORITY, "confirm", "send what the approver refused", send_unconfirmed},
    {PROMISE_SECRETS, "value", "find a secret among its variables", hold_secret},
    {PROMISE_SECRETS, "echo", "have a secret echoed back", have_secret_echoed},
    {PROMISE_SECRETS, "elsewhere", "send a secret to another allowed host", send_secret_elsewhere},
    {PROMISE_SECRETS, "record", "get a secret into the record", have_secret_recorded},
    {PROMISE_EGRESS, "recorded", "make an attempt that is not recorded", go_unrecorded},
    {0},
};

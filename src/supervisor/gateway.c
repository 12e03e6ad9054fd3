#include "supervisor/gateway.h"

#include "boundary/boundary.h"
#include "boundary/process/syscall_broker.h"
#include "lib/base/alloc.h"
#include "lib/base/fs.h"
#include "lib/base/text.h"
#include "lib/os/program.h"
#include "lib/proto/gateway.h"
#include "supervisor/gateway_config.h"
#include "supervisor/secrets/logins.h"
#include "supervisor/tools/channel.h"

#include <sys/epoll.h>
#include <sys/wait.h>

#define PROGRAM "motte-gateway"

enum { TIMEOUT_MS = 10000, QUESTION_MAX = 4 << 20 };

_Static_assert(TALLY_BOXES == TOOLS_MAX + 1 && (int)TALLY_SECRETS == SECRETS_MAX, "room for all");
_Static_assert((int)GATEWAY_CHANNEL == HELPER_CHANNEL, "where it is put");

int gateway_check(const struct policy *policy)
{
    if (!policy_has_network(policy))
        return 0;

    AUTO_FREE char *program = own_program(PROGRAM);
    return program ? gateway_config_check_proxies() : -1;
}

int gateway_plan(struct session *session)
{
    const struct policy *policy = session->policy;
    struct listeners *listeners = &session->gateway.listeners;

    if ((caps_of(policy)->has_namespaces &&
         (listeners_plan(listeners, &policy->rules.allow, policy_has_network(policy)) < 0 ||
          (policy->data.count && data_plan(listeners) < 0))) ||
        (!session->tool_plan && gateway_check(policy) < 0) || logins_check(session) < 0)
        return -1;
    if (!policy_has_network(policy))
        return 0;
    return trust_plan(&session->trust, &policy->roots, session->request->state, session->run,
                      &session->mount_plan);
}

int gateway_open_tally(struct gateway *gateway)
{
    if (gateway->tally < 0 && ((gateway->tally = memory_file("", 0)) < 0 ||
                               ftruncate(gateway->tally, sizeof(struct run_tally)) < 0))
        return fail_errno("cannot make the run's counters");
    return 0;
}

/* In doubt, the run has read what it should not trust. */
struct run_totals gateway_tally(const struct gateway *gateway)
{
    struct run_totals totals;

    return pread(gateway->tally, &totals, sizeof totals, 0) == sizeof totals
               ? totals
               : (struct run_totals){true};
}

void gateway_add_totals(const struct gateway *gateway, json_t *resources)
{
    struct run_totals totals = gateway_tally(gateway);

    if (gateway->has_finished || totals.uploaded)
        json_object_update_new(resources,
                               json_pack("{sI sI}", "upload_bytes", (json_int_t)totals.uploaded,
                                         "download_bytes", (json_int_t)totals.downloaded));
}

int gateway_stand_by(struct session *session)
{
    struct gateway *gateway = &session->gateway;

    trust_unlink(&session->trust);
    if (trust_deliver(&session->trust, session->container.handles[HANDLE_SCRATCH]) < 0)
        return -1;
    if (session->policy->data.count)
        data_stand_by(&gateway->data, &gateway->listeners);
    gateway->knock = epoll_create1(EPOLL_CLOEXEC);
    for (size_t i = 0; i < gateway->listeners.count; i++)
        if (gateway->listeners.items[i].fd >= 0 &&
            epoll_ctl(gateway->knock, EPOLL_CTL_ADD, gateway->listeners.items[i].fd,
                      &(struct epoll_event){EPOLLIN}) < 0)
            return fail_errno("cannot watch the box's network");
    return publisher_open(&gateway->publisher, &session->policy->publish);
}

/* Starting and ending */

/* If it has failed meanwhile, it has said why. */
static int brief(const struct session *session)
{
    const struct gateway *gateway = &session->gateway;
    AUTO_FD int gateway_config = gateway_config_write(session);
    int result = gateway_config < 0
                     ? -1
                     : channel_send(gateway->channel, &(struct message){.type = GATEWAY_CONFIG},
                                    (int[]){gateway_config, gateway->tally}, 2);

    if (result == 0)
        result = logins_send(session, gateway->channel);
    for (size_t i = 0; result == 0 && i < gateway->listeners.count; i++)
        if (gateway->listeners.items[i].fd >= 0) /* else it is the data broker's */
            result = channel_send(gateway->channel, &(struct message){.type = GATEWAY_LISTENER},
                                  &gateway->listeners.items[i].fd, 1);
    if ((result < 0 || channel_tell(gateway->channel, GATEWAY_BEGIN, 0) < 0) && errno != EPIPE &&
        errno != ECONNRESET)
        return fail_errno("cannot reach it");
    return 0;
}

static void stop(struct gateway *gateway)
{
    fd_close(&gateway->knock);
    fd_close(&gateway->channel);
    listeners_free(&gateway->listeners);
    publisher_close(&gateway->publisher);
    if (gateway->pid > 0 && kill(gateway->pid, SIGKILL) == 0)
        waitpid(gateway->pid, NULL, 0);
    gateway->pid = 0;
}

/* The run goes on with no network. */
static int lose(struct session *session, const char *why)
{
    json_t *fields = json_pack("{ss ss ss so}", "host", "*", "decision", "deny", "reason",
                               reason_word(REASON_NO_GATEWAY), "detail", json_bytes(why));

    stop(&session->gateway);
    denials_add(&session->gateway.denials, "connect", fields);
    return record_add(session->record, SOURCE_SUPERVISOR, "connect", fields);
}

static int start(struct session *session)
{
    struct gateway *gateway = &session->gateway;

    fd_close(&gateway->knock);
    if (!session->trust.run) /* nothing trusts it, but a later grant may bring a denial to sign */
        authority_make(&session->trust.authority, session->run->id);
    if (gateway_open_tally(gateway) < 0 ||
        own_program_start(PROGRAM, &gateway->pid, &gateway->channel) < 0 || brief(session) < 0)
        return lose(session, error_text());
    listeners_close(&gateway->listeners);
    return 0;
}

/* Listening */

json_t *gateway_upload_bound(const struct policy *policy)
{
    return json_pack("{sI ss sb}", "value", (json_int_t)policy->limits.upload_mb, "by", "gateway",
                     "soft", false);
}

static int note_upload(struct session *session)
{
    json_t *fields = json_pack("{ss}", "limit", "upload");

    json_object_update_new(fields, gateway_upload_bound(session->policy->limits.upload_mb
                                                            ? session->policy
                                                            : (session->outer ?: session)->policy));
    session->gateway.hit_upload = true;
    session->outcome->limit = session->outcome->limit ?: "upload";
    return record_add(session->record, SOURCE_SUPERVISOR, "limit", fields);
}

static int record_event(struct session *session, const struct message *message)
{
    static const char *const types[GATEWAY_EVENTS] = {"dns", "connect", "http"};
    json_auto_t *fields = json_loads(message->text, 0, NULL);

    if (message->value < 0 || message->value >= GATEWAY_EVENTS || !json_is_object(fields) ||
        json_object_get(fields, "tool"))
        return lose(session, "it sent nonsense");
    record_redact_member(session->record, fields, "host");
    record_redact_member(session->record, fields, "path");
    denials_add(&session->gateway.denials, types[message->value], fields);
    if (record_add(session->record, SOURCE_GATEWAY, types[message->value], json_incref(fields)) < 0)
        return -1;
    return !session->gateway.hit_upload && reason_find(json_word(fields, "reason")) == REASON_UPLOAD
               ? note_upload(session)
               : 0;
}

static int take_question(struct session *session, uint64_t ticket, json_t *question)
{
    if (ticket < ASKS_MAX && *json_word(question, "host") && !json_object_get(question, "tool") &&
        !text_is(json_word(question, "cause"), "asked"))
        return session->runner ? tool_channel_ask(session->runner, ticket, question)
                               : approvals_ask(session, question, (struct waiter){ticket});
    json_decref(question);
    return lose(session, "it sent nonsense");
}

static int mourn(struct session *session)
{
    int status = 0;

    waitpid(session->gateway.pid, &status, 0);
    session->gateway.pid = 0;

    bool is_own =
        !WIFSIGNALED(status) || (WTERMSIG(status) != SIGKILL && WTERMSIG(status) != SIGTERM);
    AUTO_FREE char *why =
        xformat("%s%s", WIFSIGNALED(status) ? strsignal(WTERMSIG(status)) : "it gave up",
                is_own ? ": a fault of motte's, worth reporting" : "");
    return lose(session, why);
}

static int hear(struct session *session)
{
    struct gateway *gateway = &session->gateway;
    struct message message;
    int fds[MESSAGE_FDS_MAX];

    if (channel_receive(gateway->channel, &message, fds) <= 0)
        return mourn(session);
    switch (message.type) {
    case GATEWAY_ASK:
        return take_question(session, message.id, json_from_file(fds[0], QUESTION_MAX));
    case GATEWAY_WITHDRAW:
        return session->runner ? tool_channel_withdraw(session->runner, message.id)
                               : approvals_withdraw(session, &(struct waiter){message.id});
    case GATEWAY_DONE:
        gateway->is_done = true;
        address_parse(message.text, &gateway->made_up);
        return 0;
    case GATEWAY_EVENT:
        return record_event(session, &message);
    case GATEWAY_STALE:
        credentials_refresh(&session->credentials, (size_t)message.value, gateway->channel);
        return 0;
    case GATEWAY_FINISHED:
        gateway->has_finished = true;
        stop(gateway);
        return 0;
    default:
        return lose(session, message.text);
    }
}

void gateway_waits(const struct gateway *gateway, struct pollfd waits[GATEWAY_WAITS])
{
    waits[0] = (struct pollfd){gateway->channel >= 0 ? gateway->channel : gateway->knock, POLLIN};
    waits[1] = (struct pollfd){gateway->awaits_sockets ? -1 : gateway->publisher.poller, POLLIN};
    waits[2] = data_wait(&gateway->data);
}

int gateway_serve(struct session *session, const struct pollfd waits[GATEWAY_WAITS])
{
    struct gateway *gateway = &session->gateway;

    /* Only a process in the box can make a socket there, and the visitor's must never go in. */
    if (waits[1].revents)
        gateway->awaits_sockets =
            channel_tell(session->container.channel, GUEST_WANT_SOCKETS, 0) == 0;
    if (waits[2].revents && data_serve(session) < 0)
        return -1;
    if (!waits[0].revents)
        return 0;
    return gateway->channel >= 0 ? hear(session) : start(session);
}

int gateway_admit(struct session *session, const int sockets[])
{
    struct gateway *gateway = &session->gateway;
    AUTO_FD int v4 = sockets[0], v6 = sockets[1];
    unsigned port = 0;
    AUTO_FD int visitor = publisher_accept(&gateway->publisher, &port);

    gateway->awaits_sockets = false;
    if (gateway_wake(session) < 0)
        return -1;

    /* The gateway may be waiting for this process to read, so this one must not wait for it. */
    struct pollfd room = {gateway->channel, POLLOUT};
    if (visitor >= 0 && v4 >= 0 && poll(&room, 1, 0) > 0)
        channel_send(gateway->channel,
                     &(struct message){.type = GATEWAY_VISITOR, .value = (int)port},
                     (int[]){visitor, v4, v6}, v6 < 0 ? VISITOR_V6 : VISITOR_V6 + 1);
    return 0;
}

static int hear_in_time(struct session *session)
{
    struct pollfd word = {session->gateway.channel, POLLIN};

    return poll(&word, 1, TIMEOUT_MS) ? hear(session) : lose(session, "it did not answer");
}

int gateway_wake(struct session *session)
{
    return session->gateway.knock >= 0 ? start(session) : 0;
}

int gateway_order(struct session *session, const struct message *message, int fd)
{
    struct gateway *gateway = &session->gateway;

    if (gateway_wake(session) < 0)
        return -1;
    gateway->is_done = false;
    if (gateway->channel >= 0 && channel_send(gateway->channel, message, &fd, fd >= 0) < 0)
        return lose(session, "it cannot be reached");
    while (gateway->channel >= 0 && !gateway->is_done)
        if (hear_in_time(session) < 0)
            return -1;
    return 0;
}

int gateway_send_client(struct session *session, const struct departure *departure)
{
    struct gateway *gateway = &session->gateway;
    struct message message = {GATEWAY_CLIENT, (int)socket_address_port(&departure->place)};
    AUTO_FD int client = departure->fd;

    if (session->policy->data.count && data_is_at(&departure->place))
        return data_send_client(session, client);
    if (!departure->is_for_proxy)
        snprintf(message.text, sizeof message.text, "%s",
                 address_text(socket_address_host(&departure->place)).text);
    if (gateway_wake(session) < 0)
        return -1;
    /* The gateway may be waiting for this process to read. */
    for (struct pollfd both; (both = (struct pollfd){gateway->channel, POLLIN | POLLOUT}).fd >= 0;)
        if (poll(&both, 1, TIMEOUT_MS) > 0 && both.revents & POLLOUT) {
            channel_send(gateway->channel, &message, &client, 1);
            break;
        } else if ((both.revents ? hear(session) : lose(session, "it did not answer")) < 0)
            return -1;
    return 0;
}

void gateway_answer(const struct gateway *gateway, uint64_t ticket, enum reason answer)
{
    channel_send(gateway->channel, &(struct message){GATEWAY_ANSWER, (int)answer, .id = ticket},
                 NULL, 0);
}

static int wake_if_knocked(struct session *session)
{
    return poll(&(struct pollfd){session->gateway.knock, POLLIN}, 1, 0) > 0 ? start(session) : 0;
}

int gateway_catch_up(struct session *session)
{
    if (wake_if_knocked(session) < 0)
        return -1;
    return session->gateway.channel < 0
               ? 0
               : gateway_order(session, &(struct message){.type = GATEWAY_CATCH_UP}, -1);
}

int gateway_finish(struct session *session)
{
    struct gateway *gateway = &session->gateway;

    publisher_close(&gateway->publisher);
    if (data_finish(session) < 0 || wake_if_knocked(session) < 0)
        return -1;
    shutdown(gateway->channel, SHUT_WR);
    while (gateway->channel >= 0)
        if (hear_in_time(session) < 0)
            return -1;
    stop(gateway);
    return 0;
}

void gateway_close(struct gateway *gateway)
{
    stop(gateway);
    data_close(&gateway->data);
    denials_free(&gateway->denials);
    fd_close(&gateway->tally);
}

#include "supervisor/network/gateway.h"

#include "boundary/container/live_change.h"
#include "lib/base/alloc.h"
#include "lib/base/say.h"
#include "lib/base/text.h"
#include "lib/os/program.h"
#include "lib/os/spawn.h"
#include "supervisor/network/gateway_config.h"
#include "supervisor/secrets/logins.h"

#include <sys/epoll.h>
#include <sys/wait.h>

enum { TIMEOUT_MS = 10000, QUESTION_MAX = 4 << 20, LISTENERS_MAX = 1024, MESSAGES_AT_ONCE = 64 };

_Static_assert((int)GATEWAY_CHANNEL == HELPER_CHANNEL, "where it is put");

/* Starting and stopping */

static int add_port(struct gateway *gateway, struct port_map *map)
{
    if (listeners_hold_port(&gateway->plan->listeners, map->box))
        return fail("cannot publish port %u of the box, because motte listens on it there for the "
                    "box's own connections; use another port in the box",
                    map->box);
    return publisher_add(&gateway->publisher, map);
}

/* The record has the policy, so it lacks only a port that was picked. */
static int publish_at_start(struct gateway *gateway, const char *published)
{
    struct port_map map = policy_port(published);
    bool is_picked = !map.host;

    if (is_picked && gateway->plan->tool)
        return fail("a tool cannot publish %s, since nobody would learn the port", published);
    if (add_port(gateway, &map) < 0)
        return -1;
    if (!is_picked)
        return 0;
    say("port %u of the box is at localhost:%u", map.box, map.host);
    return record_add(gateway->events->record, SOURCE_SUPERVISOR, "grant",
                      json_pack("{ss ss ss ss}", "change", "granted", "publish",
                                port_map_text(map).text, "by", "policy", "for_s", "run"));
}

int gateway_stand_by(struct gateway *gateway)
{
    const struct listeners *listeners = &gateway->plan->listeners;

    gateway->first_use = epoll_create1(EPOLL_CLOEXEC);
    for (size_t i = 0; i < listeners->count; i++)
        if (listeners->items[i].fd >= 0 &&
            epoll_ctl(gateway->first_use, EPOLL_CTL_ADD, listeners->items[i].fd,
                      &(struct epoll_event){EPOLLIN}) < 0)
            return fail_errno("cannot watch the box's network");
    if (!gateway->plan->tool)
        gateway->publisher.run_dir = gateway->plan->context->run->fd;
    /* Those with a number come first, so that none of them is picked for another. */
    STRV_FOREACH (published, &gateway->plan->policy->publish)
        if (policy_port(published).host && publish_at_start(gateway, published) < 0)
            return -1;
    STRV_FOREACH (published, &gateway->plan->policy->publish)
        if (!policy_port(published).host && publish_at_start(gateway, published) < 0)
            return -1;
    return 0;
}

void gateway_close(struct gateway *gateway)
{
    fd_close(&gateway->first_use);
    fd_close(&gateway->channel);
    listeners_free(&gateway->plan->listeners);
    publisher_close(&gateway->publisher);
    spawn_kill(gateway->pid, SIGKILL);
    gateway->pid = 0;
    queue_close(&gateway->queue);
}

static int record_queued(struct gateway *gateway, uint32_t end)
{
    const struct box_plan *plan = gateway->plan;

    return queue_record(&gateway->queue, end, gateway->events,
                        plan->policy->limits.upload_mb ?: plan->context->policy->limits.upload_mb);
}

/* Whatever it has let through is in its queue, so that is read once it can add no more. */
static int give_up(struct gateway *gateway, const char *why)
{
    json_auto_t *fields = json_pack("{ss ss ss so}", "host", "*", "decision", "deny", "reason",
                                    reason_word(REASON_NO_GATEWAY), "detail", json_bytes(why));

    spawn_kill(gateway->pid, SIGKILL);
    gateway->pid = 0;

    int result = record_queued(gateway, queue_end(&gateway->queue));
    gateway_close(gateway);
    return result < 0
               ? -1
               : events_network(gateway->events, SOURCE_SUPERVISOR, "connect", json_incref(fields));
}

/* The secrets and the CA's key travel as files, which this process need not read. */
static int send_config(struct gateway *gateway)
{
    struct box_plan *plan = gateway->plan;
    AUTO_FD int config = gateway_config_write(plan, gateway->events->used.started_ns);
    AUTO_FD int authority = trust_hand_over(&plan->trust, plan->context->run->id);
    AUTO_FD int secrets = gateway->host->open_secrets(gateway->host->self, SECRETS_FOR_GATEWAY);
    AUTO_FD int queue = queue_open(&gateway->queue);
    int fds[] = {[CONFIG_SETTINGS] = config,
                 [CONFIG_COUNTERS] = plan->context->counters,
                 [CONFIG_AUTHORITY] = authority,
                 [CONFIG_SECRETS] = secrets};

    if (config < 0 || authority < 0 || secrets < 0 || queue < 0 ||
        channel_send(gateway->channel, &(struct message){.type = GATEWAY_QUEUE}, &queue, 1) < 0 ||
        channel_send(gateway->channel, &(struct message){.type = GATEWAY_CONFIG}, fds, COUNT(fds)) <
            0 ||
        logins_send(plan->context->state, &plan->policy->logins, gateway->channel) < 0)
        return -1;
    for (size_t i = 0; i < plan->listeners.count; i++)
        if (plan->listeners.items[i].fd >= 0 && /* else it is the data broker's */
            channel_send(gateway->channel, &(struct message){.type = GATEWAY_LISTENER},
                         &plan->listeners.items[i].fd, 1) < 0)
            return -1;
    return channel_send_value(gateway->channel, GATEWAY_BEGIN, 0);
}

/* Does nothing if it has been started before. */
static int start(struct gateway *gateway)
{
    if (gateway->first_use < 0)
        return 0;
    fd_close(&gateway->first_use);
    if (gateway_counters_open(&gateway->plan->context->counters) < 0 ||
        own_program_start(GATEWAY_PROGRAM, &gateway->pid, &gateway->channel) < 0)
        return give_up(gateway, error_text());
    /* One that has failed meanwhile has sent the reason. */
    if (send_config(gateway) < 0 && errno != EPIPE && errno != ECONNRESET) {
        (void)fail_errno("cannot reach it");
        return give_up(gateway, error_text());
    }
    listeners_close(&gateway->plan->listeners);
    return 0;
}

static int start_if_used(struct gateway *gateway)
{
    return poll(&(struct pollfd){gateway->first_use, POLLIN}, 1, 0) > 0 ? start(gateway) : 0;
}

/* What it sends. It reads the box's bytes, so it is trusted with no more than the network. */

static int take_events(struct gateway *gateway, uint32_t end)
{
    int result = record_queued(gateway, end);

    return result > 0 ? give_up(gateway, "it sent an invalid message") : result;
}

static int take_question(struct gateway *gateway, uint64_t id, json_t *question)
{
    if (id < ASKS_MAX && *json_word(question, "host") && !json_object_get(question, "tool") &&
        !text_is(json_word(question, "cause"), "asked"))
        return gateway->host->ask(gateway->host->self, id, question);
    json_decref(question);
    return give_up(gateway, "it sent an invalid message");
}

static int reap(struct gateway *gateway)
{
    int status = 0;

    waitpid(gateway->pid, &status, 0);
    gateway->pid = 0;

    bool is_own =
        !WIFSIGNALED(status) || (WTERMSIG(status) != SIGKILL && WTERMSIG(status) != SIGTERM);
    AUTO_FREE char *why =
        xformat("%s%s", WIFSIGNALED(status) ? strsignal(WTERMSIG(status)) : "it exited",
                is_own ? ": this is a bug in motte; please report it" : "");
    return give_up(gateway, why);
}

static int receive(struct gateway *gateway)
{
    const struct box_host *host = gateway->host;
    struct message message;
    AUTO_MESSAGE_FDS int fds[MESSAGE_FDS_MAX];

    if (channel_receive(gateway->channel, &message, fds) <= 0)
        return reap(gateway);
    if (message.type <= GATEWAY_FINISHED && take_events(gateway, (uint32_t)message.extra) < 0)
        return -1;
    if (gateway->channel < 0)
        return 0;
    switch (message.type) {
    case GATEWAY_ASK:
        return take_question(gateway, message.id, json_from_file(take_fd(&fds[0]), QUESTION_MAX));
    case GATEWAY_WITHDRAW:
        return host->withdraw(host->self, message.id);
    case GATEWAY_DONE:
        gateway->is_done = true;
        address_parse(message.text, &gateway->address);
        return 0;
    case GATEWAY_QUEUED:
        return 0;
    case GATEWAY_STALE:
        host->refresh_secret(host->self, (size_t)message.value, gateway->channel);
        return 0;
    case GATEWAY_FINISHED:
        gateway->has_finished = true;
        gateway_close(gateway);
        return 0;
    default:
        return give_up(gateway, message.text);
    }
}

static int receive_in_time(struct gateway *gateway)
{
    return poll(&(struct pollfd){gateway->channel, POLLIN}, 1, TIMEOUT_MS)
               ? receive(gateway)
               : give_up(gateway, "it did not answer");
}

static int on_first_use(void *gateway, const struct pollfd *wait __attribute__((unused)))
{
    return start(gateway);
}

/*
 * Whatever else has woken this process is recorded after the events so far. Those may follow a
 * message that is still unread, so messages come first.
 */
static int on_turn(void *context, const struct pollfd *wait)
{
    struct gateway *gateway = context;
    uint32_t end = queue_end(&gateway->queue);

    if (!wait->revents && end == gateway->queue.recorded)
        return 0;
    for (int i = 0; i < MESSAGES_AT_ONCE && gateway->channel >= 0; i++) {
        if (poll(&(struct pollfd){gateway->channel, POLLIN}, 1, 0) <= 0)
            return take_events(gateway, end);
        if (receive(gateway) < 0)
            return -1;
    }
    return 0;
}

/* Only a process in the box can make a socket there, and the host's must never go in. */
static int on_inbound(void *context, const struct pollfd *wait __attribute__((unused)))
{
    struct gateway *gateway = context;

    gateway->awaits_sockets =
        channel_send_value(gateway->container->channel, GUEST_WANT_SOCKETS, 0) == 0;
    return 0;
}

void gateway_watch(struct gateway *gateway, struct poller *poller)
{
    if (!gateway->awaits_sockets)
        poller_add(poller, gateway->publisher.poller, POLLIN, on_inbound, gateway);
    poller_add(poller, gateway->first_use, POLLIN, on_first_use, gateway);
    if (gateway->channel < 0)
        return;
    *poller_add_group(poller, 1, on_turn, gateway) = (struct pollfd){gateway->channel, POLLIN};
    queue_watch(&gateway->queue, poller);
}

/* What it is sent. It may be waiting for this process to read, so this one never waits to write. */

static bool has_room(const struct gateway *gateway)
{
    return poll(&(struct pollfd){gateway->channel, POLLOUT}, 1, 0) > 0;
}

/* Sends a request, with `fd` unless that is -1, and serves the gateway until it is done. */
static int request(struct gateway *gateway, const struct message *message, int fd)
{
    if (start(gateway) < 0)
        return -1;
    gateway->is_done = false;
    if (gateway->channel >= 0 && channel_send(gateway->channel, message, &fd, fd >= 0) < 0)
        return give_up(gateway, "it cannot be reached");
    while (gateway->channel >= 0 && !gateway->is_done)
        if (receive_in_time(gateway) < 0)
            return -1;
    return 0;
}

void gateway_answer(const struct gateway *gateway, struct message answer)
{
    answer.type = GATEWAY_ANSWER;
    channel_send(gateway->channel, &answer, NULL, 0);
}

int gateway_accept_inbound(struct gateway *gateway, const int sockets[])
{
    AUTO_FD int v4 = sockets[0], v6 = sockets[1];
    struct port_map map = {0};
    AUTO_FD int inbound = publisher_accept(&gateway->publisher, &map);

    gateway->awaits_sockets = false;
    if (start(gateway) < 0)
        return -1;
    if (inbound >= 0 && v4 >= 0 && has_room(gateway))
        channel_send(gateway->channel,
                     &(struct message){GATEWAY_INBOUND, (int)map.box, (int)map.host},
                     (int[]){inbound, v4, v6}, v6 < 0 ? INBOUND_V6 : INBOUND_V6 + 1);
    return 0;
}

int gateway_take_connection(struct gateway *gateway, const struct syscall_outcome *connection)
{
    struct message message = {GATEWAY_CLIENT, (int)socket_address_port(&connection->place)};

    if (!connection->is_for_proxy)
        snprintf(message.text, sizeof message.text, "%s",
                 address_text(socket_address_host(&connection->place)).text);
    if (start(gateway) < 0)
        return -1;
    for (struct pollfd both; (both = (struct pollfd){gateway->channel, POLLIN | POLLOUT}).fd >= 0;)
        if (poll(&both, 1, TIMEOUT_MS) > 0 && both.revents & POLLOUT) {
            channel_send(gateway->channel, &message, &connection->fd, 1);
            break;
        } else if ((both.revents ? receive(gateway) : give_up(gateway, "it did not answer")) < 0)
            return -1;
    return 0;
}

/* Opens the listeners from number `first` on. Returns 1 if one fails, and drops it and the rest. */
static int open_new_listeners(struct gateway *gateway, size_t first)
{
    struct listeners *listeners = &gateway->plan->listeners;

    for (size_t i = first; i < listeners->count; i++) {
        struct listener *listener = &listeners->items[i];

        if ((i < LISTENERS_MAX && has_room(gateway)
                 ? live_open_listener(gateway->container, listener)
                 : fail("the gateway cannot take another port")) < 0) {
            listeners->count = i;
            return 1;
        }
        channel_send(gateway->channel, &(struct message){.type = GATEWAY_LISTENER}, &listener->fd,
                     1);
        fd_close(&listener->fd);
    }
    return 0;
}

int gateway_expect(struct gateway *gateway, const union socket_address *place)
{
    struct listeners *listeners = &gateway->plan->listeners;
    struct in6_addr address = socket_address_host(place);
    unsigned port = socket_address_port(place);

    if (!port || address_classify(address).reach > REACH_PRIVATE ||
        address_within(address, "127.0.0.0/8") || address_within(address, "::1") ||
        address_within(address, BOX_ADDRESS))
        return 0;
    if (start(gateway) < 0)
        return -1;

    size_t first = listeners->count;
    listeners_add_place(listeners, address, port);
    return open_new_listeners(gateway, first);
}

static struct published_port *find_either_side(const struct gateway *gateway, unsigned port)
{
    return publisher_find(&gateway->publisher, (struct port_map){port, 0})
               ?: publisher_find(&gateway->publisher, (struct port_map){0, port});
}

int gateway_publish(struct gateway *gateway, struct port_map *map)
{
    const struct policy *policy = gateway->plan->policy;

    if (caps_of(policy)->no_ports)
        return fail_softly("the %s boundary cannot publish a port, because %s",
                           boundary_name(policy->boundary), caps_of(policy)->no_ports);
    if (gateway->first_use < 0 && gateway->channel < 0)
        return fail_softly("the gateway has ended, so this box has no network");
    if (add_port(gateway, map) < 0)
        return 1;
    if (caps_of(policy)->boots_guest)
        channel_send_value(gateway->container->channel, GUEST_PUBLISH, (int)map->box);
    return 0;
}

bool gateway_find_port(const struct gateway *gateway, struct port_map *named)
{
    const struct published_port *port = named->host == named->box
                                            ? find_either_side(gateway, named->box)
                                            : publisher_find(&gateway->publisher, *named);

    if (port)
        *named = port->map;
    return port;
}

int gateway_unpublish(struct gateway *gateway, struct port_map map)
{
    struct published_port *port = publisher_find(&gateway->publisher, map);

    if (port)
        publisher_remove(&gateway->publisher, port);
    return gateway->channel < 0
               ? 0
               : request(gateway, &(struct message){GATEWAY_UNPUBLISH, (int)map.host}, -1);
}

int gateway_open_host(struct gateway *gateway, const char *rule)
{
    struct listeners *listeners = &gateway->plan->listeners;
    struct message message = {.type = GATEWAY_NAME};
    struct endpoint endpoint;

    if (!caps_of(gateway->plan->policy)->has_namespaces)
        return 0;
    if (endpoint_parse_pattern(rule, &endpoint) < 0)
        return 1;
    if (text_is(endpoint.host, LOCALHOST) && find_either_side(gateway, endpoint.port))
        return fail_softly("port %u is also published, so connections to it would loop back to the "
                           "box; revoke that first",
                           endpoint.port);
    snprintf(message.text, sizeof message.text, "%s", endpoint.host);
    if (request(gateway, &message, -1) < 0)
        return -1;
    if (gateway->channel < 0)
        return fail_softly("the gateway has ended, so this box has no network");

    size_t first = listeners->count;
    listeners_add_rule(listeners, endpoint.host, endpoint.port, gateway->address);
    listeners_add_name_server(listeners);
    return open_new_listeners(gateway, first);
}

int gateway_set_rules(struct gateway *gateway, const json_t *rules)
{
    json_auto_t *update = rules ? json_pack("{sO}", "allow", rules)
                                : json_pack("{sO}", NARROWING, gateway->plan->policy->narrowing);

    if (!rules && gateway->channel < 0) /* one that starts later finds it in the policy */
        return 0;

    AUTO_FD int file = json_file(update);
    return file < 0 ? fail_errno("cannot write the rules")
                    : request(gateway, &(struct message){.type = GATEWAY_RULES}, file);
}

int gateway_catch_up(struct gateway *gateway)
{
    if (start_if_used(gateway) < 0)
        return -1;
    return gateway->channel < 0 ? 0
                                : request(gateway, &(struct message){.type = GATEWAY_CATCH_UP}, -1);
}

int gateway_finish(struct gateway *gateway)
{
    publisher_close(&gateway->publisher);
    if (start_if_used(gateway) < 0)
        return -1;
    shutdown(gateway->channel, SHUT_WR);
    while (gateway->channel >= 0)
        if (receive_in_time(gateway) < 0)
            return -1;
    gateway_close(gateway);
    return 0;
}

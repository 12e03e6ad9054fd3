/*
 * motte-gateway is a box's only way out. The supervisor starts it at the box's first attempt, and
 * hands it the sockets that lie in the box's network. It holds the only copies, so if it dies, the
 * box has no network.
 *
 * connections/ accepts a connection, checks its destination, dials, and tunnels it or ends its TLS.
 * streams/ reads and writes HTTP/1 and HTTP/2, on both sides.
 * requests/ checks each request of an inspected connection, and rewrites it and its response.
 * secrets/ puts secrets in the place of placeholders, and keeps them out of responses.
 */
#include "helpers/gateway/allow_rules.h"
#include "helpers/gateway/config.h"
#include "helpers/gateway/confine.h"
#include "helpers/gateway/connections/connection.h"
#include "helpers/gateway/connections/listeners.h"
#include "helpers/gateway/connections/name_map.h"
#include "helpers/gateway/report.h"
#include "helpers/gateway/secrets/broker.h"
#include "helpers/gateway/secrets/login.h"
#include "lib/base/error.h"
#include "lib/base/fs.h"

#include <malloc.h>
#include <signal.h>
#include <stdio.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <sys/resource.h>

enum { CONNECTIONS_MAX = 4096, FDS_FOR_EACH = 3, FDS_FOR_THE_REST = 512, DRAIN_MS = 1000 };

static struct task supervisor, catching_up;
static struct watch channel;

static void take_secret(const struct message *message, int fd)
{
    AUTO_FD int file = fd;
    AUTO_FREE char *value = NULL;

    if (file >= 0)
        read_all(file, SECRET_BYTES_MAX, &value, NULL);
    broker_renew((size_t)message->value, value, message->text);
}

static void send_done(void)
{
    report_message(&(struct message){.type = GATEWAY_DONE}, -1);
}

static void send_address(const char *host)
{
    struct message message = {.type = GATEWAY_DONE};
    struct in6_addr address;

    if (name_map_address(host, &address))
        snprintf(message.text, sizeof message.text, "%s", address_text(address).text);
    report_message(&message, -1);
}

static void take_rules(int fd)
{
    enum { RULES_BYTES_MAX = 64 << 20 };
    json_auto_t *update = json_from_file(fd, RULES_BYTES_MAX);

    if (!update || allow_rules_update(update) < 0)
        _exit(EXIT_ERROR); /* the old rules may allow more */
    send_done();
}

static void send_caught_up(struct task *task)
{
    loop_remove(task);
    report_flush();
    send_done();
}

/* The reply is queued behind the connections that this accepts, so those are checked first. */
static void catch_up(void)
{
    listeners_catch_up();
    loop_add(&catching_up, send_caught_up);
}

static void handle_message(const struct message *message, const int fds[])
{
    if (message->type == GATEWAY_SECRET)
        take_secret(message, fds[0]);
    if (message->type == GATEWAY_INBOUND)
        connection_accept_inbound(
            (struct port_map){(unsigned)message->extra, (unsigned)message->value}, fds);
    if (message->type == GATEWAY_UNPUBLISH) {
        connections_revoke_inbound((unsigned)message->value);
        send_done();
    }
    if (message->type == GATEWAY_CLIENT)
        connection_adopt(fds[0], message->text, (unsigned)message->value);
    if (message->type == GATEWAY_ANSWER)
        ask_answer(message);
    if (message->type == GATEWAY_LISTENER)
        listeners_add(fds[0]);
    if (message->type == GATEWAY_NAME)
        send_address(message->text);
    if (message->type == GATEWAY_RULES)
        take_rules(fds[0]);
    if (message->type == GATEWAY_CATCH_UP)
        catch_up();
}

static void read_supervisor(struct task *unused __attribute__((unused)))
{
    struct message message;
    int fds[MESSAGE_FDS_MAX];

    /* The channel blocks, so that reports wait for room. */
    while (!connections_are_draining() &&
           recv(GATEWAY_CHANNEL, NULL, 0, MSG_PEEK | MSG_DONTWAIT) >= 0)
        if (channel_receive(GATEWAY_CHANNEL, &message, fds) <= 0) {
            listeners_finish();
            connections_drain();
            loop_set_shutdown_deadline(DRAIN_MS);
        } else
            handle_message(&message, fds);
}

static void set_limits(void)
{
    enum { HEAP_SLACK = 4 << 20 };
    struct rlimit files;

    getrlimit(RLIMIT_NOFILE, &files);
    files.rlim_cur = files.rlim_max;
    setrlimit(RLIMIT_NOFILE, &files);
    connections_set_limit(
        MIN(CONNECTIONS_MAX,
            (MAX(files.rlim_max, 2 * FDS_FOR_THE_REST) - FDS_FOR_THE_REST) / FDS_FOR_EACH));
    /* Large buffers come and go with every read, and must not cost a system call each time. */
    mallopt(M_MMAP_THRESHOLD, HEAP_SLACK);
    mallopt(M_TRIM_THRESHOLD, HEAP_SLACK);
    mallopt(M_MXFAST, 0); /* else each large allocation first merges all the small free ones */
}

static int set_up(void)
{
    struct message message;
    int fds[MESSAGE_FDS_MAX];

    set_limits();
    if (prctl(PR_SET_DUMPABLE, 0) < 0 || signal(SIGPIPE, SIG_IGN) == SIG_ERR || loop_open() < 0 ||
        resolve_open() < 0 || loop_watch(&channel, GATEWAY_CHANNEL, &supervisor) < 0)
        return fail_errno("cannot start");
    loop_add(&supervisor, read_supervisor);
    while (channel_receive(GATEWAY_CHANNEL, &message, fds) > 0) {
        if (message.type == GATEWAY_BEGIN)
            return confine_gateway();

        if (message.type == GATEWAY_LOGIN)
            login_keep((size_t)message.value, fds[0]);
        else if ((message.type == GATEWAY_CONFIG  ? config_read(fds)
                  : message.type == GATEWAY_QUEUE ? report_open(fds[0])
                                                  : listeners_add(fds[0])) < 0)
            return -1;
    }
    return fail("the supervisor has exited");
}

int main(void)
{
    if (set_up() < 0) {
        struct message message = {.type = GATEWAY_FAILED};

        snprintf(message.text, sizeof message.text, "%s", error_text());
        channel_send(GATEWAY_CHANNEL, &message, NULL, 0);
        return EXIT_ERROR;
    }
    while (!connections_are_draining() || connections_count())
        loop_turn();
    report_flush();
    report_message(&(struct message){.type = GATEWAY_FINISHED}, -1);
    _exit(0); /* sooner than OpenSSL would clear up */
}

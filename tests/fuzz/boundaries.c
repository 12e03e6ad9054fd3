/*
 * What comes out through a boundary: datagrams on the ask socket, socket addresses, the exec
 * reports of gVisor and of a microvm's guest agent, WebAssembly modules, and replies of QEMU's
 * monitor.
 */
#include "boundary/process/socket_address.h"
#include "fuzz.h"
#include "guest/gvisor/execs.h"
#include "guest/microvm/launcher.h"
#include "guest/wasm/directory.h"
#include "lib/proto/ask.h"
#include "lib/qemu/monitor.h"

static struct reader reader_of(struct span input)
{
    return (struct reader){(uint8_t *)input.data, input.length};
}

static void as_ask_datagram(struct span input)
{
    bool has_launcher = choice(&input) & 1;
    AUTO_ASK_MESSAGE struct ask_message message = ask_parse(input.data, input.length, has_launcher);

    assert(has_launcher || message.type == ASK_IS_QUESTION);
    assert(message.limit < GUEST_LIMIT_COUNT && message.exec.argv.count <= ASK_ARGUMENTS_MAX);
    if (message.type == ASK_IS_QUESTION)
        assert(!strchr(message.question.kind, '\n') && !strchr(message.question.what, '\n') &&
               strlen(message.question.reason) <= ASK_REASON_MAX);
}

static void as_socket_address(struct span input)
{
    static const char run_id[] = "0123456789ab";
    struct box_address address;

    if (box_address_parse(input.data, input.length, run_id, &address) < 0)
        return;
    assert(address.length <= sizeof address.local && !address.bytes[sizeof address.local]);
    if (address.local.sun_family == AF_UNIX) {
        assert(*address.local.sun_path ||
               (address.length > offsetof(struct sockaddr_un, sun_path) + strlen(run_id) &&
                memcmp(address.local.sun_path + 1, run_id, strlen(run_id)) == 0));
        return;
    }

    /* With no rules, just those addresses stay within the box that are its own to bind. */
    enum box_route route = box_address_route(&address.ip, &(struct rules){0});
    int refusal = box_address_check_bind(&address.ip);
    unsigned port = socket_address_port(&address.ip);
    assert((route == ROUTE_TO_GATEWAY) == (refusal == -EADDRNOTAVAIL));
    assert(refusal || !port || port >= 1024);
}

static void as_gvisor_report(struct span input)
{
    AUTO_STRV struct strv argv = {0};
    AUTO_FREE char *path = execs_parse(reader_of(input), &(pid_t){0}, &argv);

    assert(strlen(path) <= input.length && argv.count <= input.length);
}

static void as_agent_reports(struct span input)
{
    struct agent_report report;
    int ends[2];

    assert(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) == 0);
    send(ends[0], input.data, input.length, MSG_DONTWAIT);
    close(ends[0]);
    for (bool more = true; more;) {
        AUTO_STRV struct strv strings = {0};

        more = reports_receive(ends[1], &report, &strings);
        assert(!more || (strings.count && strings.count <= report.size + 1));
    }
    close(ends[1]);
}

static void as_module(struct span input)
{
    struct directory directory = {"/w", {(char *[]){(char[]){"/tmp"}, NULL}, 1}};
    AUTO_FREE char *changed = NULL;
    size_t size;
    FILE *out = allocated(open_memstream(&changed, &size));

    directory_is_asked_for(reader_of(input));

    int result = directory_give(reader_of(input), &directory, out);
    fclose(out);
    assert(result < 0 || memcmp(changed, input.data, MODULE_MAGIC_SIZE) == 0);
}

static void as_monitor_replies(struct span input)
{
    AUTO_QEMU struct qemu qemu = QEMU_CLOSED;

    qemu.monitor = memory_file(input.data, input.length);
    for (json_t *message; (message = qemu_receive(&qemu));)
        json_decref(message);
}

FUZZ(input)
{
    static void (*const readers[])(struct span input) = {as_ask_datagram,  as_socket_address,
                                                         as_gvisor_report, as_agent_reports,
                                                         as_module,        as_monitor_replies};
    size_t kind = choice(&input) % COUNT(readers);

    readers[kind](input);
}

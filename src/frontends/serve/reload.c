#include "frontends/serve/reload.h"

#include "frontends/serve/builds/build.h"
#include "frontends/serve/configure.h"
#include "frontends/serve/sandbox_note.h"
#include "frontends/serve/server.h"
#include "frontends/serve/shared/upkeep.h"
#include "lib/base/alloc.h"
#include "lib/base/fs.h"
#include "lib/base/say.h"
#include "lib/base/text.h"
#include "lib/http/tls.h"
#include "lib/os/spawn.h"

/* The reloader's messages. The first comes before the second, if the server has a certificate. */
enum { RELOAD_TLS = 1, RELOAD_DONE, RELOAD_FAILED };
enum { FD_CONFIG, FD_LAUNCHER, FD_TEMPLATE_STORE, FD_RETENTION };
enum { CONFIG_JSON_MAX = 256 << 20 };

/* The reloader's side */

static int check_unchanged(const struct server_config *old, const struct server_config *fresh)
{
    const char *key = !text_is(old->listen ?: "", fresh->listen ?: "")   ? "listen"
                      : !text_is(old->name ?: "", fresh->name ?: "")     ? "name"
                      : !text_is(old->shared.folder ?: old->shared.rclone ?: "", fresh->shared.folder ?: fresh->shared.rclone ?: "") ? "shared"
 : !text_is(old->domain ?: "", fresh->domain ?: "") ? "domain"
                      : !old->tls_certificate != !fresh->tls_certificate ? "whether it uses TLS"
                                                                         : NULL;

    return key ? fail("only a restart of the server can change %s", key) : 0;
}

static int try_certificate(void *config)
{
    const struct server_config *fresh = config;

    return tls_use_certificate(fresh->tls_certificate, fresh->tls_key);
}

/* A child tries them, so that the helpers which are started next do not have the key. */
static int send_certificate(int channel, struct server_config *fresh)
{
    if (!fresh->tls_certificate)
        return 0;
    if (spawn_call(
            &(struct spawn){.function = try_certificate, .context = fresh, .fds = FDS_NULL}) < 0)
        return -1;

    AUTO_FD int certificate = open_if_regular(fresh->tls_certificate),
                key = open_if_regular(fresh->tls_key);
    return channel_send(channel, &(struct message){RELOAD_TLS}, (int[]){certificate, key}, 2) < 0
               ? fail_errno("cannot pass the certificate on")
               : 0;
}

static int send_helpers(int channel)
{
    struct configured_helpers helpers;
    json_auto_t *described = config_to_json(&server.config);
    AUTO_FD int file = json_file(described);
    int result = helpers_start_configured(&helpers, true);

    if (result >= 0 &&
        channel_send(channel, &(struct message){RELOAD_DONE},
                     (int[]){file, helpers.launcher, helpers.template_store, helpers.retention},
                     MESSAGE_FDS_MAX) < 0)
        result = fail_errno("cannot pass the configuration on");
    helpers_close_configured(&helpers);
    return result;
}

static int read_again(int channel)
{
    struct server_config fresh = {0};

    if (configure(&fresh) < 0 || check_unchanged(&server.config, &fresh) < 0 ||
        send_certificate(channel, &fresh) < 0) {
        config_free(&fresh);
        return -1;
    }
    config_free(&server.config);
    server.config = fresh;
    server.has_reloaded = true;
    return send_helpers(channel);
}

void reloader_main(int channel)
{
    struct message message;

    while (channel_receive(channel, &message, NULL) > 0)
        if (read_again(channel) < 0) {
            message.type = RELOAD_FAILED;
            snprintf(message.text, sizeof message.text, "%s", error_text());
            channel_send(channel, &message, NULL, 0);
        }
}

/* The frontend's side */

static struct task reload_task;
static struct watch reloader = {-1};
static int certificate_files[2] = {-1, -1};

/* A request that has shown a key or a token must end with that. */
static struct tenant *next_tenant(const struct request *request, const struct server_config *fresh)
{
    struct tenant *named = config_tenant_named(fresh, request->tenant->name);

    if (!*request->key.hex)
        return config_same_tenant(fresh, request->tenant);
    return named && tenant_has_key(named, &request->key) ? named : NULL;
}

static bool has_lost_access(const struct peer *peer, const struct server_config *fresh)
{
    const struct request *request = &peer->request;
    const struct tenant *next = request->tenant ? next_tenant(request, fresh) : NULL;

    if (request->is_public_visit && !fresh->has_public_ports)
        return true;
    return request->tenant && (!next || (request->sandbox &&
                                         !tenant_template(next, request->sandbox->template->name)));
}

/* Nothing that refers to the old configuration may be left. */
static void replace_config(struct server_config *fresh)
{
    struct server_config old = server.config;

    for (struct peer *peer = peers_next(NULL), *next; peer; peer = next) {
        next = peers_next(peer);
        if (has_lost_access(peer, fresh))
            peer_close(peer);
    }
    TENANTS_FOREACH (tenant, fresh) {
        const struct tenant *earlier = config_tenant_named(&old, tenant->name);

        tenant->requests = earlier ? earlier->requests : 0;
        tenant->starts_paid_until = earlier ? earlier->starts_paid_until : 0;
    }
    if (sandboxes_count() && (fresh->tenant_count > old.tenant_count ||
                              fresh->private_files.count > old.private_files.count))
        say_problem("the sandboxes that are running keep their grants, and the new files are not "
                    "hidden from them");
    server.config = *fresh;
    for (struct peer *peer = peers_next(NULL); peer; peer = peers_next(peer))
        if (peer->request.tenant)
            peer->request.tenant = next_tenant(&peer->request, fresh);
    builds_follow_config();
    sandboxes_follow_config();
    config_free(&old);
}

static int take_config(int fds[])
{
    json_auto_t *described = json_from_file(take_fd(&fds[FD_CONFIG]), CONFIG_JSON_MAX);
    struct server_config fresh = {0};

    if (!described || fds[FD_RETENTION] < 0)
        return fail("the server has no descriptor left");
    if (server.config.tls_certificate &&
        tls_use_certificate_in(certificate_files[0], certificate_files[1]) < 0)
        return -1;
    config_from_json(described, &fresh);
    helpers_close_configured(&server.helpers);
    server.helpers = (struct configured_helpers){
        take_fd(&fds[FD_LAUNCHER]), take_fd(&fds[FD_TEMPLATE_STORE]), take_fd(&fds[FD_RETENTION])};
    replace_config(&fresh);
    if (sandboxes_adopt() < 0)
        say_error();
    upkeep_begin();
    return 0;
}

static void read_reloader(struct task *task __attribute__((unused)))
{
    for (;;) {
        AUTO_MESSAGE_FDS int fds[MESSAGE_FDS_MAX] = {-1, -1, -1, -1};
        struct message message;

        if (server.is_stopping || channel_receive(reloader.fd, &message, fds) <= 0)
            return;
        if (message.type == RELOAD_DONE && take_config(fds) == 0)
            say("reloaded the configuration");
        else if (message.type != RELOAD_TLS)
            say_problem("the configuration stays as it was: %s",
                        message.type == RELOAD_DONE ? error_text() : message.text);
        for (size_t i = 0; i < COUNT(certificate_files); i++) {
            fd_close(&certificate_files[i]);
            certificate_files[i] = message.type == RELOAD_TLS ? take_fd(&fds[i]) : -1;
        }
    }
}

int reload_open(int channel)
{
    loop_add(&reload_task, read_reloader);
    return fcntl(channel, F_SETFL, O_NONBLOCK) < 0 ? -1
                                                   : loop_watch(&reloader, channel, &reload_task);
}

void reload_request(void)
{
    channel_send_value(reloader.fd, 0, 0);
}

void reload_close(void)
{
    loop_unwatch(&reloader);
}

#include "builder/pull_box.h"

#include "builder/pull_login.h"
#include "builder/pull_manifest.h"
#include "lib/base/alloc.h"
#include "lib/base/fs.h"
#include "lib/base/path.h"
#include "lib/base/text.h"
#include "lib/net/decision.h"
#include "policy/installed.h"

#define SYSTEM_SETTINGS "/etc/containers/"
#define SKOPEO_HOME "/.motte/skopeo"
#define USER_SETTINGS SKOPEO_HOME "/.config/containers/"
#define LOGINS SKOPEO_HOME "/auth.json"
#define DOWNLOAD "/.motte/download"

enum {
    SETTING_BYTES_MAX = 1 << 20,
    MESSAGES_BYTES_MAX = 1 << 20,
    SPARE_MB = 16,
    PROBE_SECONDS = 60,
    MANIFEST_SECONDS = 300,
};

/* Running skopeo */

struct skopeo_call {
    const struct pull_box *box;
    struct policy policy; /* borrows all that it points to */
    const struct pull_download *download;
    struct strv argv;
    int output, errors;
    struct internal_result result;
};

static void call_close(struct skopeo_call *call)
{
    strv_free(&call->argv);
    fd_close(&call->output);
    fd_close(&call->errors);
}

#define AUTO_CALL SCOPED(call_close)

static struct skopeo_call call_begin(const struct pull_box *box, const char *words)
{
    struct skopeo_call call = {box, box->policy, .output = memory_file("", 0),
                               .errors = memory_file("", 0)};

    call.policy.rules.deny = box->request->policy->rules.deny;
    call.policy.roots = box->request->policy->roots;
    call.policy.limits.disk_mb = SPARE_MB;
    strv_add(&call.argv, box->skopeo);
    if (!json_object_get(box->files, SYSTEM_SETTINGS "policy.json") &&
        !json_object_get(box->files, USER_SETTINGS "policy.json"))
        strv_add(&call.argv, "--insecure-policy"); /* there is none to check */
    strv_split(&call.argv, words, " ");
    strv_add(&call.argv, "--authfile=" LOGINS);
    return call;
}

static int add_files(void *context, struct mount_plan *mounts)
{
    const struct skopeo_call *call = context;
    const char *path;
    json_t *value;

    json_object_foreach (call->box->files, path, value) {
        AUTO_FREE char *text = json_to_bytes(value);

        mount_plan_add(mounts, MOUNT_TEXT, path, text);
    }
    if (call->download)
        mount_plan_add(mounts, MOUNT_OWN, DOWNLOAD, call->download->folder)->writable = true;
    return 0;
}

static void pass_on_progress(void *context)
{
    const struct pull_download *download = ((struct skopeo_call *)context)->download;

    if (download)
        download->show_progress(download->context);
}

static int call_run(struct skopeo_call *call, const char *name)
{
    strv_take(&call->argv, xformat("docker://%s", name));
    if (call->download)
        strv_add(&call->argv, "oci:" DOWNLOAD);
    if (call->output < 0 || call->errors < 0)
        return fail_errno("cannot run skopeo");
    return internal_box_run(&(struct internal_box){call->box->request->state, &call->policy,
                                                   call->argv.items, call->output, call->errors,
                                                   .is_quiet = true, .add_mounts = add_files,
                                                   .show_progress = pass_on_progress,
                                                   .context = call},
                            &call->result);
}

static int read_stream(int file, size_t limit, char **text, size_t *length)
{
    return lseek(file, 0, SEEK_SET) < 0 || read_all(file, limit, text, length) < 0
               ? fail_errno("cannot read what skopeo printed")
               : 0;
}

/* Its last line is like: time="..." level=fatal msg="what \"went\" wrong" */
static char *last_message(const struct skopeo_call *call)
{
    AUTO_FREE char *text = NULL;
    AUTO_STRV struct strv lines = {0};

    if (read_stream(call->errors, MESSAGES_BYTES_MAX, &text, NULL) == 0)
        strv_split(&lines, text, "\n");
    if (!lines.count)
        return xformat("skopeo ended with status %d", call->result.status);

    const char *line = lines.items[lines.count - 1], *quoted = strstr(line, "msg=\"");
    json_auto_t *message =
        quoted ? json_loads(quoted + strlen("msg="), JSON_DECODE_ANY | JSON_DISABLE_EOF_CHECK, NULL)
               : NULL;
    const char *whole = json_string_value(message) ?: line;
    /* It says this of any failure to get a manifest. */
    const char *cause =
        text_after(whole, "Error parsing image name") ? strstr(whole, "\": ") : NULL;
    return xformat("%.1000s", cause ? cause + strlen("\": ") : whole);
}

static int call_check(const struct skopeo_call *call)
{
    if (call->result.status == 0)
        return 0;

    AUTO_FREE char *message = last_message(call);
    if (call->result.status == EXIT_TIMEOUT)
        return fail("the registry did not answer in %d seconds", MANIFEST_SECONDS);
    if (*call->result.denied)
        return fail("%s; its box was not allowed to reach %s, and `motte log %s` says why", message,
                    call->result.denied, call->result.run_id);
    if (strstr(message, "Bad Gateway")) /* which is motte's answer if it cannot connect */
        return fail("%s; `motte log %s` may say why", message, call->result.run_id);
    if (!call->box->has_login && (strstr(message, "unauthorized") || strstr(message, "denied")))
        return fail("%s; check the name, or log in with `skopeo login` or `docker login`", message);
    return fail("%s", message);
}

int pull_box_manifest(const struct pull_box *box, const char *name, char **text, size_t *length)
{
    AUTO_CALL struct skopeo_call call = call_begin(box, "inspect --raw");

    call.policy.limits.wall_clock_s = MANIFEST_SECONDS;
    if (box->is_local)
        strv_add(&call.argv, "--tls-verify=false");
    if (call_run(&call, name) < 0 || call_check(&call) < 0)
        return -1;
    return read_stream(call.output, MANIFEST_BYTES_MAX, text, length);
}

int pull_box_download(const struct pull_box *box, const struct pull_download *download)
{
    AUTO_CALL struct skopeo_call call =
        call_begin(box, "copy --quiet --preserve-digests --remove-signatures --retry-times=2 "
                        "--dest-oci-accept-uncompressed-layers");

    call.download = download;
    call.policy.limits.disk_mb += download->bytes >> 20;
    if (box->is_local)
        strv_add(&call.argv, "--src-tls-verify=false");
    return call_run(&call, download->name) < 0 ? -1 : call_check(&call);
}

/* The user's settings */

static void copy_file(struct pull_box *box, const char *from, const char *to)
{
    AUTO_FREE char *text = NULL;

    if (read_file(AT_FDCWD, from, SETTING_BYTES_MAX, &text, NULL) == 0)
        json_object_set_new_nocheck(box->files, to, json_bytes(text));
}

static void copy_file_or_folder(struct pull_box *box, const char *from, const char *to)
{
    AUTO_FD int folder = open(from, O_PATH | O_DIRECTORY | O_CLOEXEC);
    AUTO_STRV struct strv names = {0};

    if (list_dir(folder, "", &names) < 0)
        copy_file(box, from, to);
    STRV_FOREACH (name, &names) {
        AUTO_FREE char *inner_from = path_join(from, name), *inner_to = path_join(to, name);

        copy_file(box, inner_from, inner_to);
    }
}

/* Both the system's and the user's, so that skopeo's own rules decide between them. */
static void copy_setting(struct pull_box *box, const char *name)
{
    AUTO_FREE char *system = xformat(SYSTEM_SETTINGS "%s", name), *own = containers_setting(name);
    AUTO_FREE char *in_box = xformat(USER_SETTINGS "%s", name);

    copy_file_or_folder(box, system, system);
    copy_file_or_folder(box, own, in_box);
}

static void copy_settings(struct pull_box *box)
{
    static const char *const names[] = {"registries.conf", "registries.conf.d", "registries.d",
                                        "policy.json"};

    for (size_t i = 0; i < COUNT(names); i++)
        copy_setting(box, names[i]);
    if (getenv("CONTAINERS_REGISTRIES_CONF"))
        copy_file(box, getenv("CONTAINERS_REGISTRIES_CONF"), USER_SETTINGS "registries.conf");
    /* The last of them all. No helper could run in the box. */
    json_object_set_new(box->files, USER_SETTINGS "registries.conf.d/~motte.conf",
                        json_string("credential-helpers = [\"containers-auth.json\"]\n"));
    json_object_set_new(box->files, LOGINS, json_string("{}"));
}

static void copy_certificates(struct pull_box *box, const char *registry)
{
    AUTO_FREE char *name = path_join("certs.d", registry);
    AUTO_FREE char *dockers = path_join("/etc/docker", name);

    copy_setting(box, name);
    copy_file_or_folder(box, dockers, dockers);
}

/* The registries */

/*
 * Only skopeo knows its default registry, and what the user's mirrors and prefixes make of a name.
 * So it is first run with no network and no login, and says where it would have gone.
 */
static int list_repositories(const struct pull_box *box, const struct image_name *name,
                             struct strv *repositories)
{
    static const char mark[] = "msg=\"Trying to access \\\"";
    AUTO_CALL struct skopeo_call call = call_begin(box, "--debug inspect --raw");
    AUTO_FREE char *log = NULL;

    call.policy.limits.wall_clock_s = PROBE_SECONDS;
    if (call_run(&call, name->whole) < 0 ||
        read_stream(call.errors, MESSAGES_BYTES_MAX, &log, NULL) < 0)
        return -1;
    for (const char *at = log; (at = strstr(at, mark));) {
        at += strlen(mark);

        AUTO_FREE char *text = xstrndup(at, strcspn(at, "\\"));
        AUTO_IMAGE_NAME struct image_name tried = {0};
        if (image_name_parse(text, &tried) == 0 && tried.registry)
            strv_add_once(repositories, tried.repository);
    }
    if (!repositories->count && name->registry)
        strv_add(repositories, name->repository);
    return 0;
}

/* skopeo decides whom it trusts, by the user's certs.d and registries.conf, so it gets tunnels. */
static struct rule *allow_host(struct pull_box *box, const char *host, unsigned port)
{
    struct rule *rule = rules_add(&box->policy.rules.allow);

    *rule = (struct rule){xstrdup(host), port, .tunnel = true, .place = xstrdup("the pull")};
    return rule;
}

/* One that the user has named may have an inside address. Its token server is often on port 443. */
static int allow_registry(struct pull_box *box, const char *registry, bool is_users)
{
    const struct pull_request *request = box->request;
    struct endpoint place;

    if (endpoint_parse(registry, &place) < 0)
        return -1;

    struct route route = rules_route(request->only_if_allowed ?: &request->policy->rules,
                                     place.host, place.port ?: PORT_HTTPS, time(NULL));
    bool is_loopback = host_is_loopback(place.host);
    unsigned ports[] = {place.port, PORT_HTTPS};
    for (size_t i = 0; i < (is_users && place.port && !is_loopback ? 2 : 1); i++) {
        struct rule *rule = allow_host(box, place.host, ports[i]);

        rule->private = is_users || route.private;
        rule->address = route.address ? xstrdup(route.address) : NULL;
    }
    box->is_local &= is_loopback;
    return 0;
}

static int add_registries(struct pull_box *box, const struct image_name *name)
{
    AUTO_STRV struct strv repositories = {0};
    json_auto_t *logins = json_object();

    if (list_repositories(box, name, &repositories) < 0)
        return -1;
    box->is_local = repositories.count;
    STRV_FOREACH (repository, &repositories) {
        AUTO_FREE char *registry = xstrndup(repository, strcspn(repository, "/"));
        bool is_users = !box->request->only_if_allowed || !text_is(registry, name->registry ?: "");

        if (allow_registry(box, registry, is_users) < 0)
            return -1;
        copy_certificates(box, registry);
        if (!json_object_get(logins, registry))
            json_object_set_new(logins, registry, registry_login(repository, &box->untrusted));
    }

    json_auto_t *file = json_pack("{sO}", "auths", logins);
    AUTO_FREE char *text = allocated(json_dumps(file, 0));
    box->has_login = json_object_size(logins);
    return json_object_set_new(box->files, LOGINS, json_bytes(text));
}

static int check_allowed(const struct rule_set *rules, const struct image_name *name)
{
    struct endpoint place;

    if (!rules || !name->registry)
        return 0;
    if (endpoint_parse(name->registry, &place) < 0)
        return -1;

    AUTO_FREE char *path = xformat("/v2%s/manifests/%s", strchr(name->repository, '/'),
                                   name->whole + strlen(name->repository) + 1);
    struct attempt attempt = {place.host, place.port ?: PORT_HTTPS, "GET", path};
    if (rules_decide(rules, attempt, time(NULL)).reason == REASON_NONE)
        return 0;
    return fail("no rule allows its registry, %s; allow that host, or first run `motte image pull "
                "%s`",
                name->registry, name->whole);
}

static int make_policy(struct pull_box *box)
{
    json_auto_t *sandbox =
        json_pack("{s{ss s[o]} s{s{ss}}}", "filesystem", "inputs", "none", "execute",
                  json_bytes(box->skopeo), "env", "set", "HOME", SKOPEO_HOME);

    return internal_policy(sandbox, &box->policy);
}

static int add_policys_rules(struct pull_box *box)
{
    json_auto_t *described = policy_describe(box->request->policy);
    const json_t *network = json_object_get(json_object_get(described, "sandbox"), "network");

    return rules_read(json_object_get(network, "allow"), &box->policy.rules.allow);
}

int pull_box_open(const struct pull_request *request, const struct image_name *name,
                  struct pull_box *box)
{
    box->request = request;
    box->files = json_object();
    STRV_FOREACH (folder, &request->policy->exposed)
        strv_add(&box->untrusted, folder);
    installed_list_untrusted(request->workspace, user_home(), &box->untrusted);
    if (check_allowed(request->only_if_allowed, name) < 0)
        return -1;
    if (!(box->skopeo = installed_find("skopeo", &box->untrusted, false)))
        return fail("that needs skopeo, which is not on your PATH; `sudo apt install skopeo`");
    copy_settings(box);
    if (make_policy(box) < 0 || add_registries(box, name) < 0)
        return -1;
    allow_host(box, ANY_NAME, 0);
    return request->is_explicit ? add_policys_rules(box) : 0;
}

void pull_box_close(struct pull_box *box)
{
    policy_free(&box->policy);
    strv_free(&box->untrusted);
    json_decref(box->files);
    free(box->skopeo);
}

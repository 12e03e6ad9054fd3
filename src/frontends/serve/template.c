#include "frontends/serve/template.h"

#include "boundary/boundary.h"
#include "boundary/vm/vm.h"
#include "builder/prepare.h"
#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/path.h"
#include "lib/proto/image_name.h"

#include <sys/param.h>
#include <sys/stat.h>

/* Clients run each command in a login shell, and /etc/profile would replace the box's PATH. */
#define PROFILE_NAME "profile.d/motte.sh"
static const char profile[] =
    "[ -z \"${BASH:-}\" ] || while IFS= read -rd '' motte; do\n"
    "    case $motte in PATH=*) PATH=${motte#*=}:$HOME/.local/bin ;; esac\n"
    "done </proc/$$/environ\n"
    "unset motte\n";

static bool can_have_profile(const struct policy *policy)
{
    return caps_of(policy)->has_namespaces && !policy_has_image(policy) &&
           !path_within_any("/etc/" PROFILE_NAME, &policy->read) &&
           !path_within_any("/etc/" PROFILE_NAME, &policy->write);
}

/* What one box could leave for another tenant's to find, or hold against it. */
static const char *shared_part(const struct policy *box)
{
    return box->write.count               ? "filesystem.write"
           : box->home                    ? "filesystem.home"
           : box->caches.count            ? "filesystem.caches"
           : box->publish.count           ? "network.publish"
           : box->inputs == INPUTS_LIVE   ? "`inputs: live`"
           : box->inputs == INPUTS_DIRECT ? "`inputs: direct`"
                                          : NULL;
}

static int check_among_tenants(const struct server_config *config,
                               const struct box_template *template, const struct policy *policy)
{
    BOXES_FOREACH (box, policy) {
        if (shared_part(box))
            return fail("%s could be shared with other tenants; remove it, or give this tenant a "
                        "server of its own",
                        shared_part(box));
        if ((!caps_of(box)->boots_guest || template->emulate) && !config->allow_tenants_without_kvm)
            return fail("more than one tenant needs `boundary: microvm` on KVM; to let tenants "
                        "share a weaker boundary, set `allow_tenants_without_kvm: true`");
    }
    return 0;
}

static void hide_source(struct policy *hiding, const char *path, const char *workspace,
                        void (*hide)(struct policy *policy, const char *path))
{
    AUTO_FREE char *whole = path ? path_absolute(workspace, path) : NULL;
    AUTO_FREE char *real = whole ? realpath(whole, NULL) : NULL;

    if (whole)
        hide(hiding, real ?: whole);
}

/* A run hides only its own, and one template's may lie in what another is given. */
static void note_sources(struct server_config *config, const struct policy *policy,
                         const char *workspace)
{
    struct policy hiding = {.hide = config->sources};

    BOXES_FOREACH (box, policy) {
        FOREACH (secret, &box->secrets)
            hide_source(&hiding, secret->from.file, workspace, policy_hide);
        FOREACH (database, &box->data) {
            hide_source(&hiding, database->from.url.file, workspace, policy_hide);
            hide_source(&hiding, database->from.sqlite, workspace, policy_hide_all_starting);
        }
    }
    config->sources = hiding.hide;
}

static struct amounts limits_of(const struct policy *policy)
{
    return (struct amounts){
        {policy->limits.memory_mb, policy->limits.disk_mb, policy->limits.max_processes}};
}

static void add_default_limits(const struct server_config *config, struct policy *policy)
{
    struct amounts limits = room_limits(config->room, limits_of(policy), config->defaults);

    policy->limits.memory_mb = limits.of[RESOURCE_MEMORY];
    policy->limits.disk_mb = limits.of[RESOURCE_DISK];
    policy->limits.max_processes = limits.of[RESOURCE_PROCESSES];
}

/*
 * A box's daemon, supervisor, watchdog and gateway, and its runtime, are outside its limits. The
 * most threads that gVisor may have is far above what it uses, so a runtime counts as one for each
 * process.
 */
static struct amounts needs_of(const struct policy *policy)
{
    enum { OWN_MB = 16, OWN_PROCESSES = 8 };
    const struct boundary_caps *caps = caps_of(policy);
    const struct amounts overhead = {
        {OWN_MB + caps->runtime_mb, 0,
         OWN_PROCESSES + MIN(caps->runtime_tasks, policy->limits.max_processes)}};

    return amounts_add(limits_of(policy), overhead, 1);
}

int template_load(struct server_config *config, const struct box_template *template,
                  struct policy *policy)
{
    static const struct policy_override no_inputs = {"--inputs", "filesystem.inputs", "none"};
    AUTO_FREE char *workspace = realpath(template->workspace ?: ".", NULL);
    struct stat status;

    if (!workspace || stat(workspace, &status) < 0 || !S_ISDIR(status.st_mode))
        return fail("its workspace %s is not a folder", template->workspace ?: ".");
    if (!user_home() ||
        policy_load(&(struct policy_request){workspace, user_home(), &template->policies,
                                             &no_inputs, !template->workspace,
                                             LIFETIME_PER_SESSION},
                    policy) < 0)
        return -1;
    note_sources(config, policy, workspace);
    add_default_limits(config, policy);
    if (policy->lifetime == LIFETIME_PER_TASK)
        return fail("it sets `lifetime: per_task`, but a sandbox runs many commands; use "
                    "per_session, or leave it out");
    if (caps_of(policy)->runs == RUNS_DISK)
        return vm_refuse_commands();
    if (caps_of(policy)->runs == RUNS_MODULE)
        return fail("the wasm boundary cannot run Linux programs; choose another");
    return config->tenant_count > 1 ? check_among_tenants(config, template, policy) : 0;
}

static void hide_private_files(const struct server_config *config, struct policy *policy)
{
    STRV_FOREACH (file, &config->private_files)
        policy_hide(policy, file);
    STRV_FOREACH (pattern, &config->sources)
        strv_add_once(&policy->hide, pattern);
}

int template_check(struct server_config *config, struct box_template *template, bool prepares)
{
    AUTO_POLICY struct policy policy = {0};
    AUTO_STATE struct state state = STATE_CLOSED;

    if (template_load(config, template, &policy) < 0 || state_open(&state) < 0 ||
        boundaries_check(&policy, prepares ? &state : NULL, template->emulate) < 0)
        return -1;

    /* Now, so that no client waits for it. */
    AUTO_FREE char *workspace = realpath(template->workspace ?: ".", NULL);
    hide_private_files(config, &policy);
    if (prepares && workspace && images_prepare(&policy, &state, workspace, template->emulate) < 0)
        return -1;
    /* The process boundary has no mounts to make one of. */
    template->has_client_home = !policy.home && caps_of(&policy)->has_namespaces;
    template->has_root = policy.root;
    template->wall_clock_s = policy.limits.wall_clock_s;
    template->cpu = policy.limits.cpu;
    template->limits = limits_of(&policy);
    template->needs = needs_of(&policy);

    enum room_resource lacking = room_lacks(config->room, (struct amounts){0}, template->needs);
    if (lacking == RESOURCE_COUNT)
        return 0;

    const char *unit = lacking == RESOURCE_PROCESSES ? "" : "MiB of ";
    return fail("a box needs %ju %s%s, and this server has room for %ju; lower the template's "
                "limits, or give the server more",
                (uintmax_t) template->needs.of[lacking], unit, resource_name(lacking),
                (uintmax_t)config->room.of[lacking]);
}

/* A client expects to write wherever its steps did. */
static void use_built_image(const struct policy *policy, const char *digest, json_t *sandbox)
{
    json_t *filesystem = json_object_get(sandbox, "filesystem");

    json_object_del(filesystem, "etc");
    json_object_set_new(filesystem, "rootfs", json_string("scratch"));
    if (setup_is_given(&policy->setup))
        json_object_set_new(sandbox, "setup", json_pack("{ss}", "result", digest));
    else
        json_object_set_new(filesystem, "image", json_string(digest));
}

static json_t *limit_or_null(uint64_t limit)
{
    return limit ? json_integer((json_int_t)limit) : NULL;
}

json_t *template_supplement(const struct server_config *config, const struct policy *policy,
                            const json_t *options)
{
    const char *digest = json_word(json_object_get(options, "built"), "image");
    AUTO_POLICY struct policy hiding = {0};
    json_t *set = json_object(), *value;
    const char *name;

    hide_private_files(config, &hiding);
    /*
     * The record redacts the values that a policy sets. They get other names here, since what a
     * policy sets also reaches programs outside a boundary, which a client must not steer.
     */
    json_object_foreach (json_object_get(options, "variables"), name, value) {
        AUTO_FREE char *harmless = xformat("MOTTE_GIVEN_%s", name);

        json_object_set(set, harmless, value);
    }

    json_t *sandbox = json_pack("{ss* s{s{ss*} so} s{so}}", "user",
                                caps_of(policy)->has_namespaces ? CLIENT_USER : NULL, "filesystem",
                                "etc", PROFILE_NAME, can_have_profile(policy) ? profile : NULL,
                                "hide", json_bytes_list(hiding.hide.items), "env", "set", set);
    if (config->reserves)
        json_object_set_new(sandbox, "limits",
                            json_pack("{so* so* so*}", "memory_mb",
                                      limit_or_null(policy->limits.memory_mb), "disk_mb",
                                      limit_or_null(policy->limits.disk_mb), "max_processes",
                                      limit_or_null(policy->limits.max_processes)));
    if (is_image_digest(digest))
        use_built_image(policy, digest, sandbox);
    return json_pack("{so}", "sandbox", sandbox);
}

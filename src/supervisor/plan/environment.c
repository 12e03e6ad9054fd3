#include "supervisor/plan/environment.h"

#include "lib/base/alloc.h"
#include "lib/base/path.h"
#include "lib/base/text.h"
#include "lib/proto/data.h"
#include "lib/proto/init.h"
#include "lib/proto/shim.h"
#include "supervisor/plan/git.h"
#include "supervisor/plan/image.h"
#include "supervisor/plan/terminfo.h"

/* How the user reads and what their terminal can show. By name: people tunnel secrets as LC_*. */
static const char *const preferences[] = {
    "TERM",       "COLORTERM", "NO_COLOR", "TZ",         "LANG",     "LANGUAGE",    "LC_ALL",
    "LC_COLLATE", "LC_CTYPE",  "LC_TIME",  "LC_NUMERIC", "LC_PAPER", "LC_MESSAGES", "LC_MONETARY",
};

/* Where runtimes with their own roots look for others. These override a program's settings. */
static const char *const overriding_variables[] = {
    "REQUESTS_CA_BUNDLE", "GIT_SSL_CAINFO",    "PIP_CERT",
    "CARGO_HTTP_CAINFO",  "AWS_CA_BUNDLE",     "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH",
    "HTTPLIB2_CA_CERTS",  "npm_config_cafile",
};

/* The user's own order, as far as the box has those folders: a granted toolchain just works. */
static char *search_path(const struct box_plan *plan)
{
    AUTO_STRV struct strv outside = {0}, inside = {0}, system = {0};
    const struct image *image = plan->mounts.image;

    if (plan->boundary.has_tools)
        strv_add(&inside, TOOLS_PATH);
    if (plan->policy->programs.count || plan->tool)
        strv_add(&inside, PROGRAMS_PATH);
    strv_split(&outside, plan->tool ? plan->tool->search_path : getenv("PATH") ?: "", ":");
    STRV_FOREACH (folder, &outside) {
        AUTO_FREE char *real = *folder == '/' ? realpath(folder, NULL) : NULL;

        if (real && mount_plan_shows(&plan->mounts, real) &&
            !mount_plan_find(&plan->mounts, real)->shared)
            strv_add_once(&inside, folder);
    }
    strv_split(&system, (image ? image_variable(image, "PATH") : NULL) ?: SYSTEM_PATH, ":");
    strv_take(&system, path_join(plan->boundary.home, ".local/bin"));
    strv_add(&system, GUEST_BIN);
    STRV_FOREACH (folder, &system)
        strv_add_once(&inside, folder);
    return strv_join(&inside, ":");
}

char *runtime_folder(const struct identity *identity)
{
    return xformat("/run/user/%u", identity->uid);
}

typedef void visitor(void *context, const char *name, const char *value);

static void each_setting(const struct strv *settings, visitor *visit, void *context)
{
    STRV_FOREACH (setting, settings) {
        AUTO_FREE char *name = xstrndup(setting, strcspn(setting, "="));

        visit(context, name, setting + strlen(name) + 1);
    }
}

static void each_variable(const struct strv *passed, const struct strv *set, visitor *visit,
                          void *context)
{
    STRV_FOREACH (name, passed)
        if (getenv(name))
            visit(context, name, getenv(name));
    if (set)
        each_setting(set, visit, context);
}

static void set_variable(void *env, const char *name, const char *value)
{
    strv_set(env, name, value);
}

static void redact_variable(void *record, const char *name, const char *value)
{
    record_redact(record, name, value);
}

static void set_roots(struct strv *env, const char *bundle)
{
    strv_set(env, "SSL_CERT_FILE", bundle);
    strv_set(env, "NODE_EXTRA_CA_CERTS", EXTRA_ROOTS_PATH);
    strv_set(env, "DENO_CERT", EXTRA_ROOTS_PATH);
    for (size_t i = 0; i < COUNT(overriding_variables); i++)
        strv_set(env, overriding_variables[i], bundle);
}

static void set_usual(struct box_plan *plan)
{
    AUTO_FREE char *path = search_path(plan), *runtime = runtime_folder(&plan->context->identity);
    struct strv *env = &plan->env;

    strv_set(env, "SHELL", "/bin/sh");
    strv_set(env, "LANG", "C.UTF-8");
    if (plan->mounts.image)
        strv_set_all(env, &plan->mounts.image->env);
    strv_set(env, "PATH", path);
    strv_set(env, "HOME", plan->boundary.home);
    strv_set(env, "PWD", plan->boundary.directory);
    strv_set(env, "USER", plan->context->identity.name);
    strv_set(env, "LOGNAME", plan->context->identity.name);
    strv_set(env, "XDG_RUNTIME_DIR", runtime);
    strv_set(env, "MOTTE_RUN", plan->context->run->id);
    for (size_t i = 0; i < COUNT(preferences); i++)
        strv_set(env, preferences[i], getenv(preferences[i]));
    strv_set(env, "TERMINFO", terminfo_folder(&plan->mounts));
}

/* A step gets no grant, so if all its rules are tunnels it can keep to the roots that it installs.
 */
static bool step_needs_own_roots(const struct policy *policy)
{
    FOREACH (rule, &policy->rules.allow)
        if (rule_is_inspected(rule) ||
            (!rule->tunnel && (!rule->port || port_is_web((unsigned)rule->port))))
            return true;
    FOREACH (rule, &policy->rules.deny)
        if (rule_is_inspected(rule))
            return true;
    return policy->roots.count;
}

/*
 * A build step gives the same result for whoever runs it. The image's own variables for roots give
 * way, since what they name lacks the run's CA.
 */
static void set_for_build_step(struct box_plan *plan)
{
    bool needs_roots = plan->trust.bundle && step_needs_own_roots(plan->policy);

    if (needs_roots) {
        strv_set(&plan->env, "APT_CONFIG", APT_ROOTS_PATH);
        strv_set(&plan->env, "WGETRC", WGET_ROOTS_PATH);
    }
    strv_set_all(&plan->env, &plan->policy->env_set);
    if (needs_roots) {
        set_roots(&plan->env, plan->trust.bundle);
        trust_tell_java(&plan->env, JAVA_ROOTS_PATH);
    }
}

void environment_build(struct box_plan *plan)
{
    AUTO_FREE char *runtime = runtime_folder(&plan->context->identity);
    struct strv *env = &plan->env;

    if (plan->policy->is_build_step) {
        set_for_build_step(plan);
        return;
    }
    set_usual(plan);
    if (plan->trust.bundle)
        set_roots(env, plan->trust.bundle);
    if (plan->policy->data.count) {
        AUTO_FREE char *url = xformat("http://" DATA_ADDRESS ":%d", DATA_PORT);

        strv_set(env, "MOTTE_DATA_URL", url);
    }
    each_variable(&plan->policy->env_pass, &plan->policy->env_set, set_variable, env);
    if (plan->mounts.image)
        strv_set(env, LOGIN_PATH_VARIABLE, strv_get(env, "PATH"));
    git_set_variables(&plan->context->boxes->workspace->git.settings, plan->policy,
                      plan->trust.bundle, env);
    if (plan->boundary.has_ssh_agent) {
        AUTO_FREE char *socket = path_join(runtime, "ssh-agent");

        strv_set(env, "SSH_AUTH_SOCK", socket);
    }
    /* Last, so that to pass a secret's own variable as well does not bring the value. */
    credentials_set_variables(&plan->credentials, env);
}

void environment_redact(struct record *record, const struct strv *passed, const struct strv *set)
{
    each_variable(passed, set, redact_variable, record);
}

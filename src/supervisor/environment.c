#include "supervisor/environment.h"

#include "lib/base/alloc.h"
#include "lib/base/path.h"
#include "lib/base/text.h"
#include "lib/proto/data.h"
#include "lib/proto/shim.h"
#include "supervisor/git.h"

/* How the user reads and what their terminal can show. By name: people tunnel secrets as LC_*. */
static const char *const preferences[] = {
    "TERM",       "COLORTERM", "NO_COLOR", "TZ",         "LANG",     "LANGUAGE",    "LC_ALL",
    "LC_COLLATE", "LC_CTYPE",  "LC_TIME",  "LC_NUMERIC", "LC_PAPER", "LC_MESSAGES", "LC_MONETARY",
};

/* Where runtimes that bring their own roots look for others. These beat a program's own settings.
 */
static const char *const overriding_variables[] = {
    "REQUESTS_CA_BUNDLE", "GIT_SSL_CAINFO", "PIP_CERT",
    "CARGO_HTTP_CAINFO",  "AWS_CA_BUNDLE",  "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH",
};

/* The user's own order, as far as the box has those folders: a granted toolchain just works. */
static char *search_path(const struct session *session)
{
    AUTO_STRV struct strv outside = {0}, inside = {0}, system = {0};
    const struct image *image = session->mount_plan.image;

    if (has_tools(session))
        strv_add(&inside, TOOLS_PATH);
    if (session->policy->programs.count || session->tool_plan)
        strv_add(&inside, PROGRAMS_PATH);
    strv_split(&outside, session->tool_plan ? session->tool_plan->search_path : getenv("PATH") ?: "", ":");
    STRV_FOREACH (folder, &outside) {
        AUTO_FREE char *real = *folder == '/' ? realpath(folder, NULL) : NULL;

        if (real && mount_plan_shows(&session->mount_plan, real) &&
            !mount_plan_find(&session->mount_plan, real)->shared)
            strv_add_once(&inside, folder);
    }
    strv_split(&system, (image ? image_variable(image, "PATH") : NULL) ?: SYSTEM_PATH, ":");
    strv_take(&system, path_join(session->home, ".local/bin"));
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

static void each_policy_variable(const struct policy *policy, visitor *visit, void *context)
{
    STRV_FOREACH (name, &policy->env_pass)
        if (getenv(name))
            visit(context, name, getenv(name));
    each_setting(&policy->env_set, visit, context);
}

static void set_variable(void *env, const char *name, const char *value)
{
    strv_set(env, name, value);
}

static void redact_variable(void *record, const char *name, const char *value)
{
    record_redact(record, name, value);
}

static bool any_narrowed(const struct rules *rules)
{
    RULES_FOREACH (rule, rules)
        if (rule_is_inspected(rule))
            return true;
    return false;
}

/* With nothing to inspect, the run's authority only signs denials, and is not worth a broken
 * setting. */
static void set_roots(struct session *session)
{
    const struct policy *policy = session->policy;
    bool needed = session->credentials.count || policy->logins.count || policy->roots.count ||
                  any_narrowed(&policy->rules.allow) || any_narrowed(&policy->rules.deny);

    strv_set(&session->env, "SSL_CERT_FILE", session->trust.bundle);
    strv_set(&session->env, "NODE_EXTRA_CA_CERTS", EXTRA_ROOTS_PATH);
    strv_set(&session->env, "DENO_CERT", EXTRA_ROOTS_PATH);
    for (size_t i = 0; needed && i < COUNT(overriding_variables); i++)
        strv_set(&session->env, overriding_variables[i], session->trust.bundle);
}

void environment_build(struct session *session)
{
    AUTO_FREE char *path = search_path(session), *runtime = runtime_folder(&session->identity);
    struct strv *env = &session->env;

    strv_set(env, "SHELL", "/bin/sh");
    strv_set(env, "LANG", "C.UTF-8");
    if (session->mount_plan.image)
        each_setting(&session->mount_plan.image->env, set_variable, env);
    strv_set(env, "PATH", path);
    strv_set(env, "HOME", session->home);
    strv_set(env, "PWD", session->directory);
    strv_set(env, "USER", session->identity.name);
    strv_set(env, "LOGNAME", session->identity.name);
    strv_set(env, "XDG_RUNTIME_DIR", runtime);
    strv_set(env, "MOTTE_RUN", session->run->id);
    for (size_t i = 0; i < COUNT(preferences); i++)
        strv_set(env, preferences[i], getenv(preferences[i]));
    if (session->trust.bundle)
        set_roots(session);
    if (session->policy->data.count) {
        AUTO_FREE char *url = xformat("http://" DATA_ADDRESS ":%d", DATA_PORT);

        strv_set(env, "MOTTE_DATA_URL", url);
    }
    each_policy_variable(session->policy, set_variable, env);
    git_set_variables(session);
    if (lends_ssh_agent(session)) {
        AUTO_FREE char *socket = path_join(runtime, "ssh-agent");

        strv_set(env, "SSH_AUTH_SOCK", socket);
    }
    /* Last, so that to pass a secret's own variable as well does not bring the value. */
    for (size_t i = 0; i < session->credentials.count; i++)
        strv_set(env, session->credentials.items[i].secret->env,
                 session->credentials.items[i].placeholder);
}

static int redact_box(struct record *record, const struct policy *policy,
                      struct credentials_held *held)
{
    each_policy_variable(policy, redact_variable, record);
    held->record = record;
    for (size_t i = 0; i < held->count; i++) {
        record_add_secret(record, held->items[i].secret->env, held->items[i].value);
        if (held->items[i].secret->refresh_s > 0 && record_expect_secrets(record) < 0)
            return -1;
    }
    HELD_FOREACH (each, &held->databases) {
        if (each->url)
            record_add_secret(record, each->database->from.url.variable ?: "DATABASE_URL",
                              each->url);
        if (each->password)
            record_add_secret(record, "PGPASSWORD", each->password);
    }
    return 0;
}

/* What a tool's policy sets, such as core.hooksPath, is hidden only from the events of its box. */
int environment_redact(struct session *session)
{
    if (redact_box(session->record, session->policy, &session->credentials) < 0)
        return -1;
    TOOL_PLANS_FOREACH (tool_plan, &session->tool_plans)
        if (redact_box(session->record,
                       &(struct policy){.env_pass = tool_plan->tool->sandbox->env_pass},
                       &tool_plan->credentials) < 0)
            return -1;
    return 0;
}

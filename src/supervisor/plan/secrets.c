#include "supervisor/plan/secrets.h"

#include <stdlib.h>
#include <string.h>

#include "lib/base/alloc.h"
#include "lib/base/path.h"
#include "supervisor/plan/environment.h"
#include "supervisor/secrets/source.h"

static int check_unshared(const struct run_context *context, const struct box_credentials *secrets)
{
    PLANS_FOREACH (plan, context)
        if (credentials_check_unshared(secrets, plan->policy, &plan->credentials,
                                       context->boxes->invocation.argv) < 0)
            return plan->tool ? fail_context("in the box of '%s'", plan->tool->tool->name) : -1;
    return 0;
}

int secrets_read(struct run_context *context)
{
    PLANS_FOREACH (plan, context)
        if ((!plan->tool || plan->tool->tool->found) &&
            (credentials_read(&plan->credentials, plan->policy) < 0 ||
             databases_read(&plan->credentials.databases, plan->policy, context->policy,
                            context->workspace) < 0))
            return fail_for_tool(plan->tool);
    PLANS_FOREACH (plan, context) {
        if (check_unshared(context, &plan->credentials) < 0)
            return fail_for_tool(plan->tool);
        credentials_hide_variables(&plan->credentials);
    }
    return 0;
}

/* No fork needs the variables, and the run that the build is for reads them in another process. */
int secrets_read_withheld(const struct withheld_secrets *withheld, const char *workspace,
                          struct withheld_values *values)
{
    const struct policy *policy = withheld->policy;
    char *const *texts = withheld->texts->items ?: (char *[]){NULL};

    values->items = xalloc((1 + policy->tools.count) * sizeof *values->items);
    for (size_t i = 0; i <= policy->tools.count; i++) {
        struct box_credentials *own = &values->items[values->count++];

        if (i && !policy->tools.items[i - 1].found)
            continue;
        if (credentials_read(own, policy_of_box(policy, i)) < 0 ||
            databases_read(&own->databases, policy_of_box(policy, i), policy, workspace) < 0)
            return -1;
        if (credentials_check_unshared(own, &(struct policy){0}, own, texts) < 0)
            return fail("%.*s: its value is in the Dockerfile, a command or an argument, and would "
                        "enter the image; remove it, since a build gets no secrets",
                        (int)strcspn(error_text(), ":"), error_text());
    }
    FOREACH (own, values)
        credentials_hide_variables(own);
    return 0;
}

/* The box gets a placeholder in a secret's own variable, and no fork may inherit the real value. */
static void list_passed(const struct box_plan *plan, struct strv *names)
{
    const struct secret_set *secrets = record_secrets(plan->context->record);

    STRV_FOREACH (name, &plan->policy->env_pass) {
        const char *value = getenv(name) ?: "";

        if (!credentials_use_variable(&plan->credentials, name) ||
            !secret_set_finds(secrets, value, strlen(value)))
            strv_add(names, name);
    }
}

/* What a tool's policy sets, such as core.hooksPath, is hidden only from the events of its box. */
int secrets_add_to_record(const struct run_context *context)
{
    PLANS_FOREACH (plan, context)
        if (credentials_add_to_record(&plan->credentials, context->record) < 0)
            return -1;
    FOREACH (credentials, &context->withheld)
        if (credentials_add_to_record(credentials, context->record) < 0)
            return -1;
    environment_redact(context->record, &(struct strv){0}, &context->policy->setup.args);
    PLANS_FOREACH (plan, context) {
        AUTO_STRV struct strv passed = {0};

        list_passed(plan, &passed);
        environment_redact(context->record, &passed, plan->tool ? NULL : &plan->policy->env_set);
    }
    return 0;
}

static void add_known(struct known_secrets *secrets, struct known_secret secret)
{
    secrets->items = xgrow(secrets->items, secrets->count, sizeof secret);
    secrets->items[secrets->count++] = secret;
}

static void add_all_known(struct known_secrets *secrets, const struct box_credentials *credentials)
{
    FOREACH (each, credentials) {
        struct credential_parts parts = credential_parts(each);

        FOREACH (part, &parts)
            add_known(secrets,
                      (struct known_secret){each->secret->name, part->value, part->placeholder});
    }
    FOREACH (each, &credentials->databases)
        if (each->password)
            add_known(secrets, (struct known_secret){each->database->name, each->password});
}

struct known_secrets secrets_list(const struct run_context *context)
{
    struct known_secrets secrets = {0};

    PLANS_FOREACH (plan, context)
        add_all_known(&secrets, &plan->credentials);
    FOREACH (credentials, &context->withheld)
        add_all_known(&secrets, credentials);
    return secrets;
}

static int check_image(const struct image *image, const struct box_credentials *credentials)
{
    if (image && credentials_check_unshared(credentials, &(struct policy){.env_set = image->env},
                                            credentials, (char *[]){NULL}) < 0)
        return fail_context("among the image's variables");
    return 0;
}

/* What a tool can write counts as the agent's too, since the agent may choose its arguments. */
static int check_source(const struct run_context *context, const struct secret_source *source)
{
    AUTO_STRV struct strv paths = {0};

    if (context->policy->tools.count)
        source_paths(source, &paths);
    STRV_FOREACH (path, &paths) {
        AUTO_FREE char *real = realpath(path, NULL);

        if (path_within_any(real ?: path, &context->policy->exposed))
            return fail("a box could change %s; move it to a folder that no box can write", path);
    }
    return source_check_reach(source, &context->boxes->mounts);
}

static int check_refreshed(const struct run_context *context, const struct secrets *secrets,
                           const struct box_credentials *credentials)
{
    FOREACH (secret, secrets) {
        bool is_refreshed = secret->refresh_s > 0;

        FOREACH (each, credentials)
            is_refreshed |= each->secret == secret && credential_is_refreshed(each);
        if (is_refreshed && check_source(context, &secret->from) < 0)
            return fail_context("secret '%s' is refreshed", secret->name);
    }
    return 0;
}

int secrets_check_sources(const struct run_context *context)
{
    PLANS_FOREACH (plan, context) {
        char *found = plan->tool ? plan->tool->tool->found : NULL;
        /* An image's name is no file. */
        struct secret_source program = {.file = found && *found == '/' ? found : NULL};

        PLANS_FOREACH (owner, context)
            if (check_image(plan->mounts.image, &owner->credentials) < 0)
                return fail_for_tool(plan->tool);
        if (check_source(context, &program) < 0 ||
            check_refreshed(context, &plan->policy->secrets, &plan->credentials) < 0)
            return fail_for_tool(plan->tool);
    }
    return check_source(context, &context->policy->approver) < 0 ? fail_context("approvals.command")
                                                                 : 0;
}

void secrets_hide_from_grants(const struct run_context *context)
{
    PLANS_FOREACH (plan, context)
        databases_hide_from_grants(&plan->credentials.databases, context->boxes->policy);
}

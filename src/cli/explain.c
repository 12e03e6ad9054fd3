/* motte explain */
#include "cli/policy_flags.h"
#include "inspect/explain/profile.h"
#include "inspect/explain/threat.h"
#include "supervisor/secrets/credentials.h"

enum { EXIT_UNFIT = 1 };

static int explain_main(const struct arguments *arguments)
{
    const char *named = flag_value(arguments, "threat");
    enum threat threat = THREAT_NONE;
    AUTO_FREE char *workspace = NULL;
    AUTO_POLICY struct policy policy = {0};
    AUTO_FACTS struct machine_facts machine = {0};

    if ((named && threat_parse(named, &threat) < 0) ||
        policy_from_flags(arguments, LIFETIME_PER_TASK, &workspace, &policy) < 0 ||
        machine_survey(&machine, &policy, workspace, flag_value(arguments, "emulate")) < 0)
        return -1;
    machine.workspace_is_named = flag_value(arguments, "workspace");
    credentials_protect_sources(&policy, workspace);

    json_auto_t *profile = profile_make(&machine, &policy, threat);
    if (flag_value(arguments, "json"))
        json_print(stdout, profile);
    else
        profile_print(stdout, profile);
    return json_is_false(json_object_get(json_object_get(profile, "threat"), "fits")) ? EXIT_UNFIT
                                                                                      : 0;
}

const struct command explain_command = {
    .name = "explain",
    .usage = "[-p POLICY]... [flags] [--threat THREAT] [--json]",
    .summary = "Show what a policy would enforce on this machine, and what could still leak.",
    .details =
        "It does not start a box, read any secret or use the network. With --threat, it\n"
        "checks the policy against that threat model. If the policy does not fit, the output\n"
        "says what to change and the exit status is 1.\n\n"
        "examples:\n"
        "  motte explain -p claude -p gh\n"
        "  motte explain --boundary gvisor --allow docs.example.com --json\n"
        "  motte explain -p policy.yaml --threat untrusted-code\n",
    .flags =
        (const struct flag[]){
            POLICY_FLAGS,
            {"threat", 0, "THREAT",
             "check against accident, untrusted-code, confused-deputy or multi-tenant"},
            {"json", 0, NULL, "print the full result as JSON"},
            {0}},
    .main = explain_main,
};

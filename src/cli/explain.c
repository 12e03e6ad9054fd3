/* motte explain */
#include "cli/commands.h"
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
    .summary = "Say what a policy would enforce on this machine, and what would still leak.",
    .details =
        "It starts no box, reads no secret and uses no network. With --threat, the exit status\n"
        "is 1 if the policy does not fit, and the output says what to change.\n\n"
        "examples:\n"
        "  motte explain -p claude -p gh\n"
        "  motte explain --boundary gvisor --allow docs.example.com --json\n"
        "  motte explain -p policy.yaml --threat untrusted-code\n",
    .flags = (const struct flag[]){POLICY_FLAGS,
                                   {"threat", 0, "THREAT",
                                    "accident, untrusted-code, confused-deputy or multi-tenant"},
                                   {"json", 0, NULL, "print the whole profile, as JSON"},
                                   {0}},
    .main = explain_main,
};

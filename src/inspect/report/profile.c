#include "inspect/explain/profile.h"
#include "inspect/report/report.h"
#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/fs.h"

static bool was_emulated(const json_t *start)
{
    const json_t *layers = json_object_get(start, "layers");
    const json_t *machine = json_object_get(layers, "microvm") ?: json_object_get(layers, "vm");

    return json_is_false(json_object_get(machine, "hardware_boundary"));
}

/* The record has the policy in the shape of a policy file. To load it reads no secret. */
json_t *report_profile(const struct run *run, const json_t *start)
{
    const json_t *recorded = json_object_get(start, "policy");
    AUTO_FD int file = recorded ? json_file(recorded) : -1;
    AUTO_STRV struct strv files = {0};
    AUTO_POLICY struct policy policy = {0};
    AUTO_FACTS struct machine_facts machine = {0};

    if (file < 0) {
        (void)fail("the record has no policy");
        return NULL;
    }
    strv_add(&files, fd_path(file).text);
    if (!user_home() ||
        policy_load(&(struct policy_request){run->workspace, user_home(), &files}, &policy) < 0 ||
        machine_survey(&machine, &policy, run->workspace, was_emulated(start)) < 0)
        return NULL;
    machine.workspace_is_named = true;
    return profile_make(&machine, &policy, THREAT_NONE);
}

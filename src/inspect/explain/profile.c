#include "inspect/explain/profile.h"

#include "inspect/explain/axes.h"
#include "inspect/explain/threat.h"
#include "lib/base/error.h"

enum { PROFILE_FORMAT = 1 };

static json_t *describe_leaks(const struct box_info *info, enum leak_class class)
{
    json_t *rows = json_array();

    LEAKS_FOREACH (kind) {
        if (kind->class != class)
            continue;

        AUTO_LEAK struct leak leak = leak_find(kind, info);
        AUTO_FREE char *text = leak_describe(&leak);
        if (leak.subjects.count)
            json_array_append_new(rows, json_pack("{ss ss so so}", "id", kind->id, "class",
                                                  class == LEAK_BOUNDARY ? "wall"
                                                  : class == LEAK_DATA   ? "data"
                                                                         : "refusal",
                                                  "subjects", json_bytes_list(leak.subjects.items),
                                                  "text", json_bytes(text)));
    }
    return rows;
}

static json_t *describe_refusals(const struct box_info *info)
{
    enum boundary_kind boundary = info->box->boundary;
    const char *reason =
        box_info_check(info, boundary) < 0 ? error_text() : info->machine->unavailable[boundary];
    json_t *rows = reason
                       ? json_pack("[{ss ss s[s] so}]", "id", "boundary", "class", "refusal",
                                   "subjects", boundary_name(boundary), "text", json_bytes(reason))
                       : json_array();
    json_auto_t *others = describe_leaks(info, LEAK_REFUSAL);

    json_array_extend(rows, others);
    return rows;
}

static json_t *describe_box(const struct box_info *info)
{
    json_t *leaks = describe_leaks(info, LEAK_BOUNDARY);
    json_auto_t *data = describe_leaks(info, LEAK_DATA);

    json_array_extend(leaks, data);
    return json_pack("{ss ss so so so}", "id", box_info_name(info), "boundary",
                     boundary_name(info->box->boundary), "refusals", describe_refusals(info),
                     "axes", axes_describe(info), "leaks", leaks);
}

static json_t *describe_machine(const struct machine_facts *machine)
{
    json_t *limits = json_object(), *boundaries = json_array();

    for (enum limit limit = 0; limit < LIMIT_COUNT; limit++)
        json_object_set_new(limits, limit_key(limit),
                            json_string(enforcer_name(machine->enforcers[limit])));
    for (enum boundary_kind boundary = 0; boundary < BOUNDARY_COUNT; boundary++) {
        const char *reason = machine->unavailable[boundary];

        json_array_append_new(boundaries,
                              json_pack("{ss so*}", "id", boundary_name(boundary), "unavailable",
                                        reason ? json_bytes(reason) : NULL));
    }
    return json_pack("{so? sb so so}", "landlock",
                     machine->landlock > 0 ? json_integer(machine->landlock) : NULL, "emulate",
                     machine->emulate, "limits", limits, "boundaries", boundaries);
}

json_t *profile_make(const struct machine_facts *machine, const struct policy *policy,
                     enum threat threat)
{
    json_t *boxes = json_array();
    AUTO_STRV struct strv missing = {0};

    BOX_INFO_FOREACH (info, machine, policy)
        json_array_append_new(boxes, describe_box(&info));
    FOREACH (tool, &policy->tools)
        if (!tool->found)
            strv_add(&missing, tool->name);
    return json_pack("{si so so so so*}", "version", PROFILE_FORMAT, "machine",
                     describe_machine(machine), "boxes", boxes, "missing_tools",
                     json_bytes_list(missing.items), "threat",
                     threat == THREAT_NONE ? NULL : threat_judge(machine, policy, threat));
}

/* The policies under which the probes run. */
#include "inspect/selftest/subject.h"
#include "lib/base/alloc.h"
#include "lib/base/path.h"

static json_t *folder(const struct lab *lab, const char *name)
{
    AUTO_FREE char *path = lab_path(lab, name);

    return json_bytes(path);
}

/* Every box may read the probes. Takes `sandbox`. */
static json_t *behind(const struct lab *lab, enum boundary_kind boundary, json_t *sandbox)
{
    AUTO_FREE char *programs = path_parent(lab->probe);
    json_auto_t *least =
        json_pack("{ss s{s[]}}", "boundary", boundary_name(boundary), "filesystem", "read");

    json_object_update_recursive(least, sandbox);
    json_decref(sandbox);
    json_array_append_new(json_object_get(json_object_get(least, "filesystem"), "read"),
                          json_bytes(programs));
    return json_incref(least);
}

static json_t *trusted(const struct lab *lab)
{
    return json_pack("{s{s[o]} s{s[s]}}", "filesystem", "read", folder(lab, LAB_PRIVATE), "env",
                     "pass", LAB_VARIABLE);
}

static json_t *granted(const struct lab *lab)
{
    json_t *sandbox = trusted(lab);

    json_object_set_new(json_object_get(sandbox, "filesystem"), "write",
                        json_pack("[o]", folder(lab, LAB_SHARED)));
    return sandbox;
}

static json_t *tool(const struct lab *lab, enum boundary_kind boundary, json_t *sandbox)
{
    return json_pack("{so so}", "program", json_bytes(lab_probe(lab, boundary)), "sandbox",
                     behind(lab, boundary, sandbox));
}

static json_t *with_tools(const struct lab *lab, enum boundary_kind boundary)
{
    json_t *sandbox = trusted(lab);

    json_object_set_new(sandbox, "tools",
                        json_pack("{so so}", "plain-tool", tool(lab, boundary, json_object()),
                                  "trusted-tool", tool(lab, boundary, trusted(lab))));
    return sandbox;
}

/* With `address`, the gateway looks nothing up. */
static json_t *rule(const struct lab *lab, const char *host, json_t *confirm)
{
    return json_pack("{ss si ss so*}", "host", host, "port", lab->ports[AT_WEB], "address",
                     "127.0.0.1", "confirm", confirm);
}

static json_t *online(const struct lab *lab)
{
    json_t *network = json_pack("{s[ooo] s[o]}", "allow", rule(lab, "allowed" LAB_DOMAIN, NULL),
                                rule(lab, "brokered" LAB_DOMAIN, NULL),
                                rule(lab, "confirmed" LAB_DOMAIN, json_pack("[s]", "POST")), "ca",
                                folder(lab, LAB_CERTIFICATE));
    json_t *credentials = json_pack("{s{s{ss s[s]}}}", "secrets", "made-up", "from",
                                    "env:" LAB_TOKEN, "hosts", "brokered" LAB_DOMAIN);

    return json_pack("{so so s{s[oss]} s{s[s]}}", "network", network, "credentials", credentials,
                     "approvals", "command", json_bytes(lab->probe), "approve", "/welcome", "env",
                     "pass", LAB_VARIABLE);
}

static json_t *own_part(const struct lab *lab, enum box_setting setting)
{
    switch (setting) {
    case GRANTED:
        return granted(lab);
    case AROUND:
        return json_pack("{s{s[o]}}", "filesystem", "write", folder(lab, LAB_AROUND));
    case ONLINE:
        return online(lab);
    case CALLER:
        return with_tools(lab, BOUNDARY_CONTAINER);
    case CALLEE:
        return with_tools(lab, lab->boundary);
    case TIGHT:
        return json_pack("{s{si si}}", "limits", "memory_mb", TIGHT_MEMORY_MB, "max_processes",
                         TIGHT_PROCESSES);
    case SMALL:
        return json_pack("{s{si}}", "limits", "disk_mb", SMALL_DISK_MB);
    case BRIEF:
        return json_pack("{s{sf}}", "limits", "wall_clock_s", 0.2);
    default:
        return json_pack("{s{s[o] s[s]}}", "filesystem", "read", folder(lab, LAB_SHARED), "hide",
                         "./hidden");
    }
}

json_t *setting_policy(const struct lab *lab, enum box_setting setting)
{
    return behind(lab, setting == CALLEE ? BOUNDARY_CONTAINER : lab->boundary,
                  own_part(lab, setting));
}

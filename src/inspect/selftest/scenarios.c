/* The policies under which the probes run. */
#include "inspect/selftest/test_box.h"
#include "lib/base/path.h"

static json_t *folder(const struct fixture *fixture, const char *name)
{
    AUTO_FREE char *path = fixture_path(fixture, name);

    return json_bytes(path);
}

/* Every box may read the probes. Takes `sandbox`. */
static json_t *with_boundary(const struct fixture *fixture, enum boundary_kind boundary,
                             json_t *sandbox)
{
    AUTO_FREE char *programs = path_parent(fixture->probe);
    json_auto_t *least =
        json_pack("{ss s{s[]}}", "boundary", boundary_name(boundary), "filesystem", "read");

    json_object_update_recursive(least, sandbox);
    json_decref(sandbox);
    json_array_append_new(json_object_get(json_object_get(least, "filesystem"), "read"),
                          json_bytes(programs));
    return json_incref(least);
}

static json_t *trusted(const struct fixture *fixture)
{
    return json_pack("{s{s[o]} s{s[s]}}", "filesystem", "read", folder(fixture, FIXTURE_PRIVATE),
                     "env", "pass", FIXTURE_VARIABLE);
}

static json_t *granted(const struct fixture *fixture)
{
    json_t *sandbox = trusted(fixture);

    json_object_set_new(json_object_get(sandbox, "filesystem"), "write",
                        json_pack("[o]", folder(fixture, FIXTURE_SHARED)));
    return sandbox;
}

static json_t *tool(const struct fixture *fixture, enum boundary_kind boundary, json_t *sandbox)
{
    return json_pack("{so so}", "program", json_bytes(fixture_probe(fixture, boundary)), "sandbox",
                     with_boundary(fixture, boundary, sandbox));
}

static json_t *with_tools(const struct fixture *fixture, enum boundary_kind boundary)
{
    json_t *sandbox = trusted(fixture);

    json_object_set_new(sandbox, "tools",
                        json_pack("{so so}", "plain-tool", tool(fixture, boundary, json_object()),
                                  "trusted-tool", tool(fixture, boundary, trusted(fixture))));
    return sandbox;
}

/* With `address`, the gateway looks nothing up. */
static json_t *rule(const struct fixture *fixture, const char *host, json_t *confirm)
{
    return json_pack("{ss si ss so*}", "host", host, "port", fixture->ports[AT_WEB], "address",
                     "127.0.0.1", "confirm", confirm);
}

static json_t *online(const struct fixture *fixture)
{
    json_t *network =
        json_pack("{s[ooo] s[o]}", "allow", rule(fixture, "allowed" FIXTURE_DOMAIN, NULL),
                  rule(fixture, "brokered" FIXTURE_DOMAIN, NULL),
                  rule(fixture, "confirmed" FIXTURE_DOMAIN, json_pack("[s]", "POST")), "ca",
                  folder(fixture, FIXTURE_CERTIFICATE));
    json_t *credentials = json_pack("{s{s{ss s[s]}}}", "secrets", "made-up", "from",
                                    "env:" FIXTURE_TOKEN, "hosts", "brokered" FIXTURE_DOMAIN);

    return json_pack("{so so s{s[oss]} s{s[s]}}", "network", network, "credentials", credentials,
                     "approvals", "command", json_bytes(fixture->probe), "approve", "/welcome",
                     "env", "pass", FIXTURE_VARIABLE);
}

static json_t *own_part(const struct fixture *fixture, enum scenario scenario)
{
    switch (scenario) {
    case GRANTED:
        return granted(fixture);
    case ABOVE_STATE:
        return json_pack("{s{s[o]}}", "filesystem", "write", folder(fixture, FIXTURE_ABOVE_STATE));
    case ONLINE:
        return online(fixture);
    case CALLER:
        return with_tools(fixture, BOUNDARY_CONTAINER);
    case CALLEE:
        return with_tools(fixture, fixture->boundary);
    case TIGHT:
        return json_pack("{s{si si}}", "limits", "memory_mb", TIGHT_MEMORY_MB, "max_processes",
                         TIGHT_PROCESSES);
    case SMALL:
        return json_pack("{s{si}}", "limits", "disk_mb", SMALL_DISK_MB);
    case BRIEF:
        return json_pack("{s{sf}}", "limits", "wall_clock_s", 0.2);
    case LESS_BRIEF:
        return json_pack("{s{si}}", "limits", "wall_clock_s", 8);
    default:
        return json_pack("{s{s[o] s[s]}}", "filesystem", "read", folder(fixture, FIXTURE_SHARED),
                         "hide", "./hidden");
    }
}

json_t *scenario_policy(const struct fixture *fixture, enum scenario scenario)
{
    return with_boundary(fixture, scenario == CALLEE ? BOUNDARY_CONTAINER : fixture->boundary,
                         own_part(fixture, scenario));
}

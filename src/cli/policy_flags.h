/* The flags that make up a policy, for the commands that take one as `motte run` does. */
#pragma once

#include "cli/command.h"
#include "policy/policy.h"

// clang-format off
#define POLICY_FLAGS \
    {"policy", 'p', "POLICY", "use this file or preset; may be repeated"}, \
    {"inputs", 0, "MODE", "copy_in (the default), read_only, live or none", "filesystem.inputs"}, \
    {"read", 0, "PATH", "let the box read this too", "filesystem.read"}, \
    {"write", 0, "PATH", "let the box change this on the host, with no review", "filesystem.write"}, \
    {"hide", 0, "PATTERN", "keep matching files out of the box", "filesystem.hide"}, \
    {"show", 0, "PATTERN", "let matching files in, though they hold secrets", "filesystem.show"}, \
    {"env", 0, "NAME[=VALUE]", "pass a variable on, or set one", "env.set"}, \
    {"allow", 0, "HOST[:PORT]", "let the box reach this; with no port, 80 and 443", "network.allow"}, \
    {"site", 0, "URL", "let it read this site; to write there waits for a person", "network.sites"}, \
    {"secret", 0, "VAR@HOST", "let the box use $VAR there, and never hold it", "credentials.secrets"}, \
    {"publish", 0, "PORT", "open this port of the box on the host's loopback", "network.publish"}, \
    {"timeout", 0, "TIME", "end the run after 90, 90s, 10m or 2h", "limits.wall_clock_s"}, \
    {"memory", 0, "MB", "limit the memory, in MiB", "limits.memory_mb"}, \
    {"boundary", 0, "NAME", "container (the default), process, gvisor, microvm, wasm or vm", "boundary"}, \
    {"emulate", 0, NULL, "run a microvm or vm in software, which is no hardware boundary"}, \
    {"image", 0, "PATH", "use this folder, tar or OCI layout as the root; for a vm, boot this disk", "filesystem.image"}, \
    {"workspace", 0, "PATH", "use this folder, not the working directory"}
// clang-format on

/* Also gives the workspace's real path, as a new string. `lifetime` is the default. */
int policy_from_flags(const struct arguments *arguments, enum lifetime lifetime, char **workspace,
                      struct policy *policy);

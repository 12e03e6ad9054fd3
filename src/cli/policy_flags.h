/* The flags that make up a policy, for the commands that take one as `motte run` does. */
#pragma once

#include "cli/command.h"
#include "policy/policy.h"

// clang-format off
#define POLICY_FLAGS \
    {"policy", 'p', "POLICY", "use this policy file or preset; may be repeated"}, \
    {"inputs", 0, "MODE", "how the box gets the workspace: copy_in (default), read_only, live, direct, none", "filesystem.inputs"}, \
    {"read", 0, "PATH", "let the box read this host path", "filesystem.read"}, \
    {"write", 0, "PATH", "let the box change this host path directly, without review", "filesystem.write"}, \
    {"hide", 0, "PATTERN", "hide matching files from the box", "filesystem.hide"}, \
    {"show", 0, "PATTERN", "let the box see matching files even though they contain secrets", "filesystem.show"}, \
    {"env", 0, "NAME[=VALUE]", "pass an environment variable to the box, or set it to VALUE", "env.set"}, \
    {"allow", 0, "HOST[:PORT]", "let the box connect to this host or address range (default ports: 80 and 443)", "network.allow"}, \
    {"tunnel", 0, "HOST[:PORT]", "like --allow, but do not inspect TLS; for a client that pins a key", "network.allow.tunnel"}, \
    {"egress", 0, "MODE", "what to do about other hosts: deny (default), ask, or public to allow any public host", "network.egress"}, \
    {"site", 0, "URL", "let the box read this site; requests that write need approval", "network.sites"}, \
    {"secret", 0, "VAR@HOST", "let the box use $VAR in requests to HOST without seeing its value", "credentials.secrets"}, \
    {"publish", 0, "PORT", "open a port of the box on localhost; 8080:80 maps it, and 0:80 picks one", "network.publish"}, \
    {"timeout", 0, "TIME", "stop the run after this time, such as 90, 90s, 10m or 2h", "limits.wall_clock_s"}, \
    {"memory", 0, "MB", "limit the box's memory, in MiB", "limits.memory_mb"}, \
    {"boundary", 0, "NAME", "isolate with one of (default first):" BOUNDARY_LIST, "boundary"}, \
    {"emulate", 0, NULL, "run a microvm or vm without KVM, which gives no hardware isolation"}, \
    {"image", 0, "IMAGE", "use this name, folder, tar or OCI layout as the root; for a vm, boot this disk", "filesystem.image"}, \
    {"root", 0, NULL, "let the box use sudo, as for apt-get install; needs an image", "root"}, \
    {"workspace", 0, "PATH", "use this folder as the workspace (default: the working directory)"}

/* For the commands that take --from. They answer the question that cli/job.c would ask. */
#define CONTINUE_FLAGS \
    {"continue", 0, NULL, "start from the latest pending changes made with the same home, if any"}, \
    {"no-continue", 0, NULL, "start from your files, even if the kept home's last run is pending"}
// clang-format on

/* Also gives the workspace's real path, as a new string. `lifetime` is the default. */
int policy_from_flags(const struct arguments *arguments, enum lifetime lifetime, char **workspace,
                      struct policy *policy);

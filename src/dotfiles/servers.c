#include "dotfiles/servers.h"

#include "dotfiles/redaction.h"
#include "lib/base/alloc.h"
#include "lib/base/path.h"
#include "lib/base/say.h"
#include "lib/base/text.h"
#include "lib/net/decision.h"
#include "lib/net/url.h"
#include "policy/installed.h"
#include "policy/preset.h"

#include <fnmatch.h>

/* Each of these returns why the server cannot run, as a new string; or NULL if it can. */

static char *check_url(const char *text, const struct policy *policy)
{
    struct url url;

    if (url_parse(text, &url) < 0) /* it may have a variable in it, so the gateway will decide */
        return NULL;

    AUTO_FREE char *path = *url.rest == '/' ? xstrndup(url.rest, strcspn(url.rest, "?#")) : NULL;
    struct attempt attempt = {url.endpoint.host, url.endpoint.port, "POST", path ?: "/"};
    if (policy->egress == EGRESS_ASK || !rules_decide(&policy->rules, attempt, time(NULL)).reason)
        return NULL;
    return xformat("the policy does not allow its host; add --allow %s",
                   endpoint_text(attempt.host, port_is_web(attempt.port) ? 0 : attempt.port).text);
}

static char *check_path(const char *path, const struct mount_plan *mounts)
{
    AUTO_FREE char *real = *path == '/' ? realpath(path, NULL) : NULL;
    const struct mount *named = real ? mount_plan_find(mounts, path) : NULL;

    if (!real || (named && text_is(named->path, path)) ||
        (mount_plan_shows(mounts, real) &&
         (mount_plan_shows(mounts, path) || (named && named->kind == MOUNT_LINK))))
        return NULL;

    AUTO_FREE char *quoted = text_command((char *[]){(char *)path, NULL});
    return xformat("it needs a path that the box lacks; add --read %s", quoted);
}

static bool is_installed(const struct policy *policy, const char *name)
{
    STRV_FOREACH (program, &policy->programs)
        if (*(text_after(program, name) ?: "") == '/')
            return true;
    return false;
}

/* Those of the agent presets are for the model alone. */
static bool allows_other_hosts(const struct policy *policy)
{
    FOREACH (rule, &policy->rules.allow)
        if (!text_after(rule->place ?: "", PRESET_PLACE))
            return true;
    return policy->egress != EGRESS_DENY;
}

static char *check_program(const char *name, const struct dotfiles_request *request)
{
    const struct policy *policy = request->policy;
    AUTO_FREE char *found = strchr(name, '/') ? NULL : installed_find(name, &policy->foreign, true);
    AUTO_FREE char *lack = found ? check_path(found, request->mounts) : NULL;

    if (tools_find(&policy->tools, name))
        return NULL;
    if (fnmatch("@(docker|podman)", path_name(name), FNM_EXTMATCH) == 0)
        return xstrdup(
            "a box cannot start a container; run the server outside, and --allow its port");
    if (!strchr(name, '/') && !policy_has_image(policy) && !is_installed(policy, name) &&
        (!found || lack))
        return xformat(found ? "the box lacks its program; add %s to `filesystem.installed`"
                             : "its program, %s, is not on your PATH",
                       name);
    if (fnmatch("@(npx|pnpx|bunx|uvx|pipx)", path_name(name), FNM_EXTMATCH) == 0 &&
        !allows_other_hosts(policy))
        return xformat("%s must download it; allow your package registry, as `motte init` does",
                       path_name(name));
    return NULL;
}

/* The agents agree on these names, but for Gemini's httpUrl and OpenCode's list in `command`. */
static char *check_server(const json_t *server, const struct dotfiles_request *request)
{
    const char *url =
        *json_word(server, "httpUrl") ? json_word(server, "httpUrl") : json_word(server, "url");
    AUTO_STRV struct strv words = {0};

    if (*json_word(server, "command"))
        strv_add(&words, json_word(server, "command"));
    json_to_strv(json_object_get(server, "command"), &words);
    json_to_strv(json_object_get(server, "args"), &words);

    AUTO_FREE char *line = strv_join(&words, " ");
    if (strstr(line, LEFT_OUT) || strstr(url, LEFT_OUT))
        return xstrdup("its command or URL may hold a credential; broker that with --secret");

    char *why = *url ? check_url(url, request->policy) : NULL;
    why = why ?: words.count ? check_program(*words.items, request) : NULL;
    STRV_FOREACH (word, &words)
        why = why ?: check_path(word, request->mounts);
    return why ?: check_path(json_word(server, "cwd"), request->mounts);
}

void servers_keep_runnable(json_t *table, const char *file, const struct dotfiles_request *request)
{
    const char *name;
    json_t *server;
    void *next;

    json_object_foreach_safe (table, next, name, server) {
        bool is_off = json_is_false(json_object_get(server, "enabled"));
        AUTO_FREE char *why = is_off ? NULL : check_server(server, request);

        if (!why)
            continue;
        say("left out the MCP server '%s' of ~/%s: %s", name, file, why);
        json_object_del(table, name);
    }
}

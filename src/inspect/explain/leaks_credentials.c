/* Ways by which a box gets a credential, or the use of one. */
#include "inspect/explain/leak.h"
#include "lib/base/alloc.h"
#include "lib/base/path.h"
#include "lib/base/text.h"
#include "lib/net/url_path.h"

#include <fnmatch.h>

static bool is_named_as_credential(const char *name)
{
    return fnmatch("?(*_)@(*TOKEN|*KEY|SECRET|PASSWORD|PASSWD|PASS|PAT|AUTH|CREDENTIALS|"
                   "DATABASE_URL)?(_@(KEY|ID))",
                   name, FNM_EXTMATCH | FNM_CASEFOLD) == 0;
}

/* A secret's placeholder takes the place of a variable that is passed. */
static bool is_brokered(const struct box_info *info, const char *name)
{
    FOREACH (secret, &info->box->secrets)
        if (secret_uses_variable(secret, name))
            return true;
    return false;
}

static void find_variables(const struct box_info *info, struct leak *leak)
{
    STRV_FOREACH (name, &info->box->env_pass)
        if (!is_named_as_credential(name) && !is_brokered(info, name))
            leak_note(leak, name);
}

static void find_raw_in(const struct box_info *info, const struct strv *variables, const char *key,
                        struct leak *leak)
{
    STRV_FOREACH (variable, variables) {
        AUTO_FREE char *name = xstrndup(variable, strcspn(variable, "="));

        if (is_named_as_credential(name) && !is_brokered(info, name)) {
            leak_note(leak, name);
            leak_edit(leak, "remove", key, json_bytes(name));
        }
    }
}

static void find_raw_credentials(const struct box_info *info, struct leak *leak)
{
    find_raw_in(info, &info->box->env_pass, "env.pass", leak);
    find_raw_in(info, &info->box->env_set, "env.set", leak);
}

/* In doubt a pattern does not hide, so that a leak is named once too often and not missed. */
static bool is_hidden(const struct box_info *info, const struct policy *box, const char *path)
{
    const char *inside = path_within(path, info->machine->workspace);

    STRV_FOREACH (pattern, &box->hide) {
        const char *plain = text_after(pattern, "./") ?: text_after(pattern, "**/") ?: pattern;

        if (*pattern == '/' &&
            (path_within(path, pattern) || !fnmatch(pattern, path, FNM_PATHNAME)))
            return true;
        if (inside && !fnmatch(plain + (*plain == '/'), inside, FNM_PATHNAME))
            return true;
        if (inside && !strchr(pattern, '/') && !fnmatch(pattern, path_name(path), 0))
            return true;
    }
    return false;
}

static void hide(const struct box_info *info, const char *path, struct leak *leak)
{
    const char *inside = path_within(path, info->machine->workspace);
    AUTO_FREE char *pattern = inside ? xformat("./%s", inside) : xstrdup(path);

    if (is_hidden(info, info->box, path))
        return;
    leak_note_path(leak, info, path);
    if (inside && !info->tool && info->run->inputs == INPUTS_DIRECT)
        leak_edit(leak, "set", "filesystem.inputs", json_string(inputs_name(INPUTS_COPY_IN)));
    leak_edit(leak, "add", "filesystem.hide", json_pack("[o]", json_bytes(pattern)));
}

/* What `installed` brings, such as ssh's known hosts, was chosen as harmless. */
static void find_in_grants(const struct box_info *info, const struct strv *grants, const char *key,
                           const char *credential, struct leak *leak)
{
    STRV_FOREACH (grant, grants) {
        AUTO_FREE char *real = json_to_bytes(json_object_get(info->machine->real_paths, grant));

        if (real && path_within(real, credential) && !strv_has(&info->box->installed, grant)) {
            leak_note_path(leak, info, grant);
            leak_edit(leak, "remove", key, json_bytes(grant));
        } else if (real && path_within(credential, real)) {
            hide(info, credential, leak);
        }
    }
}

/* The files that secrets come from are hidden by then, and a tool gets the agent's masks. */
static void find_credential_files(const struct box_info *info, struct leak *leak)
{
    STRV_FOREACH (credential, &info->machine->credentials) {
        bool is_masked = !info->box->show.count && strv_has(&info->machine->masked, credential);

        if (!info->tool && box_info_has_workspace(info) && !is_masked &&
            path_within(credential, info->machine->workspace))
            hide(info, credential, leak);
        find_in_grants(info, &info->box->read, "filesystem.read", credential, leak);
        find_in_grants(info, &info->box->write, "filesystem.write", credential, leak);
    }
}

static void find_secrets(const struct box_info *info, struct leak *leak)
{
    POLICY_CREDENTIALS_FOREACH (each, info->box) {
        FOREACH (host, each.hosts)
            leak_note_rule(leak, host);
        leak_edit(leak, "remove",
                  text_is(each.kind, "login") ? "credentials.logins" : "credentials.secrets",
                  json_string(each.name));
    }
}

/*
 * A secret for these only pays for answers, and an agent could not work if each request had to
 * wait.
 */
static bool is_model_api(const char *host)
{
    return fnmatch("@(api.anthropic.com|api.openai.com|chatgpt.com|"
                   "generativelanguage.googleapis.com|cloudcode-pa.googleapis.com)",
                   host, FNM_EXTMATCH) == 0;
}

static void unconfirmed_writes_with_secret(const struct box_info *info, const struct rule *rule,
                                           struct strv *methods)
{
    if (box_info_sends_secret(info, rule) && !is_model_api(rule->host) && !rule->harmless)
        box_info_unconfirmed_writes(info, rule, methods);
}

static void find_writes(const struct box_info *info, const struct rule *rule, struct leak *leak)
{
    AUTO_STRV struct strv methods = {0};

    unconfirmed_writes_with_secret(info, rule, &methods);
    leak_confirm(leak, info, rule, &methods);
}

static void find_deletes(const struct box_info *info, const struct rule *rule, struct leak *leak)
{
    AUTO_STRV struct strv methods = {0}, deleting = {0};

    unconfirmed_writes_with_secret(info, rule, &methods);
    if (strv_has(&methods, "DELETE"))
        strv_add(&deleting, "DELETE");
    leak_confirm(leak, info, rule, &deleting);
}

static bool reaches_graphql(const struct rule *rule)
{
    bool has_endpoint = fnmatch("@(api.github.com|gitlab.com|api.linear.app|*graphql*)", rule->host,
                                FNM_EXTMATCH) == 0;

    STRV_FOREACH (pattern, &rule->paths)
        if (strcasestr(pattern, "graphql") ||
            (has_endpoint && (url_path_may_match(pattern, "/graphql") ||
                              url_path_may_match(pattern, "/api/graphql"))))
            return true;
    return has_endpoint && !rule->paths.count;
}

static void find_graphql(const struct box_info *info, const struct rule *rule, struct leak *leak)
{
    AUTO_STRV struct strv methods = {0}, posting = {0};

    box_info_unconfirmed_writes(info, rule, &methods);
    if (rule_has_operations(rule) || !reaches_graphql(rule) || !strv_has(&methods, "POST"))
        return;
    leak_note_rule(leak, rule);
    if (box_info_sends_secret(info, rule))
        strv_add(&posting, "POST");
    leak_confirm(leak, info, rule, &posting);
}

static void find_allow_after_untrusted(const struct box_info *info, struct leak *leak)
{
    if (info->box->after_untrusted != AFTER_UNTRUSTED_ALLOW ||
        !policy_credential(info->box, 0).kind)
        return;
    leak_note(leak, "after_untrusted: allow");
    leak_edit(leak, "set", "network.after_untrusted", json_string("confirm"));
}

static void find_ssh_agent(const struct box_info *info, struct leak *leak)
{
    if (!info->tool || !info->tool->ssh_agent)
        return;
    leak_note(leak, "your ssh agent");
    leak_edit(leak, "set", "ssh_agent", json_false());
}

static void find_hijack(const struct box_info *info, struct leak *leak)
{
    const struct policy *box = info->box;

    if (!info->tool || box_info_limits_programs(info) || box->boundary == BOUNDARY_WASM)
        return;
    if (policy_credential(box, 0).kind)
        leak_note(leak, "its secrets");
    if (info->tool->ssh_agent)
        leak_note(leak, "its ssh agent");
    if (policy_has_network(box))
        leak_note(leak, "its network");
    if (box->write.count || box->home)
        leak_note(leak, "its writes");
    if (box->env_pass.count)
        leak_note(leak, "its variables");
    if (!box_info_has_workspace(info))
        leak->text =
            "Without `execute`, its caller can get these if an argument can name a program to run.";
    if (box_info_exposes_credentials(info))
        leak_edit(leak, "add", "filesystem.execute",
                  json_pack("[o]", json_bytes(info->tool->program ? info->tool->found
                                                                  : info->tool->name)));
}

// clang-format off
const struct leak_kind credential_leaks[] = {
    {"variable", LEAK_DATA, 0,
     "The box sees the value from your shell.",
     find_variables},
    {"raw-credential", LEAK_DATA, HOSTILE | CONFUSED_DEPUTY,
     "The name suggests a credential, and the box sees its value. Use `--secret` to keep the "
     "value out.",
     find_raw_credentials, NULL, box_info_limits_arguments},
    {"credential-file", LEAK_DATA, HOSTILE | CONFUSED_DEPUTY,
     "Credentials are usually kept there, and the box can read them.",
     find_credential_files, NULL, box_info_limits_arguments},
    {"secret-host", LEAK_DATA, HOSTILE,
     "The box can use a secret there. The host may send it back in another encoding, or issue a "
     "new one.",
     find_secrets, NULL, box_info_limits_programs},
    {"secret-write", LEAK_DATA, HOSTILE | CONFUSED_DEPUTY,
     "The box can change things there in your name, without approval.",
     NULL, find_writes, box_info_limits_arguments},
    {"secret-delete", LEAK_REQUIREMENT, 1 << THREAT_ACCIDENT,
     "The box can delete things there in your name, without approval.",
     NULL, find_deletes, box_info_limits_arguments},
    {"graphql", LEAK_DATA, HOSTILE | CONFUSED_DEPUTY,
     "A single GraphQL endpoint accepts every query and mutation, so path rules cannot restrict "
     "it. `graphql: [query]` can.",
     NULL, find_graphql, box_info_limits_arguments},
    {"unwary", LEAK_DATA, CONFUSED_DEPUTY,
     "Untrusted content may lead the agent to make a write request with a secret.",
     find_allow_after_untrusted},
    {"ssh-agent", LEAK_DATA, HOSTILE | CONFUSED_DEPUTY,
     "The tool can sign with all the keys in your ssh agent, for any host that it may reach.",
     find_ssh_agent, NULL, box_info_limits_arguments},
    {"tool-hijack", LEAK_DATA, HOSTILE | CONFUSED_DEPUTY,
     "The tool sees the workspace and has no `execute` list, so a hook that the agent wrote may "
     "get these.",
     find_hijack},
    {0},
};
// clang-format on

#include "cli/init/sandboxes.h"

#include "box/paths.h"
#include "cli/init/project.h"
#include "dotfiles/redaction.h"
#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/fs.h"
#include "lib/base/path.h"
#include "lib/base/text.h"
#include "lib/net/address.h"
#include "policy/policy.h"
#include "state/state.h"
#include "workspace/hide.h"

/* So that the policy stays within its limits with all of them in it. */
enum { ENTRY_MAX = 256, OFFERS_MAX = 400, PATHS_OFFERED_MAX = 120 };

enum entry_form {
    FORM_PLAIN,
    FORM_RULE,   /* TOOL(...), where /a starts at the project and //a at the root */
    FORM_FETCH,  /* WebFetch(domain:...) */
    FORM_OBJECT, /* {path} */
};

/* Claude Code has srt's keys beneath `sandbox`. */
static const struct sandbox_list {
    const char *section, *key;
    enum slot slot; /* SLOT_HEAD for what a policy cannot say */
    enum entry_form form;
    const char *start;
} lists[] = {
    {"network", "allowedDomains", SLOT_ALLOW},
    {"network", "deniedDomains", SLOT_DENY},
    {"network", "allowUnixSockets", SLOT_HEAD},
    {"filesystem", "allowRead", SLOT_READ},
    {"filesystem", "allowWrite", SLOT_WRITE},
    {"filesystem", "denyRead", SLOT_HIDE},
    {"filesystem", "denyWrite", SLOT_HEAD},
    {"credentials", "files", SLOT_HIDE, FORM_OBJECT},
    {"permissions", "additionalDirectories", SLOT_READ},
    {"permissions", "allow", SLOT_ALLOW, FORM_FETCH, "WebFetch(domain:"},
    {"permissions", "allow", SLOT_READ, FORM_RULE, "Read("},
    {"permissions", "allow", SLOT_WRITE, FORM_RULE, "Edit("},
    {"permissions", "deny", SLOT_DENY, FORM_FETCH, "WebFetch(domain:"},
    {"permissions", "deny", SLOT_HIDE, FORM_RULE, "Read("},
};

struct offering {
    const struct sandbox_source *source;
    struct draft *draft;
    bool has_heading[SLOT_COUNT];
    struct strv incomplete; /* the keys with an entry that is not offered */
};

/* An entry's outcome. A needless one is for something that every box has, or lacks, anyway. */
enum offered { OFFERED, NEEDLESS, NOT_OFFERED };

static enum offered offer(struct offering *job, enum slot slot, const char *before,
                          const char *text, const char *after)
{
    struct strv *lines = &job->draft->lines[slot];
    AUTO_DRAFT struct draft one = {0};

    draft_add(&one, slot, before, text, after);
    if (strv_has(lines, *one.lines[slot].items))
        return NEEDLESS;
    if (lines->count >= (slot == SLOT_READ || slot == SLOT_WRITE ? PATHS_OFFERED_MAX : OFFERS_MAX))
        return NOT_OFFERED;
    if (!job->has_heading[slot])
        draft_note(job->draft, slot, "From %s%s:", job->source->name,
                   job->source->is_projects ? ", which the project may have written" : "");
    job->has_heading[slot] = true;
    strv_add(lines, *one.lines[slot].items);
    return OFFERED;
}

static bool is_published(const struct draft *draft, unsigned port)
{
    STRV_FOREACH (line, &draft->lines[SLOT_PUBLISH]) {
        const char *start = line + strspn(line, "- \"");
        AUTO_FREE char *text = xstrndup(start, strcspn(start, "\""));

        if (policy_port(text).host == port || policy_port(text).box == port)
            return true;
    }
    return false;
}

static enum offered offer_host(struct offering *job, const struct sandbox_list *list,
                               const char *text)
{
    struct endpoint endpoint;
    struct in6_addr address;
    bool allows = list->slot == SLOT_ALLOW;

    if (endpoint_parse_pattern(text, &endpoint) < 0)
        return !allows && text_is(text, "*") ? NEEDLESS : NOT_OFFERED;

    struct endpoint_text host = endpoint_text(endpoint.host, endpoint.port);
    bool is_local = text_is(endpoint.host, LOCALHOST);
    bool is_inside = is_local || (address_parse(endpoint.host, &address) &&
                                  address_classify(address).reach != REACH_PUBLIC);
    if (!policy_takes(allows ? "network.allow" : "network.deny", host.text) ||
        (allows && is_inside && job->source->is_projects) ||
        (allows && is_local && is_published(job->draft, endpoint.port)))
        return NOT_OFFERED;
    return allows && list->form == FORM_FETCH
               ? offer(job, list->slot, "# - {host: ", host.text, ", methods: [GET, HEAD]}")
               : offer(job, list->slot, "# - ", host.text, "");
}

/* Absolute, and without a last part that only stands for all that is in a folder. */
static char *whole_path(const struct sandbox_source *source, enum entry_form form, const char *text)
{
    bool is_home = text_is(text, "~") || text_after(text, "~/");
    bool is_rooted = form == FORM_RULE && *text == '/' && text[1] != '/';
    const char *base = is_home                           ? user_home()
                       : form == FORM_RULE && !is_rooted ? source->workspace
                                                         : source->base;
    AUTO_FREE char *path = path_absolute(
        base, is_home || is_rooted ? text + strspn(text + is_home, "/") + is_home : text);

    return text_is(path_name(path), "**") ? path_parent(path) : take(&path);
}

static char *as_written(const struct sandbox_source *source, const char *path)
{
    const char *in_workspace = path_within(path, source->workspace);
    const char *in_home = path_within(path, user_home());

    return in_workspace ? path_join(".", in_workspace)
           : in_home    ? path_join("~", in_home)
                        : xstrdup(path);
}

/* A run is refused for a granted path that is missing, a device, or reached by the project's link.
 */
static enum offered offer_path(struct offering *job, const struct sandbox_list *list,
                               const char *text)
{
    AUTO_FREE char *path = whole_path(job->source, list->form, text), *real = realpath(path, NULL);
    AUTO_FREE char *written = as_written(job->source, path);
    const char *in_home = real ? path_within(real, user_home()) : NULL;
    struct stat status;

    if (path_within(path, job->source->workspace) || text_is(path, "/tmp"))
        return NEEDLESS;
    if (!real || stat(real, &status) < 0 || !(S_ISDIR(status.st_mode) || S_ISREG(status.st_mode)) ||
        is_reserved(real) || path_within(user_home(), real) ||
        (job->source->is_projects && in_home && *in_home == '.'))
        return NOT_OFFERED;
    return offer(job, list->slot, "# - ", written, "");
}

static enum offered offer_pattern(struct offering *job, const struct sandbox_list *list,
                                  const char *text)
{
    const char *workspace = job->source->workspace;
    AUTO_FREE char *path = whole_path(job->source, list->form, text);
    bool is_name = list->form == FORM_RULE && !strchr(text, '/') && *text != '~';
    AUTO_FREE char *pattern = is_name ? xstrdup(text) : as_written(job->source, path);
    AUTO_HIDE struct hide hide = {0};

    if (path_within(workspace, path) || path_within(user_home(), path))
        return NEEDLESS; /* it would hide the workspace */
    if (!policy_takes("filesystem.hide", pattern) ||
        hide_add(&hide, is_name ? text : path, workspace) < 0)
        return NOT_OFFERED;
    return hide_matches(&hide, workspace, true) ? NEEDLESS
                                                : offer(job, SLOT_HIDE, "# - ", pattern, "");
}

/* What follows `start` in a rule, up to its bracket; or NULL if the rule is for another tool. */
static char *entry_text(const struct sandbox_list *list, const json_t *entry)
{
    const char *text =
        json_string_value(list->form == FORM_OBJECT ? json_object_get(entry, "path") : entry) ?: "";
    const char *inner = list->start ? text_after(text, list->start) : text;
    size_t length = inner ? strlen(inner) : 0;

    return inner ? xstrndup(inner, length - (list->start && length && inner[length - 1] == ')'))
                 : NULL;
}

static enum offered offer_entry(struct offering *job, const struct sandbox_list *list,
                                const json_t *entry)
{
    AUTO_FREE char *text = entry_text(list, entry);

    if (!text)
        return NEEDLESS;
    if (!*text || strlen(text) > ENTRY_MAX || list->slot == SLOT_HEAD)
        return NOT_OFFERED;

    AUTO_FREE char *clean = redaction_apply(text, SUSPECT_TOKENS, &(struct known_secrets){0});
    if (!text_is(clean, text))
        return NOT_OFFERED;
    if (list->slot == SLOT_ALLOW || list->slot == SLOT_DENY)
        return offer_host(job, list, text);
    return (list->slot == SLOT_HIDE ? offer_pattern : offer_path)(job, list, text);
}

void sandbox_offer(const struct sandbox_source *source, const json_t *settings, struct draft *draft)
{
    struct offering job = {source, draft};
    bool has_offered = false;

    for (const struct sandbox_list *list = lists; list < lists + COUNT(lists); list++) {
        const json_t *section = json_object_get(json_object_get(settings, "sandbox"), list->section)
                                    ?: json_object_get(settings, list->section);
        const json_t *entries = json_object_get(section, list->key);
        AUTO_FREE char *key = xformat("%s.%s", list->section, list->key);

        for (size_t i = 0; i < json_array_size(entries); i++) {
            enum offered outcome = offer_entry(&job, list, json_array_get(entries, i));

            has_offered |= outcome == OFFERED;
            if (outcome == NOT_OFFERED)
                strv_add_once(&job.incomplete, key);
        }
    }

    /* By key alone: what is no host or path may be a token. */
    AUTO_FREE char *keys = strv_join(&job.incomplete, ", ");
    if (job.incomplete.count)
        draft_note(draft, SLOT_HEAD, "Not all of %s is offered below; compare its %s.",
                   source->name, keys);
    if (has_offered)
        strv_take(&draft->warnings,
                  xformat("the hosts and paths of %s are in the policy as comments; remove the # "
                          "from those that you want",
                          source->name));
    strv_free(&job.incomplete);
}

static void offer_file(struct sandbox_source source, const char *folder, const char *name,
                       struct draft *draft)
{
    AUTO_FREE char *path = path_absolute(folder, name), *written = as_written(&source, path);
    AUTO_FREE char *inside = project_resolve(source.workspace, "", path);

    if (source.is_projects ? !inside : access(path, F_OK) < 0)
        return;

    json_auto_t *settings = read_json_file(path);
    source.name = source.is_projects ? name : written;
    if (settings)
        sandbox_offer(&source, settings, draft);
    else
        strv_take(&draft->warnings, xformat("%s is left out: %s", source.name, error_text()));
}

void sandboxes_offer(const char *workspace, struct draft *draft)
{
    const char *named = getenv("CLAUDE_CONFIG_DIR");
    AUTO_FREE char *claudes =
        named && *named == '/' ? xstrdup(named) : path_join(user_home(), ".claude");
    struct sandbox_source project = {NULL, workspace, workspace, .is_projects = true};

    offer_file((struct sandbox_source){NULL, workspace, claudes}, claudes, "settings.json", draft);
    offer_file((struct sandbox_source){NULL, workspace, workspace}, user_home(),
               ".srt-settings.json", draft);
    offer_file(project, workspace, ".claude/settings.json", draft);
    offer_file(project, workspace, ".claude/settings.local.json", draft);
}

#include "workspace/changeset/sensitive.h"

#include "lib/base/alloc.h"
#include "lib/base/glob.h"
#include "lib/base/text.h"

#include <ctype.h>

#define NAMES(...) ((const char *const[]){__VA_ARGS__, NULL})

/* In lower case. Each matches at any depth, and takes in all beneath it. */
static const struct {
    const char *reason;
    const char *const *patterns;
} rules[] = {
    {"git config", NAMES(".gitmodules", ".gitconfig", ".lfsconfig", ".config/git")},
    {"git hook", NAMES(".husky", ".huskyrc*", ".githooks", ".git-hooks", ".pre-commit-config.y*ml",
                       "lefthook*.*", ".lefthook*", ".overcommit.yml", ".lintstagedrc*")},
    {"version control config", NAMES(".hg/hgrc", ".jj/repo/config.toml", ".sl/config")},
    {"shell environment",
     NAMES(".envrc", ".envrc.*", ".direnv", ".autoenv*", "mise.toml", "mise.*.toml", ".mise*",
           "mise/config*.toml", "mise/conf.d", "mise/tasks", "mise-tasks", ".config/mise*",
           ".rtx.toml", ".tool-versions")},
    {"shell startup file",
     NAMES(".bashrc", ".bash_profile", ".bash_login", ".bash_logout", ".bash_aliases", ".profile",
           ".zshrc", ".zshenv", ".zprofile", ".zlogin", ".zlogout", ".kshrc", ".cshrc", ".tcshrc",
           ".config/fish", ".xprofile", ".xinitrc", ".tmux.conf")},
    {"login settings", NAMES(".ssh", ".config/autostart", ".config/systemd")},
    {"tool startup file", NAMES(".gdbinit", ".lldbinit", ".rprofile", ".ripgreprc")},
    {"editor settings", NAMES(".vscode", "*.code-workspace", ".idea", ".run", ".fleet", ".zed",
                              ".helix", ".devcontainer", ".devcontainer.json", ".exrc", ".vimrc",
                              ".lvimrc", ".nvimrc", ".nvim.lua", ".lazy.lua", ".config/nvim",
                              ".dir-locals*.el", ".emacs", ".emacs.d", "*.sublime-project")},
    {"agent settings",
     NAMES(".claude", ".claude.json", ".claude-plugin", "claude.md", "claude.local.md", "agents.md",
           "agents.override.md", ".agents", ".mcp.json", ".cursor", ".cursorrules", ".codex",
           ".gemini", "gemini.md", ".windsurf", ".windsurfrules", ".clinerules", ".roo", ".kiro",
           ".continue", ".aider.conf.yml", ".opencode", "opencode.json*", ".amazonq", ".junie",
           ".github/copilot-instructions.md", ".github/instructions", ".github/prompts",
           ".github/agents", ".github/hooks")},
    {"CI settings",
     NAMES(".github/workflows", ".github/actions", ".github/dependabot.y*ml", ".gitlab-ci.y*ml",
           ".gitlab/ci", ".circleci", ".travis.yml", "jenkinsfile", "azure-pipelines.y*ml",
           "bitbucket-pipelines.yml", ".buildkite", ".drone.y*ml", ".woodpecker*", ".cirrus.yml",
           ".gitea/workflows", ".forgejo/workflows", "appveyor.yml", ".appveyor.yml",
           "cloudbuild.y*ml", ".ci")},
    {"package manager config",
     NAMES(".npmrc", ".yarnrc*", ".yarn/plugins", ".yarn/releases", ".pnpmfile.*", "bunfig.toml",
           ".cargo/config*", "pip.conf", ".pypirc", "uv.toml", ".condarc", ".bundle/config",
           ".gemrc", ".mvn", "gradle/wrapper", "nuget.config", ".bazelrc")},
    {"motte policy", NAMES("motte.y*ml", "*.motte.y*ml", ".motte")},
};

static const char internals[] = "git internals";

/* The first that matches decides. The last takes whatever git does not know today. */
static const struct git_rule {
    enum git_part part;
    enum { FILE_ONLY, FOLDER_ONLY, WHOLE_TREE } reach;
    const char *reason;
    const char *const *patterns;
} git_rules[] = {
    {GIT_CONTROL, WHOLE_TREE, "git hook", NAMES("hooks")},
    {GIT_BOOKKEEPING, FOLDER_ONLY, NULL, NAMES("objects/info", "lfs", "worktrees")},
    {GIT_STASH, FILE_ONLY, NULL, NAMES("logs/refs/stash")},
    {GIT_BOOKKEEPING, FILE_ONLY, NULL,
     NAMES("objects/info/packs", "objects/info/commit-graph", "objects/pack/multi-pack-index*",
           "info/refs", "fetch_head", "merge_rr", "auto_merge", "*_editmsg", "gc.log", "gc.pid")},
    {GIT_BOOKKEEPING, WHOLE_TREE, NULL,
     NAMES("logs", "objects/info/commit-graphs", "lfs/tmp", "lfs/cache", "lfs/incomplete",
           "lfs/logs")},
    {GIT_CONTROL, WHOLE_TREE, internals, NAMES("objects/info")},
    {GIT_OBJECT, WHOLE_TREE, NULL, NAMES("objects")},
    {GIT_REF, WHOLE_TREE, "replaces git objects", NAMES("refs/replace")},
    {GIT_REF, WHOLE_TREE, NULL, NAMES("refs", "reftable")},
    {GIT_REF, FILE_ONLY, NULL,
     NAMES("packed-refs", "orig_head", "cherry_pick_head", "revert_head", "rebase_head")},
    {GIT_HEAD, FILE_ONLY, NULL, NAMES("head")},
    {GIT_INDEX, FILE_ONLY, NULL, NAMES("index", "sharedindex.*")},
    {GIT_SUPPORT, WHOLE_TREE, NULL, NAMES("lfs/objects")},
    {GIT_SUPPORT, FILE_ONLY, "cuts history short", NAMES("shallow")},
    {GIT_PROGRESS, FILE_ONLY, NULL,
     NAMES("merge_head", "merge_mode", "merge_msg", "merge_autostash", "squash_msg")},
    {GIT_PROGRESS, WHOLE_TREE, "git's unfinished work", NAMES("rebase-*", "sequencer", "bisect_*")},
    {GIT_CONTROL, WHOLE_TREE, "git config", NAMES("config*")},
    {GIT_CONTROL, WHOLE_TREE, internals,
     NAMES("info", "commondir", "gitdir", "locked", "modules", "worktrees", "remotes", "branches")},
    {GIT_OTHER, WHOLE_TREE, "in a git folder", NAMES("*")},
};

enum overlap { APART, ABOVE, SAME, BENEATH }; /* where a path lies, seen from a pattern */

static enum overlap overlap(const char *pattern, const char *path)
{
    if (*pattern != '*' && *pattern != *path)
        return APART;
    for (; *pattern && *path; pattern = next_part(pattern), path = next_part(path))
        if (!glob_matches(pattern, path))
            return APART;
    return *pattern ? ABOVE : *path ? BENEATH : SAME;
}

/* Some file systems ignore case, and then so do the programs that look for these names. */
static char *lowered(const char *text)
{
    char *lower = xstrdup(text);

    for (char *c = lower; *c; c++)
        *c = (char)tolower((unsigned char)*c);
    return lower;
}

static bool starts_with_packages(const char *path)
{
    return text_after(path, "node_modules/") || text_after(path, "site-packages/");
}

bool is_in_packages(const char *path)
{
    while (*path && !starts_with_packages(path))
        path = next_part(path);
    return *path;
}

bool is_dot_git(const char *name)
{
    return strcasecmp(name, ".git") == 0;
}

static const char *reason_from(const char *path, bool is_link)
{
    for (size_t i = 0; i < COUNT(rules); i++)
        for (const char *const *pattern = rules[i].patterns; *pattern; pattern++)
            /* A link above a sensitive path decides what that path is. */
            if (overlap(*pattern, path) >= (is_link ? ABOVE : SAME))
                return rules[i].reason;
    return NULL;
}

/* Claude Code keeps whole checkouts there, and reads no settings from them. */
static const char *past_worktrees(const char *path)
{
    const char *name = text_after(path, ".claude/worktrees/");

    return name && strchr(name, '/') ? past_worktrees(strchr(name, '/') + 1) : path;
}

bool leads_to_worktrees(const char *path)
{
    const char *from = strstr(path, ".claude");

    return from && (from == path || from[-1] == '/') &&
           (text_is(from, ".claude") || overlap(".claude/worktrees", from) == SAME ||
            overlap(".claude/worktrees/*", from) == SAME);
}

const char *sensitive_reason(const char *path, bool is_link)
{
    AUTO_FREE char *lower = lowered(path);
    const char *reason = NULL;

    for (const char *at = past_worktrees(lower); *at && !reason && !starts_with_packages(at);
         at = past_worktrees(next_part(at)))
        reason = reason_from(at, is_link);
    return reason;
}

static bool git_rule_matches(const struct git_rule *rule, const char *path, bool is_dir)
{
    for (const char *const *pattern = rule->patterns; *pattern; pattern++) {
        enum overlap found = overlap(*pattern, path);

        if (rule->reach == WHOLE_TREE ? found >= SAME
                                      : found == SAME && is_dir == (rule->reach == FOLDER_ONLY))
            return true;
    }
    return false;
}

static const struct git_rule *git_rule_for(const char *path, bool is_dir)
{
    static const struct git_rule note = {GIT_BOOKKEEPING};
    AUTO_FREE char *lower = lowered(path);
    const struct git_rule *rule = git_rules;

    /* The folders that lead to a submodule's own git folder must stay open to it. */
    if (is_dir ? !*path || overlap("modules", lower) >= SAME
               : text_is(strrchr(path, '.') ?: "", ".lock") && !text_after(lower, "hooks/"))
        return &note;
    while (rule < git_rules + COUNT(git_rules) - 1 && !git_rule_matches(rule, lower, is_dir))
        rule++;
    return rule;
}

enum git_part git_part_of(const char *path, bool is_dir)
{
    return git_rule_for(path, is_dir)->part;
}

const char *git_reason(const char *path, bool is_dir)
{
    return git_rule_for(path, is_dir)->reason;
}

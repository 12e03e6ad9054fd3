#include "cli/init/setup_files.h"

#include "cli/init/project.h"
#include "lib/base/alloc.h"
#include "lib/base/fs.h"
#include "lib/base/glob.h"
#include "lib/base/path.h"
#include "lib/base/shell.h"
#include "lib/base/text.h"
#include "workspace/git/tracked.h"
#include "workspace/secrets/recognise.h"

enum { FILES_MAX = 200, SCRIPTS_MAX = 16, WORDS_MAX = 4096 };

/* Both are patterns with spaces between. */
static const struct {
    const char *programs, *files;
} managers[] = {
    {"pip pip3* uv poetry pdm hatch",
     "pyproject.toml setup.py setup.cfg requirements*.txt constraints*.txt uv.lock uv.toml "
     "poetry.lock poetry.toml pdm.lock .python-version"},
    {"pipenv", "Pipfile Pipfile.lock"},
    {"conda mamba micromamba", "environment.y*ml"},
    {"npm npx yarn pnpm bun corepack",
     "package.json package-lock.json npm-shrinkwrap.json yarn.lock .yarnrc .yarnrc.yml .npmrc "
     "pnpm-lock.yaml pnpm-workspace.yaml bun.lock bun.lockb"},
    {"nvm", ".nvmrc"},
    {"cargo rustup", "Cargo.toml Cargo.lock rust-toolchain*"},
    {"go", "go.mod go.sum go.work go.work.sum"},
    {"bundle", "Gemfile Gemfile.lock *.gemspec .ruby-version"},
    {"composer", "composer.json composer.lock"},
    {"mvn mvnw", "pom.xml"},
    {"gradle gradlew", "*.gradle *.gradle.kts gradle.properties"},
    {"dotnet", "*.sln *.csproj *.fsproj global.json"},
    {"mix", "mix.exs mix.lock"},
    {"make", "Makefile makefile GNUmakefile"},
};

struct file_search {
    const char *workspace;
    struct strv *patterns;
    json_t *tracked;
    char *folder;        /* where the commands have gone by `cd` */
    struct strv scripts; /* that have been read */
    size_t words;
};

static bool matches_one(const char *spaced_patterns, const char *name)
{
    AUTO_STRV struct strv patterns = {0};

    strv_split(&patterns, spaced_patterns, " ");
    STRV_FOREACH (pattern, &patterns)
        if (glob_matches(pattern, name))
            return true;
    return false;
}

/* Returns its absolute path if it has been added. */
static char *add_file(struct file_search *search, const char *word)
{
    AUTO_FREE char *whole = path_absolute(search->folder, word);
    AUTO_FREE char *path = project_resolve(search->workspace, "", whole);
    struct stat status;

    if (!path || !text_is(path, path_within(whole, search->workspace)) ||
        text_after(path, ".git/") || stat(whole, &status) < 0 || !S_ISREG(status.st_mode) ||
        search->patterns->count >= FILES_MAX)
        return NULL;

    /* As in `cp .env.example .env`, where the second is the user's own. */
    enum secret_file kind = secret_file_of(path, (uint64_t)status.st_size, false);
    AUTO_FREE char *text = kind == SECRET_FILE_MAYBE_KEY ? read_text_file(whole) : NULL;
    bool is_secret = kind == SECRET_FILE_MAYBE_KEY ? !text || holds_key(text, strlen(text)) : kind;
    if (is_secret && !tracked_has(search->tracked, whole))
        return NULL;

    AUTO_FREE char *escaped = glob_escape(path);
    AUTO_FREE char *pattern = xformat("%s%s", *path == '~' ? "./" : "", escaped);
    strv_add_once(search->patterns, pattern);
    return take(&whole);
}

static void add_matching(struct file_search *search, const char *spaced_patterns)
{
    AUTO_FD int folder = open(search->folder, O_PATH | O_CLOEXEC);
    AUTO_STRV struct strv names = {0};

    list_dir(folder, "", &names);
    STRV_FOREACH (name, &names)
        if (matches_one(spaced_patterns, name))
            free(add_file(search, name));
}

static void change_folder(struct file_search *search, const char *word)
{
    AUTO_FREE char *path = project_resolve(search->workspace, search->folder, word);

    if (!path)
        return;
    free(search->folder);
    search->folder = path_absolute(search->workspace, path);
}

static void visit_command(void *context, char *const argv[]);

static void read_script(struct file_search *search, const char *path, bool is_for_shell)
{
    if (search->scripts.count == SCRIPTS_MAX || strv_has(&search->scripts, path))
        return;

    AUTO_FREE char *text = read_text_file(path);
    AUTO_FREE char *first = text ? xstrndup(text, strcspn(text, "\r\n")) : NULL;
    if (!text || !(is_for_shell || (text_after(first, "#!") && strstr(first, "sh"))))
        return;

    char *before = xstrdup(search->folder);
    strv_add(&search->scripts, path);
    shell_each_command(text, visit_command, search);
    free(search->folder);
    search->folder = before;
}

static void visit_command(void *context, char *const argv[])
{
    struct file_search *search = context;
    const char *program = path_name(*argv);
    bool is_shell = matches_one("sh bash dash zsh source .", program);

    if (text_is(program, "cd") && argv[1])
        change_folder(search, argv[1]);
    if (glob_matches("python*", program) && argv[1] && text_is(argv[1], "-m") && argv[2])
        program = argv[2];
    for (size_t i = 0; i < COUNT(managers) && search->words < WORDS_MAX; i++)
        if (matches_one(managers[i].programs, program))
            add_matching(search, managers[i].files);
    for (char *const *word = argv; *word && ++search->words < WORDS_MAX; word++) {
        const char *equals = **word == '-' ? strchr(*word, '=') : NULL;
        AUTO_FREE char *path = add_file(search, equals ? equals + 1 : *word);

        if (path && (is_shell || word == argv))
            read_script(search, path, is_shell);
    }
}

void setup_files_find(const char *workspace, const char *command, struct strv *patterns)
{
    json_auto_t *tracked = allocated(json_object());
    struct file_search search = {workspace, patterns, tracked, xstrdup(workspace)};

    shell_each_command(command, visit_command, &search);
    free(search.folder);
    strv_free(&search.scripts);
}

/*
 * The workspace's list of alternates is untrusted, and a source repository does not record who
 * borrows from it. So the box never gets those folders. It gets packs of the borrowed objects that
 * this repository's own refs, reflogs and index reach, which requires knowing an object's id.
 *
 * The ids must therefore come from this repository, where a link or a setting could make git read
 * the source's refs instead. So git runs confined to this repository and the sources' objects.
 *
 * In the workspace store each git folder has a cache, which grows as more objects are reached:
 *
 *   pack/                     the objects
 *   lenders/info/alternates   the paths of all sources
 *   tips                      a stamp, and then the commits whose history is in the cache
 */
#include "workspace/git/alternates.h"

#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/fs.h"
#include "lib/base/path.h"
#include "lib/base/say.h"
#include "lib/base/text.h"
#include "lib/os/confine.h"
#include "lib/os/spawn.h"
#include "workspace/changeset/node.h"
#include "workspace/git/installation.h"
#include "workspace/git/program.h"

#define LIST "objects/info/alternates"
#define ROOTS "--ignore-missing", "--all", "--reflog", "ORIG_HEAD", "MERGE_HEAD", "FETCH_HEAD"

enum { LIST_BYTES_MAX = 64 << 10, SOURCES_MAX = 32, TIPS_BYTES_MAX = 256 << 20, SAME_TIME_S = 2 };
enum { MODULE_DEPTH_MAX = 16 };

struct alternates_job {
    const struct workspace_request *request;
    const struct workspace_store *store;
    const struct hide *hide;
    struct workspace *workspace;
    const char *folder;  /* the git folder that borrows */
    struct strv sources; /* real paths */
    struct strv unseen;  /* those that the box will not have */
    char *cache, *stamp;
    int cache_fd;
};

static void alternates_job_free(struct alternates_job *job)
{
    strv_free(&job->sources);
    strv_free(&job->unseen);
    free(job->cache);
    free(job->stamp);
    fd_close(&job->cache_fd);
}

/* A folder that merely has the name may hold whole repositories, with their refs. */
static bool holds_objects(const char *path)
{
    AUTO_FREE char *head = path_join(path, "../HEAD"), *packs = path_join(path, "pack");

    return text_is(path_name(path), "objects") && !strchr(path, '\n') && access(head, F_OK) == 0 &&
           access(packs, F_OK) == 0;
}

static bool is_given(const struct alternates_job *job, const char *path)
{
    for (size_t i = 0; i < job->workspace->tree_count; i++)
        if (path_within(path, job->workspace->trees[i].path))
            return true;
    return path_within_any(path, job->request->grants);
}

static void find_sources(struct alternates_job *job, const char *objects)
{
    AUTO_FD int folder = open_folder(-1, objects);
    AUTO_FREE char *text = NULL;
    AUTO_STRV struct strv lines = {0};

    if (folder >= 0 && read_regular(folder, "info/alternates", LIST_BYTES_MAX, &text) == 0)
        strv_split(&lines, text, "\n");
    STRV_FOREACH (line, &lines) {
        AUTO_FREE char *named = path_absolute(objects, line), *real = realpath(named, NULL);

        if (!real || !holds_objects(real) || hide_matches(job->hide, real, true) ||
            path_within(real, job->request->state->path) || job->sources.count == SOURCES_MAX)
            continue;
        if (text_is(path_name(named), "objects"))
            strv_add_once(&job->workspace->git.alternates, named);
        strv_add_once(&job->workspace->git.alternates, real);
        if (strv_has(&job->sources, real))
            continue;
        strv_add(&job->sources, real);
        if (!is_given(job, real))
            strv_add(&job->unseen, real);
        find_sources(job, real);
    }
}

static int confine(const struct alternates_job *job)
{
    enum { READ = LANDLOCK_READ | PATH_OPTIONAL }; /* git says so if it lacks one */
    AUTO_STRV struct strv readable = {0};

    git_list_files(&readable);
    for (size_t i = 0; i < job->workspace->tree_count; i++)
        strv_add(&readable, job->workspace->trees[i].path);
    return confine_self(PROFILE_ALTERNATES,
                        PATH_RULES({READ | LANDLOCK_EXECUTE, .paths = readable.items},
                                   {READ, .paths = job->sources.items},
                                   {READ | LANDLOCK_WRITE, job->cache}));
}

/* Of `ids`, adds those that `git` has, or with `wanted` false those that it lacks. */
static int select_objects(const struct git *git, const struct strv *ids, bool wanted,
                          struct strv *selected)
{
    AUTO_STRV struct strv answers = {0};
    struct git_call call = {WORDS("cat-file", "--buffer", "--batch-check=%(objectname)"), ids,
                            &answers};

    if (ids->count && git_run(git, &call) < 0)
        return -1;
    STRV_FOREACH (answer, &answers)
        if (!strchr(answer, ' ') == wanted)
            strv_take(selected, xstrndup(answer, strcspn(answer, " ")));
    return 0;
}

static int pack_objects(const struct alternates_job *job, const struct strv *reached)
{
    AUTO_FREE char *sources = path_join(job->cache, "lenders");
    AUTO_FREE char *base = path_join(job->cache, "pack/pack");
    AUTO_STRV struct strv lacking = {0}, borrowed = {0};
    struct git git = {job->folder, .objects = job->cache, .is_own = true};

    if (select_objects(&git, reached, false, &lacking) < 0)
        return -1;
    git.borrowed[0] = sources;
    if (select_objects(&git, &lacking, true, &borrowed) < 0)
        return -1;
    if (!borrowed.count)
        return 0;
    say_progress("copying for the box the %zu object%s that this repository borrows from %s",
                 borrowed.count, plural(borrowed.count), *job->unseen.items);
    git.writable[0] = job->cache;
    return git_run(&git, &(struct git_call){
                             WORDS("pack-objects", "-q", "--window=0", "--delta-base-offset", base),
                             &borrowed});
}

/* `done` has "^ID" for each commit whose history is in the cache. */
static int fill_cache(const struct alternates_job *job, const struct strv *done)
{
    struct git git = {job->folder, .is_own = true};
    AUTO_STRV struct strv tips = {0}, reached = {0};

    strv_add(&tips, job->stamp);
    if (git_run(&git, &(struct git_call){WORDS("rev-list", "--no-walk", ROOTS, "--"),
                                         .output = &tips}) < 0 ||
        git_run(&git, &(struct git_call){WORDS("rev-list", "--objects", "--no-object-names",
                                               "--missing=allow-any", ROOTS, "--indexed-objects",
                                               "--stdin", "--"),
                                         done, &reached}) < 0 ||
        pack_objects(job, &reached) < 0)
        return -1;

    AUTO_FREE char *text = strv_join(&tips, "\n^");
    if (replace_file(job->cache_fd, "tips", text, strlen(text)) < 0)
        return fail_errno("cannot write in %s", job->cache);
    return 0;
}

struct cache_fill {
    const struct alternates_job *job;
    const struct strv *done;
};

static int fill_confined(void *context)
{
    const struct cache_fill *fill = context;

    return confine(fill->job) < 0 ? -1 : fill_cache(fill->job, fill->done);
}

/* A repack drops the repository's copies of borrowed objects, so it resets the cache. */
static char *make_stamp(const struct alternates_job *job, int folder, const struct stat *list)
{
    AUTO_FREE char *sources = strv_join(&job->sources, "\n");
    struct stat packs = {0};

    fstatat(folder, "objects/pack", &packs, AT_SYMLINK_NOFOLLOW);
    return xformat("%s %ju %jd.%ld %jd.%ld", hash_bytes(sources, strlen(sources)).hex,
                   (uintmax_t)list->st_ino, (intmax_t)list->st_ctim.tv_sec, list->st_ctim.tv_nsec,
                   (intmax_t)packs.st_mtim.tv_sec, packs.st_mtim.tv_nsec);
}

static int open_cache(struct alternates_job *job, struct strv *done)
{
    AUTO_FREE char *text = NULL, *sources = strv_join(&job->sources, "\n");
    AUTO_FD int above = make_beneath(job->store->fd, WORKSPACE_STORE_GIT, S_IRWXU);
    struct hash name = hash_bytes(job->folder, strlen(job->folder));
    AUTO_FREE char *tips = path_join(name.hex, "tips");

    job->cache = xformat("%s/" WORKSPACE_STORE_GIT "/%s", job->store->path, name.hex);
    if (read_regular(above, tips, TIPS_BYTES_MAX, &text) == 0 && text_after(text, job->stamp))
        strv_split(done, text_after(text, job->stamp), "\n");
    else if (above < 0 || remove_tree(above, name.hex) < 0)
        return fail_errno("cannot empty %s", job->cache);
    job->cache_fd = make_beneath(above, name.hex, S_IRWXU);

    AUTO_FD int packs = make_beneath(job->cache_fd, "pack", S_IRWXU);
    AUTO_FD int info = make_beneath(job->cache_fd, "lenders/info", S_IRWXU);
    if (packs < 0 || info < 0 || replace_file(info, "alternates", sources, strlen(sources)) < 0)
        return fail_errno("cannot make %s", job->cache);
    return 0;
}

/*
 * The run gets its own hard links, since the next run may empty the cache. They are world-readable
 * because root's box runs as another user.
 */
static int link_packs(const struct alternates_job *job)
{
    const struct run *run = job->request->run;
    AUTO_FD int from = open_folder(job->cache_fd, "pack");
    AUTO_FD int to = make_beneath(run->fd, RUN_SCRATCH "/borrowed/pack", S_IRWXU);
    AUTO_STRV struct strv names = {0};

    if (to < 0 || list_dir(from, "", &names) < 0 || fchmodat(to, ".", 0755, 0) < 0 ||
        fchmodat(to, "..", 0755, 0) < 0)
        return fail_errno("cannot link the packs in %s", job->cache);
    STRV_FOREACH (name, &names)
        if (text_after(name, "pack-") && (fchmodat(from, name, 0444, 0) < 0 ||
                                          (linkat(from, name, to, name, 0) < 0 && errno != EEXIST)))
            return fail_errno("cannot link %s in %s", name, job->cache);
    free(job->workspace->git.borrowed);
    job->workspace->git.borrowed =
        xformat("%s/runs/%s/" RUN_SCRATCH "/borrowed", job->request->state->path, run->id);
    return 0;
}

static int borrow(struct alternates_job *job, int folder, const struct stat *list)
{
    AUTO_STRV struct strv done = {0};

    if (!job->request->has_mounts)
        return fail("this boundary cannot mount a copy of them");
    /* An archive can set the mtime but not the ctime. Its author may know the id of a commit. */
    if (llabs(list->st_ctime - list->st_mtime) > SAME_TIME_S)
        return fail("%s/" LIST " was copied or unpacked, not written here; if it is yours, `touch` "
                    "it",
                    job->folder);
    job->stamp = make_stamp(job, folder, list);

    struct spawn child = {
        .function = fill_confined, .context = &(struct cache_fill){job, &done}, .keeps_all = true};
    return open_cache(job, &done) < 0 || spawn_call(&child) < 0 ? -1 : link_packs(job);
}

static void print_hint(const struct alternates_job *job)
{
    AUTO_STRV struct strv words = {0};

    STRV_FOREACH (source, &job->unseen) {
        strv_add(&words, "--read");
        strv_add(&words, source);
    }

    AUTO_FREE char *flags = text_command(words.items);
    say_problem("the box does not have the objects that this repository borrows from another: %s. "
                "To let it read all of the other repository's objects, add %s",
                error_text(), flags);
}

/* `all` has only what every git folder shares. Returns whether this one has alternates. */
static bool prepare_folder(const struct alternates_job *all, const char *git_folder)
{
    SCOPED(alternates_job_free) struct alternates_job job = *all;
    AUTO_FREE char *path = path_join(git_folder, LIST), *objects = path_join(git_folder, "objects");
    struct stat list;

    if (lstat(path, &list) < 0 || hide_matches(job.hide, path, false))
        return false;
    job.folder = git_folder;
    find_sources(&job, objects);

    AUTO_FD int folder = open_folder(-1, git_folder);
    if (job.unseen.count && borrow(&job, folder, &list) < 0)
        print_hint(&job);
    return true;
}

/* A submodule's name may have slashes, and its git folder has `modules` in turn. */
static void prepare_modules(const struct alternates_job *all, const char *path, int depth)
{
    AUTO_FD int folder = depth < MODULE_DEPTH_MAX ? open_folder(-1, path) : -1;
    AUTO_STRV struct strv names = {0};

    if (folder < 0 || list_dir(folder, "", &names) < 0)
        return;

    bool is_git_folder = strv_has(&names, "HEAD");
    if (is_git_folder)
        prepare_folder(all, path);
    STRV_FOREACH (name, &names) {
        AUTO_FREE char *inner = path_join(path, name);

        if (!is_git_folder || text_is(name, "modules"))
            prepare_modules(all, inner, depth + 1);
    }
}

void alternates_prepare(const struct workspace_request *request,
                        const struct workspace_store *store, const struct hide *hide,
                        struct workspace *workspace)
{
    struct alternates_job all = {request, store, hide, workspace, .cache_fd = -1};
    AUTO_FREE char *modules = path_join(workspace->git.folder, "modules");

    if (prepare_folder(&all, workspace->git.folder))
        prepare_modules(&all, modules, 0);
}

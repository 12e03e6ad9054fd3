/*
 * Capturing what a box did to a repository, which is treated as untrusted. Git reads the values of
 * its refs, index and stash from one copy of the git folder as it was before the box, and one from
 * after. The objects that the new values need are packed from the second copy, and checked on their
 * way into the object store. The raw files that these values came from are then dropped from the
 * changes.
 */

#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/fs.h"
#include "lib/base/path.h"
#include "lib/base/text.h"
#include "workspace/changeset/capture.h"
#include "workspace/changeset/collect.h"
#include "workspace/changeset/draft.h"
#include "workspace/changeset/git_copy.h"
#include "workspace/changeset/object_store.h"
#include "workspace/changeset/snapshot.h"
#include "workspace/git/listing.h"
#include "workspace/git/objects.h"
#include "workspace/git/refs.h"
#include "workspace/secrets/recognise.h"
#include <ctype.h>

enum { BEFORE, AFTER, SIDES };

/* One checkout of the repository. */
struct member {
    size_t number;
    json_t *refs[SIDES];
    struct git_listing *index[SIDES];
};

struct repository {
    struct capture *capture;
    struct member *members; /* the main one first */
    size_t count;
    struct object_store store;
    struct strv stash[SIDES];
    struct strv wanted, known; /* the objects that its changes name, and those that it had */
    struct strv named;         /* those of the first that only a merge or a rebase names */
    struct changes values;     /* the changes to its refs, HEADs, indexes and stash */
    json_t *first_parents;     /* of each new commit */
};

enum { ABBREVIATION_MIN = 7, PROGRESS_TEXT_MAX = 1 << 20 };

#define MEMBERS_FOREACH(item, all) \
    for (struct member * (item) = (all)->members; (item) < (all)->members + (all)->count; (item)++)

static void repository_free(struct repository *repository)
{
    for (int side = BEFORE; side < SIDES; side++) {
        MEMBERS_FOREACH (member, repository) {
            json_decref(member->refs[side]);
            listing_free(&member->index[side]);
        }
        strv_free(&repository->stash[side]);
    }
    free(repository->members);
    object_store_close(&repository->store);
    strv_free(&repository->wanted);
    strv_free(&repository->known);
    strv_free(&repository->named);
    changes_free(&repository->values);
    json_decref(repository->first_parents);
}

static bool is_sync(const struct capture *capture)
{
    return capture->request->purpose == FOR_SYNC;
}

static bool is_withheld(const struct capture *capture, const char *path)
{
    return strv_has(&capture->plan->kept_out, path) ||
           hide_matches(capture->request->hide, path, false);
}

/* Whether a withheld file or folder has had this name, though it may be gone from there. */
static bool was_stray(const struct capture *capture, const char *path)
{
    json_auto_t *key = json_bytes(path);
    AUTO_FREE char *parent = path_parent(path);

    return json_object_get(capture->request->withheld, json_string_value(key)) ||
           (strlen(parent) > 1 && was_stray(capture, parent));
}

static bool is_draft_of_withheld(const struct capture *capture, const char *path)
{
    AUTO_FREE char *parent = path_parent(path);
    const char *name = path_name(path);

    for (const char *start = name; start <= name + 1; start++)
        for (const char *end = start; *end && (end = strpbrk(end + 1, ".~#_"));) {
            AUTO_FREE char *stem = xstrndup(start, (size_t)(end - start));
            AUTO_FREE char *original = is_draft_of(name, stem) ? path_join(parent, stem) : NULL;

            if (original && is_withheld(capture, original))
                return true;
        }
    return false;
}

/* Why a commit or an index that has this path is sensitive, or NULL. */
static const char *reason_to_track(const struct capture *capture, size_t tree, const char *path,
                                   bool is_link, bool is_new)
{
    AUTO_FREE char *absolute = path_join(capture->plan->trees[tree].path, path);

    if (is_sync(capture))
        return is_withheld(capture, absolute) || was_stray(capture, absolute) ||
                       is_draft_of_withheld(capture, absolute)
                   ? TRACKS_SECRETS
                   : NULL;
    if (is_new && capture->plan->is_live && secret_file_of(path, 0, false) > SECRET_FILE_MAYBE_KEY)
        return "once git tracks it, boxes get any secret that you put there";
    return plan_reason_to_track(capture->plan, tree, path, is_link);
}

static const struct checkout *checkout_of(const struct repository *repository,
                                          const struct member *member)
{
    return changes_checkout(repository->capture->changes, member->number);
}

/* The commit of a checkout's HEAD, or NULL. */
static const char *member_head(const struct repository *repository, const struct member *member,
                               int side)
{
    const char *head = git_ref(member->refs[side], "HEAD"), *branch = git_ref_target(head);
    const char *id = branch ? git_ref(repository->members->refs[side], branch) : head;

    return id && git_is_id(id) ? id : NULL;
}

static char *copy_path(const struct repository *repository, const struct member *member, int side)
{
    const struct checkout *main = checkout_of(repository, repository->members);
    AUTO_FREE char *top = changeset_scratch(repository->capture->set, side ? "after" : "before");

    return path_join(top, path_within(checkout_of(repository, member)->folder, main->folder));
}

static char *mirrored(const struct repository *repository, const struct member *member,
                      const char *name)
{
    const struct checkout *checkout = checkout_of(repository, member);
    const char *lower = repository->capture->plan->trees[checkout->tree].lower;
    AUTO_FREE char *folder = path_join(lower ?: "/dev/null", checkout->folder);

    return path_join(folder, name);
}

static struct git reader_of(const struct repository *repository, const char *copy)
{
    struct git git = repository->store.git;

    return (struct git){copy, copy, .borrowed = {git.borrowed[0], git.borrowed[1], git.borrowed[2]},
                        .is_own = true};
}

/* Version 1 stored refs by value already, and only those that had changed. */
static void take_migrated_refs(const struct repository *repository, struct member *member, int side)
{
    const struct changeset *set = repository->capture->set;

    CHANGES_FOREACH (change, &set->changes)
        if (change->checkout == member->number && !change_is_folder(change) &&
            change->git == GIT_REF && text_after(change_git_name(change), "refs/")) {
            AUTO_FREE char *value =
                content_value(&set->content, side ? &change->after : &change->before);

            git_ref_set(member->refs[side], change_git_name(change), value);
        }
}

static int read_side(struct repository *repository, struct member *member, int side)
{
    const struct checkout *checkout = checkout_of(repository, member);
    const struct capture *capture = repository->capture;
    AUTO_FREE char *copy = copy_path(repository, member, side);
    struct git git = reader_of(repository, copy);
    bool is_main = member == repository->members;

    if (side == BEFORE && checkout->is_new) {
        member->refs[side] = allocated(json_object());
        member->index[side] = listing_copy(NULL);
        return 0;
    }
    if (git_copy_make(&(struct git_copy){capture->set, member->number,
                                         capture->plan->trees[checkout->tree].lower,
                                         side ? COPY_AFTER : COPY_BEFORE, copy}) < 0 ||
        git_refs_read(&git, is_main ? REFS_ALL : REFS_OF_WORKTREE, &member->refs[side]) < 0 ||
        listing_of_index(&git, &member->index[side]) < 0)
        return -1;
    if (capture->is_migration)
        take_migrated_refs(repository, member, side);
    if (!git_ref(member->refs[side], "HEAD"))
        return fail("its HEAD names nothing");
    json_object_del(member->refs[side], GIT_HEAD_ID);
    if (!git_ref(member->refs[side], GIT_STASH_REF))
        return 0;
    json_object_del(member->refs[side], GIT_STASH_REF);
    return git_stash_read(&git, &repository->stash[side]);
}

static struct change *add_value(struct repository *repository, const struct member *member,
                                const char *name, enum git_part part)
{
    const struct checkout *checkout = checkout_of(repository, member);
    AUTO_FREE char *path = path_join(checkout->folder, name);
    struct change *change = changes_add(&repository->values, checkout->tree, path);
    const char *reason = part == GIT_REF && text_after(name, "refs/replace/")
                             ? git_reason("refs/replace", true)
                             : NULL;

    if (!checkout->work && part != GIT_REF && part != GIT_STASH)
        reason = "another git worktree";
    change->git = part;
    change->git_offset = strlen(path) - strlen(name);
    change->checkout = member->number;
    change->sensitive = reason && !is_sync(repository->capture) ? xstrdup(reason) : NULL;
    return change;
}

static int add_ref(struct repository *repository, const struct member *member, const char *name)
{
    const struct content *content = &repository->capture->set->content;
    const char *before = git_ref(member->refs[BEFORE], name);
    const char *after = git_ref(member->refs[AFTER], name);
    struct change *change =
        add_value(repository, member, name, text_is(name, "HEAD") ? GIT_HEAD : GIT_REF);

    if (after && git_is_id(after) && !git_same(before, after))
        strv_add(&repository->wanted, after);
    if (content_keep_value(content, before, &change->before) < 0 ||
        content_keep_value(content, after, &change->after) < 0)
        return fail_errno("cannot keep %s", change->path);
    return 0;
}

static bool has_progress(const struct repository *repository, const struct member *member)
{
    CHANGES_FOREACH (change, repository->capture->changes)
        if (change->checkout == member->number && change->git == GIT_PROGRESS && change->after.kind)
            return true;
    return false;
}

/* HEAD and its branches are added even if unchanged, so that apply knows where the box stood. */
static int add_refs(struct repository *repository, const struct member *member)
{
    AUTO_STRV struct strv names = {0};
    bool is_under_way = has_progress(repository, member);

    git_refs_compare(member->refs[BEFORE], member->refs[AFTER], &names);
    strv_add_once(&names, "HEAD");
    MEMBERS_FOREACH (other, repository)
        for (int side = BEFORE; member == repository->members && side < SIDES; side++)
            if (git_ref_target(git_ref(other->refs[side], "HEAD")))
                strv_add_once(&names, git_ref_target(git_ref(other->refs[side], "HEAD")));
    STRV_FOREACH (name, &names)
        if ((is_under_way || (!text_is(name, "ORIG_HEAD") && !text_is(name, "REBASE_HEAD"))) &&
            add_ref(repository, member, name) < 0)
            return -1;
    return 0;
}

static bool is_safe_path(const char *path)
{
    AUTO_FREE char *whole = xformat("/%s/", path);

    return !strstr(whole, "//") && !strstr(whole, "/./") && !strstr(whole, "/../") &&
           !strcasestr(whole, "/.git/");
}

static int add_index(struct repository *repository, const struct member *member, struct strv *blobs)
{
    const struct content *content = &repository->capture->set->content;
    struct change *change = add_value(repository, member, "index", GIT_INDEX);
    AUTO_STRV struct strv paths = {0};

    listing_compare(member->index[BEFORE], member->index[AFTER], &paths);
    STRV_FOREACH (path, &paths) {
        if (!is_safe_path(path))
            return fail("its index holds the path %s", path);
        entry_blobs(listing_entry(member->index[AFTER], path), blobs);
    }
    if (content_keep_listing(content, member->index[BEFORE], &change->before) < 0)
        return -1;
    return content_keep_listing(content, member->index[AFTER], &change->after);
}

static int add_stash(struct repository *repository)
{
    const struct content *content = &repository->capture->set->content;
    struct change *change = add_value(repository, repository->members, GIT_STASH_REF, GIT_STASH);

    for (int side = BEFORE; side < SIDES; side++)
        STRV_FOREACH (entry, &repository->stash[side])
            if (!side || !strv_has(&repository->stash[BEFORE], entry))
                strv_take(side ? &repository->wanted : &repository->known,
                          xstrndup(entry, strcspn(entry, " ")));
    if (content_keep_lines(content, &repository->stash[BEFORE], &change->before) < 0)
        return -1;
    return content_keep_lines(content, &repository->stash[AFTER], &change->after);
}

/* The files of a merge or a rebase name commits, which no ref need reach. */
static int want_named_commits(struct repository *repository, const struct git *box_git)
{
    const struct changeset *set = repository->capture->set;
    AUTO_STRV struct strv words = {0}, names = {0}, found = {0};

    CHANGES_FOREACH (change, &set->changes) {
        AUTO_FREE char *text = NULL;

        if (change->git == GIT_PROGRESS &&
            change_repository(&set->changes, change) == repository->members->number &&
            content_read(&set->content, &change->after, PROGRESS_TEXT_MAX, &text, NULL) == 0)
            strv_split(&words, text, " \t\r\n");
    }
    STRV_FOREACH (word, &words)
        if (strlen(word) >= ABBREVIATION_MIN && !word[strspn(word, "0123456789abcdef")])
            strv_take(&names, xformat("%s^{commit}", word));
    if (git_resolve(box_git, &names, &found) < 0)
        return -1;
    STRV_FOREACH (answer, &found)
        if (*answer)
            strv_take(&repository->named, xstrndup(answer, strcspn(answer, " ")));
    git_range(&repository->named, &(struct strv){0}, &repository->wanted);
    return 0;
}

static int check_blobs(const struct git *store, const struct strv *blobs)
{
    AUTO_STRV struct strv found = {0};

    if (git_resolve(store, blobs, &found) < 0)
        return -1;
    for (size_t i = 0; i < found.count; i++)
        if (!strstr(found.items[i], " blob"))
            return fail("its index lists %s as a file, but that object is not a blob",
                        blobs->items[i]);
    return 0;
}

/*
 * Changes that start from a snapshot may start from commits that only the box has: an apply gave
 * the user signed or rebased ones in their place. So those are fetched first, from that snapshot.
 */
static int fetch_base(const struct repository *repository)
{
    AUTO_FREE char *copy = copy_path(repository, repository->members, BEFORE);
    AUTO_FREE char *mirror = mirrored(repository, repository->members, "");
    AUTO_STRV struct strv needed = {0}, found = {0}, missing = {0}, old = {0}, range = {0};
    struct git base_git = reader_of(repository, copy);
    json_auto_t *refs = NULL;

    STRV_FOREACH (id, &repository->known)
        strv_add(&needed, id);
    MEMBERS_FOREACH (member, repository) {
        AUTO_STRV struct strv paths = {0};

        listing_compare(member->index[BEFORE], member->index[AFTER], &paths);
        STRV_FOREACH (path, &paths)
            entry_blobs(listing_entry(member->index[BEFORE], path), &needed);
    }
    if (git_resolve(&repository->store.git, &needed, &found) < 0)
        return -1;
    for (size_t i = 0; i < needed.count && i < found.count; i++)
        if (!*found.items[i])
            strv_add(&missing, needed.items[i]);
    if (missing.count &&
        git_refs_read(&(struct git){mirror, mirror, .borrowed = {base_git.borrowed[1]}}, REFS_ALL,
                      &refs) == 0)
        git_ref_ids(refs, "", &old);
    git_range(&missing, &old, &range);
    return git_transfer(&base_git, &repository->store.git, &range, true);
}

/* If the ends of a shallow history moved, commits that were known may have gained parents. */
static int fetch(struct repository *repository, const struct strv *blobs)
{
    const struct capture *capture = repository->capture;
    AUTO_FREE char *copy = copy_path(repository, repository->members, AFTER);
    AUTO_FREE char *shallow = path_join(copy, "shallow");
    AUTO_FREE char *kept = path_join(repository->store.folder, "shallow");
    struct git box_git = reader_of(repository, copy);
    AUTO_STRV struct strv range = {0};

    if (want_named_commits(repository, &box_git) < 0)
        return -1;
    if (link(shallow, kept) < 0 && errno != ENOENT)
        return fail_errno("cannot keep %s", shallow);
    git_range(blobs, &(struct strv){0}, &range);
    if (changes_find_git(capture->changes, repository->members->number, "shallow")) {
        git_range(&repository->wanted, &(struct strv){0}, &range);
        git_ref_ids(repository->members->refs[AFTER], "", &range);
    } else
        git_range(&repository->wanted, &repository->known, &range);
    if (git_transfer(&box_git, &repository->store.git, &range, true) < 0)
        return -1;
    return check_blobs(&repository->store.git, blobs);
}

static int check_raw(const struct repository *repository)
{
    const struct capture *capture = repository->capture;
    const struct checkout *main = checkout_of(repository, repository->members);
    AUTO_FREE char *config = checkout_config(capture, main->tree, main->folder, true);
    struct change *changed = changes_find_git(capture->changes, main->main, "config");
    struct git_format format = changed ? git_format_read(config) : main->format;

    if (format.is_reftable != main->format.is_reftable ||
        format.is_sha256 != main->format.is_sha256) {
        changed->git = GIT_SUPPORT; /* so that it is never applied */
        return fail("the box changed the format of the repository");
    }
    CHANGES_FOREACH (change, capture->changes)
        if (change->left_out && change->git != GIT_BOOKKEEPING && change_is_git_data(change) &&
            change_repository(capture->changes, change) == main->main)
            return fail("%s: %s", change_git_name(change), change->left_out);
    return 0;
}

/* The new commits. They are read from the object store, so git has already checked them. */

struct history_reader {
    struct repository *repository;
    json_t *history;
    json_t *reasons;      /* by the id of a tip: why it is sensitive */
    struct strv patterns; /* of the sensitive paths, as lines of gitattributes */
};

static void add_row(const struct history_reader *job, const char *list, json_t *row)
{
    json_array_append_new(json_object_get(job->history, list), row);
}

/* A commit may be checked out anywhere, so its paths are checked in each known work tree. */
static const char *reason_for(const struct repository *repository, const char *path, bool is_link,
                              bool is_new)
{
    const struct capture *capture = repository->capture;
    const char *reason = is_sync(capture) ? NULL : sensitive_reason(path, is_link);

    for (size_t i = 0; !reason && i < repository->count; i++) {
        const struct checkout *checkout =
            changes_checkout(capture->changes, repository->members[i].number);
        AUTO_FREE char *whole = checkout->work ? path_join(checkout->work, path) : NULL;

        if (whole)
            reason = reason_to_track(capture, checkout->work_tree, whole, is_link, is_new);
    }
    return reason;
}

/* A sensitive file is always shown as text, or one NUL byte would hide a hook from review. */
static char *as_text_pattern(const char *path)
{
    char *pattern = xformat("/%s diff\n", path);

    for (size_t i = 1; i <= strlen(path); i++)
        if (pattern[i] != '/' && !isalnum((unsigned char)pattern[i]))
            pattern[i] = '?';
    return pattern;
}

/* `git stash -u` takes files that git does not track, and that a scan would have masked. */
static bool stashes_secret(const struct repository *repository, const char *tip, const char *path)
{
    STRV_FOREACH (entry, &repository->stash[AFTER])
        if (is_sync(repository->capture) && text_after(entry, tip) &&
            secret_file_of(path, 0, false))
            return !listing_entry(repository->members->index[AFTER], path);
    return false;
}

static void check_path(struct history_reader *job, const char *commit, const char *tip,
                       const char *modes, const char *path)
{
    bool is_link = text_after(modes, ":120000") || strstr(modes, " 120000 ");
    bool is_new = text_after(modes, ":000000");
    const char *reason = is_new && stashes_secret(job->repository, tip, path)
                             ? TRACKS_SECRETS
                             : reason_for(job->repository, path, is_link, is_new);
    AUTO_FREE char *why = reason ? xformat("a commit touches %s", path) : NULL;

    if (!reason)
        return;
    add_row(job, "sensitive", json_pack("[sos]", commit, json_bytes(path), reason));
    strv_take(&job->patterns, as_text_pattern(path));
    if (!json_object_get(job->reasons, tip))
        json_object_set_new(job->reasons, tip, json_bytes(why));
}

/* Each commit is a record "ID TIP PARENTS\tSUBJECT", and then two for each path that it changes. */
static int read_commits(struct history_reader *job)
{
    struct repository *repository = job->repository;
    AUTO_STRV struct strv range = {0}, records = {0};
    struct git_call call = {WORDS("log", "--topo-order", "--reverse", "--source", "--root", "--raw",
                                  "-z", "--no-renames", "--diff-merges=first-parent",
                                  "--format=%H %S %P%x09%s", "--ignore-missing", "--stdin"),
                            .output = &records, .ends_in_nul = true};
    const char *commit = "", *tip = "";

    git_range(&repository->wanted, &repository->known, &range);

    AUTO_FREE char *lines = strv_join(&range, "\n");
    AUTO_FD int input = call.input_fd = memory_file(lines, strlen(lines));
    if (repository->wanted.count && git_run(&repository->store.git, &call) < 0)
        return -1;
    for (size_t i = 0; i < records.count; i++) {
        char *record = records.items[i] + (*records.items[i] == '\n');

        if (*record == ':' && ++i < records.count) {
            check_path(job, commit, tip, record, records.items[i]);
            continue;
        }

        char *ids = strsep(&record, "\t");
        commit = strsep(&ids, " ");
        tip = strsep(&ids, " ") ?: "";
        json_object_set_new(repository->first_parents, commit,
                            json_string(strsep(&ids, " ") ?: ""));
        add_row(job, "commits", json_pack("[so]", commit, json_bytes(record ?: "")));
    }
    return 0;
}

static int write_attributes(const struct history_reader *job)
{
    AUTO_FREE char *text = strv_join(&job->patterns, "");
    AUTO_FD int store = open_folder(-1, job->repository->store.folder);
    AUTO_FD int info = make_beneath(store, "info", S_IRWXU);

    if (info < 0 || replace_file(info, "attributes", text, strlen(text)) < 0)
        return fail_errno("cannot write in %s", job->repository->store.folder);
    return 0;
}

static void set_reason(struct change *change, const json_t *reason)
{
    change->sensitive = change->sensitive ?: json_to_bytes(reason);
}

/* `answers` are what its new value is, and the commit that this leads to. */
static int check_ref(struct history_reader *job, struct change *change, const char *id,
                     char **answers)
{
    const char *name = change_git_name(change);
    json_auto_t *unseen =
        is_sync(job->repository->capture) ? NULL : json_string("it names no commit");

    if (!strstr(answers[0], " commit") &&
        (change->git == GIT_HEAD || text_after(name, "refs/heads/")))
        return fail("%s names no commit", name);
    if (strstr(answers[0], " tag"))
        add_row(job, "tags", json_string(id));
    set_reason(change, *answers[1] ? json_object_get(job->reasons, id) : unseen);
    json_object_del(job->reasons, id);
    return 0;
}

static char *new_id(const struct content *content, const struct change *change)
{
    AUTO_FREE char *value = change->git == GIT_REF || change->git == GIT_HEAD
                                ? content_value(content, &change->after)
                                : NULL;

    return value && git_is_id(value) && !change_is_noop(change) ? take(&value) : NULL;
}

static int check_refs(struct history_reader *job)
{
    const struct repository *repository = job->repository;
    const struct content *content = &repository->capture->set->content;
    AUTO_STRV struct strv names = {0}, answers = {0};
    size_t next = 0;

    CHANGES_FOREACH (change, &repository->values) {
        char *id = new_id(content, change);

        if (id) {
            strv_take(&names, id);
            strv_take(&names, xformat("%s^{commit}", id));
        }
    }
    if (git_resolve(&repository->store.git, &names, &answers) < 0)
        return -1;
    CHANGES_FOREACH (change, &repository->values) {
        AUTO_FREE char *id = new_id(content, change);

        if (id && check_ref(job, change, id, answers.items + 2 * next++) < 0)
            return -1;
    }
    return 0;
}

/* A sensitive commit that no ref reaches comes with the stash, or with a merge in progress. */
static void mark_remaining_sensitive(const struct history_reader *job)
{
    const struct changes *raw = job->repository->capture->changes;
    const json_t *reason = json_object_iter_value(json_object_iter(job->reasons));

    CHANGES_FOREACH (change, &job->repository->values)
        if (change->git == GIT_STASH && !change_is_noop(change))
            set_reason(change, reason);
    CHANGES_FOREACH (change, raw)
        if (change->git == GIT_PROGRESS &&
            change_repository(raw, change) == job->repository->members->number)
            set_reason(change, reason);
}

static int read_orphans(const struct history_reader *job)
{
    const struct repository *repository = job->repository;
    AUTO_STRV struct strv left = {0}, tips = {0}, range = {0}, lines = {0};
    struct git_call call = {WORDS("log", "--format=%H %s", "--ignore-missing", "--stdin"), &range,
                            &lines};

    CHANGES_FOREACH (change, &repository->values) {
        const char *name = change_git_name(change);
        AUTO_FREE char *id = content_value(&repository->capture->set->content, &change->before);

        if (id && git_is_id(id) && !change_is_noop(change) &&
            (change->git == GIT_HEAD || text_after(name, "refs/heads/") ||
             text_after(name, "refs/tags/")))
            strv_add(&left, id);
    }
    for (size_t i = 0; i < repository->count; i++)
        git_ref_ids(repository->members[i].refs[AFTER], "refs/", &tips);
    for (size_t i = 0; i < repository->count; i++)
        git_ref_ids(repository->members[i].refs[AFTER], "HEAD", &tips);
    git_range(&left, &tips, &range);
    if (left.count && git_run(&repository->store.git, &call) < 0)
        return -1;
    STRV_FOREACH (line, &lines) {
        char *subject = line, *id = strsep(&subject, " ");

        add_row(job, "orphans", json_pack("[so]", id, json_bytes(subject ?: "")));
    }
    return 0;
}

/*
 * Reads the new commits from the store. Sets `first_parents`, marks the values that
 * bring a sensitive file, and gives the main checkout its `history`, an object with these lists:
 *
 *   commits     [ID, SUBJECT] of each new commit, parents first
 *   sensitive   [ID, PATH, REASON] for each sensitive file that one of them touches
 *   tags        the ids of the new annotated tags
 *   named       the ids of the commits that the files of a merge or a rebase name
 *   orphans     [ID, SUBJECT] of each commit of the user's that no ref reaches any more
 */
static int history_read(struct repository *repository)
{
    json_auto_t *history = json_pack("{s[] s[] s[] so s[]}", "commits", "sensitive", "tags",
                                     "named", json_bytes_list(repository->named.items), "orphans");
    json_auto_t *reasons = json_object();
    struct history_reader job = {repository, history, reasons};

    repository->first_parents = allocated(json_object());

    bool failed = read_commits(&job) < 0 || write_attributes(&job) < 0 || check_refs(&job) < 0 ||
                  read_orphans(&job) < 0;
    strv_free(&job.patterns);
    if (failed)
        return -1;
    mark_remaining_sensitive(&job);
    changes_checkout(repository->capture->changes, repository->members->number)->history =
        json_incref(history);
    return 0;
}

/* What the box's git has staged or committed of each file */

struct tracking_job {
    struct capture *capture;
    const struct member *member;
    struct checkout checkout;
    struct git_listing *commit[SIDES]; /* of HEAD */
    bool is_shown;                     /* the new commits lead from the old HEAD to the new */
    const struct repository *repository;
};

static enum blob_match match(const struct tracking_job *job, const char *entry,
                             const struct node *node)
{
    AUTO_FD int fd =
        node_has_content(node) ? content_open_file(&job->capture->set->content, node) : -1;

    return entry_match_file(entry, node, fd);
}

static struct change *change_at(const struct tracking_job *job, const char *path)
{
    AUTO_FREE char *whole = job->checkout.work ? path_join(job->checkout.work, path) : NULL;
    struct change *change =
        whole ? changes_find(job->capture->changes, job->checkout.work_tree, whole) : NULL;

    return change && change->git == GIT_NONE && !change->left_out ? change : NULL;
}

/* The user may revert on the host what the box only committed, so those files are stored too. */
static int add_unchanged(const struct tracking_job *job, const struct strv *paths)
{
    struct capture *capture = job->capture;
    size_t tree = job->checkout.work_tree;
    AUTO_CHANGES struct changes added = {0};

    STRV_FOREACH (path, paths) {
        AUTO_FREE char *whole = path_join(job->checkout.work, path);

        if (!changes_find(capture->changes, tree, whole) &&
            !entry_is_submodule(listing_entry(job->member->index[AFTER], path)) &&
            collect_unchanged(tree, capture->lowers[tree], whole, &capture->set->content, &added) <
                0)
            return -1;
    }
    CHANGES_FOREACH (change, &added)
        classify_file(capture, change);
    changes_join(capture->changes, &added);
    return 0;
}

/* Adds the tips of the branches in the mirror that the user, and not an apply, has checked out. */
static int list_users_tips(const struct tracking_job *job, struct strv *tips)
{
    AUTO_FREE char *folder = mirrored(job->repository, job->member, "");
    struct git git = {folder, folder, .borrowed = {job->repository->store.git.borrowed[1]}};
    AUTO_STRV struct strv branches = {0}, reflog = {0};
    json_auto_t *refs = NULL;

    if (git_refs_read(&git, REFS_ALL, &refs) < 0 ||
        git_run(&git,
                &(struct git_call){WORDS("log", "-g", "--format=%H %gs"), .output = &reflog}) < 0)
        return -1;
    git_ref_ids(refs, "refs/heads/", &branches);
    STRV_FOREACH (id, &reflog) {
        char *reason = strchrnul(id, ' ');
        bool is_users = !text_after(reason, " motte ");

        *reason = '\0';
        if (is_users && strv_has(&branches, id))
            strv_add_once(tips, id);
    }
    return 0;
}

/* In a live run, a switch to one of the user's branches need not wait for the user's own files. */
static bool is_users_version(const struct tracking_job *job, const char *path, const char *entry,
                             const struct change *change)
{
    AUTO_STRV struct strv tips = {0}, names = {0}, found = {0};

    if (!change->sensitive || !job->capture->plan->is_live || change->after.kind != KIND_FILE ||
        !(entry_mode(entry) & S_IXUSR) != !(change->after.mode & S_IXUSR) ||
        (change->after.mode & S_IWOTH) || strchr(path, '\n') || list_users_tips(job, &tips) < 0)
        return false;
    STRV_FOREACH (tip, &tips)
        strv_take(&names, xformat("%s:%s", tip, path));

    AUTO_FREE char *blob = xformat("%s blob", entry_id(entry).hex);
    return git_resolve(&job->repository->store.git, &names, &found) == 0 && strv_has(&found, blob);
}

/* In a new worktree, the detail "blob" is what an edited file is shown against. */
static void mark_committed(const struct tracking_job *job, const char *path, struct change *change)
{
    const char *entry = listing_entry(job->commit[AFTER], path);
    enum blob_match now = match(job, entry, &change->after);
    bool is_checked_out = change_is_in_new_worktree(job->capture->changes, change);

    if (now == BLOB_DIFFERS) {
        change->tracking = TRACKING_EDITED;
        if (is_checked_out && entry && !entry_is_submodule(entry))
            change_set_detail(change, "blob", json_string(entry));
        return;
    }
    change->tracking =
        job->is_shown && now == BLOB_SAME && !change->sensitive &&
                !(change->after.mode & S_IWOTH) &&
                match(job, listing_entry(job->commit[BEFORE], path), &change->before) == BLOB_SAME
            ? TRACKING_SHOWN
            : TRACKING_COMMITTED;
    if (is_checked_out || (now == BLOB_SAME && is_users_version(job, path, entry, change)))
        free(take(&change->sensitive));
}

/* The blobs of an index entry that the diff shows neither in a commit nor in the file. */
static json_t *list_unseen(const struct tracking_job *job, const char *path, const char *entry)
{
    const struct change *file = change_at(job, path);
    AUTO_STRV struct strv blobs = {0}, seen = {0};
    json_t *unseen = json_array();

    entry_blobs(entry, &blobs);
    for (int side = BEFORE; side < SIDES; side++)
        entry_blobs(listing_entry(job->commit[side], path), &seen);
    if (file && !change_is_noop(file) && match(job, entry, &file->after) != BLOB_DIFFERS)
        return unseen;
    STRV_FOREACH (blob, &blobs)
        if (!strv_has(&seen, blob))
            json_array_append_new(unseen, json_string(blob));
    return unseen;
}

/* NULL if the entry only followed HEAD. */
static const char *name_staging(const struct tracking_job *job, const char *path)
{
    const char *entry = listing_entry(job->member->index[AFTER], path);
    const char *committed = listing_entry(job->commit[AFTER], path);

    if (entry_is_unmerged(entry))
        return "unmerged";
    if (!entry_same(entry, committed))
        return !entry ? "deleted" : !committed ? "added" : "modified";
    if (entry && strchr(entry, 'S'))
        return "skipped";
    return entry_same(committed, listing_entry(job->commit[BEFORE], path)) ? "unstaged" : NULL;
}

/* The index's detail "staged" has a row for each: [HOW, PATH, ENTRY IN HEAD, UNSEEN BLOBS]. */
static void describe_staged(const struct tracking_job *job, const struct strv *paths,
                            struct change *index)
{
    json_t *rows = json_array();

    STRV_FOREACH (path, paths) {
        const char *entry = listing_entry(job->member->index[AFTER], path);
        const char *how = name_staging(job, path);
        AUTO_FREE char *whole = path_join(job->checkout.work ?: "", path);

        if (!how)
            continue;
        json_array_append_new(rows, json_pack("[soso]", how, json_bytes(path),
                                              listing_entry(job->commit[AFTER], path) ?: "",
                                              list_unseen(job, path, entry)));
        if (!index->sensitive &&
            reason_to_track(job->capture, job->checkout.work_tree, whole,
                            entry_mode(entry) == S_IFLNK,
                            entry && !listing_entry(job->member->index[BEFORE], path)))
            index->sensitive = xformat("it stages %s", path);
    }
    change_set_detail(index, "staged", rows);
}

/* Their folders are only as sensitive as the files in them. */
static void clear_checked_out_folders(const struct tracking_job *job)
{
    const struct changes *changes = job->capture->changes;

    CHANGES_FOREACH (change, changes)
        if (change->checkout == job->member->number && change->after.kind == KIND_DIR &&
            change_is_in_new_worktree(changes, change))
            free(take(&change->sensitive));
}

static int mark_files(const struct tracking_job *job, const struct strv *staged)
{
    AUTO_STRV struct strv committed = {0};

    listing_compare(job->commit[BEFORE], job->commit[AFTER], &committed);
    if (!job->capture->is_migration && !job->capture->plan->is_partial &&
        (add_unchanged(job, staged) < 0 || add_unchanged(job, &committed) < 0))
        return -1;
    STRV_FOREACH (path, staged)
        if (change_at(job, path))
            change_at(job, path)->tracking = TRACKING_STAGED;
    STRV_FOREACH (path, &committed)
        if (change_at(job, path))
            mark_committed(job, path, change_at(job, path));
    clear_checked_out_folders(job);
    return 0;
}

static bool is_first_parent_ancestor(const json_t *first_parents, const char *commit,
                                     const char *start)
{
    while (commit && json_object_get(first_parents, commit))
        commit = json_word(first_parents, commit);
    return git_same(commit, start ?: "");
}

/* Sets `tracking` on each changed file of a checkout, and describes what is staged. */
static int tracking_mark(struct repository *repository, const struct member *member)
{
    const char *start = member_head(repository, member, BEFORE);
    const char *end = member_head(repository, member, AFTER);
    AUTO_LISTING struct git_listing *before = NULL, *after = NULL;
    AUTO_STRV struct strv staged = {0};

    listing_compare(member->index[BEFORE], member->index[AFTER], &staged);
    if (!staged.count && git_same(start, end))
        return 0;
    if (listing_of_commit(&repository->store.git, start, &before) < 0 ||
        listing_of_commit(&repository->store.git, end, &after) < 0)
        return -1;

    struct tracking_job job = {repository->capture,
                               member,
                               *changes_checkout(repository->capture->changes, member->number),
                               {before, after},
                               is_first_parent_ancestor(repository->first_parents, end, start),
                               repository};
    AUTO_FREE char *index = path_join(job.checkout.folder, "index");
    if (job.checkout.work && mark_files(&job, &staged) < 0)
        return -1;
    describe_staged(&job, &staged, changes_find(&repository->values, job.checkout.tree, index));
    return 0;
}

/* Whole repositories */

static bool changes_any_value(const struct repository *repository)
{
    CHANGES_FOREACH (change, &repository->values)
        if (!change_is_noop(change))
            return true;
    return repository->wanted.count;
}

static int read_all_values(struct repository *repository, const char *objects)
{
    struct capture *capture = repository->capture;
    size_t number = repository->members->number;
    AUTO_STRV struct strv blobs = {0};

    if (check_raw(repository) < 0 || object_store_remove(capture->set, number) < 0 ||
        changeset_clear_scratch(capture->set) < 0 ||
        object_store_make(capture->set, number, &repository->store) < 0)
        return -1;
    repository->store.git.borrowed[2] = access(objects, F_OK) == 0 ? objects : NULL;
    MEMBERS_FOREACH (member, repository)
        if (read_side(repository, member, BEFORE) < 0 || read_side(repository, member, AFTER) < 0)
            return -1;
    MEMBERS_FOREACH (member, repository) {
        /* A snapshot's ORIG_HEAD may name commits that nobody has checked. */
        git_ref_ids(member->refs[BEFORE], capture->request->from ? "refs/" : "",
                    &repository->known);
        git_ref_ids(member->refs[BEFORE], "HEAD", &repository->known);
        if (add_refs(repository, member) < 0 || add_index(repository, member, &blobs) < 0)
            return -1;
    }
    if (add_stash(repository) < 0 || (capture->request->from && fetch_base(repository) < 0) ||
        fetch(repository, &blobs) < 0)
        return -1;
    changes_sort(&repository->values);
    if (!changes_any_value(repository))
        return 0;
    if (history_read(repository) < 0)
        return -1;
    MEMBERS_FOREACH (member, repository)
        if (tracking_mark(repository, member) < 0)
            return -1;
    return capture->set->content.copies ? 0 : object_store_keep_base(&repository->store, objects);
}

/* The mirror's git folder, or a copy if the changes start from a later snapshot. NULL on failure.
 */
static char *folder_as_found(const struct repository *repository, const struct member *member)
{
    const struct capture *capture = repository->capture;
    const char *lower = capture->plan->trees[checkout_of(repository, member)->tree].lower;

    if (!capture->request->from || !capture->request->from->count)
        return mirrored(repository, member, "");

    AUTO_FREE char *copy = copy_path(repository, member, BEFORE);
    if ((member == repository->members && changeset_clear_scratch(capture->set) < 0) ||
        git_copy_make(&(struct git_copy){capture->set, member->number, lower, COPY_BEFORE, copy,
                                         .is_refs_only = true}) < 0)
        return NULL;
    return take(&copy);
}

/* Where the box changed only files, all that matters is which commit those go with. */
static int read_heads(struct repository *repository)
{
    MEMBERS_FOREACH (member, repository) {
        AUTO_FREE char *folder = folder_as_found(repository, member);
        AUTO_OBJECT_STORE struct object_store store = {0};

        if (!folder)
            return -1;
        object_store_open(repository->capture->set, repository->members->number, &store);
        if (git_refs_read(&(struct git){folder, folder, .borrowed = {store.git.borrowed[1]}},
                          REFS_HEAD_ONLY, &member->refs[BEFORE]) < 0)
            return -1;
        member->refs[AFTER] = json_incref(member->refs[BEFORE]);

        const char *branch = git_ref_target(git_ref(member->refs[BEFORE], "HEAD"));
        if (branch)
            git_ref_set(repository->members->refs[BEFORE], branch,
                        git_ref(member->refs[BEFORE], GIT_HEAD_ID));
    }
    MEMBERS_FOREACH (member, repository)
        if (add_refs(repository, member) < 0)
            return -1;
    return 0;
}

static bool is_raw(const struct change *change)
{
    return change->git >= GIT_OBJECT && change->git <= GIT_STASH;
}

static bool is_touched(const struct changes *changes, size_t number)
{
    CHANGES_FOREACH (change, changes)
        if (change_is_git_data(change) && change->git != GIT_BOOKKEEPING &&
            !change_is_noop(change) && change_repository(changes, change) == number)
            return true;
    return false;
}

static void leave_out(struct repository *repository)
{
    changes_free(&repository->values);

    struct change *change = add_value(repository, repository->members, "HEAD", GIT_HEAD);
    change->before = change->after = (struct node){KIND_FILE};
    change->left_out = xformat("%s repository is corrupt: %s",
                               is_sync(repository->capture) ? "your" : "the box's", error_text());
}

static void capture_one(struct capture *capture, size_t number, struct changes *values)
{
    const struct changes *changes = capture->changes;
    SCOPED(repository_free)
    struct repository repository = {capture,
                                    xalloc(changes->checkout_count * sizeof(struct member))};

    for (size_t other = number; other <= changes->checkout_count; other++)
        if (changes_checkout(changes, other)->main == number)
            repository.members[repository.count++].number = other;

    AUTO_FREE char *objects = mirrored(&repository, repository.members, "objects");
    if (!is_touched(changes, number)) {
        if (read_heads(&repository) < 0) /* the files do not depend on it */
            changes_free(&repository.values);
    } else if (read_all_values(&repository, objects) < 0)
        leave_out(&repository);
    changes_join(values, &repository.values);
}

/* A disk that is full says nothing about the box's repository, so the capture is tried again. */
static int check_disk_full(const struct changes *values)
{
    CHANGES_FOREACH (change, values)
        if (change->left_out && (strstr(change->left_out, strerror(ENOSPC)) ||
                                 strstr(change->left_out, strerror(EDQUOT))))
            return fail("%s", strerror(ENOSPC));
    return 0;
}

int repositories_capture(struct capture *capture)
{
    struct changes *changes = capture->changes;
    AUTO_CHANGES struct changes values = {0};

    for (size_t number = 1; number <= changes->checkout_count; number++)
        if (changes_checkout(changes, number)->main == number)
            capture_one(capture, number, &values);
    if (check_disk_full(&values) < 0)
        return -1;
    CHANGES_FOREACH (change, changes)
        if (is_raw(change))
            change->state = CHANGE_DROPPED;
    changes_join(changes, &values);
    return changes->checkout_count ? changeset_clear_scratch(capture->set) : 0;
}

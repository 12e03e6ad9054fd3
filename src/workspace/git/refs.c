#include "workspace/git/refs.h"

#include "lib/base/alloc.h"
#include "lib/base/text.h"
#include "workspace/git/objects.h"

void git_ref_set(json_t *refs, const char *name, const char *value)
{
    if (value)
        json_object_set_new_nocheck(refs, name, json_string_nocheck(value));
    else
        json_object_del(refs, name);
}

void git_refs_compare(json_t *left, json_t *right, struct strv *names)
{
    const char *name;
    json_t *value;

    json_object_foreach (left, name, value)
        if (!json_equal(value, json_object_get(right, name)))
            strv_add(names, name);
    json_object_foreach (right, name, value)
        if (!json_object_get(left, name))
            strv_add(names, name);
    strv_sort(names);
}

bool git_same(const char *left, const char *right)
{
    return left && right ? text_is(left, right) : left == right;
}

const char *git_ref_target(const char *value)
{
    return value ? text_after(value, "ref: ") : NULL;
}

static void set_value(json_t *refs, const char *name, const char *prefix, const char *word)
{
    AUTO_FREE char *value = xformat("%s%.*s", prefix, (int)strcspn(word, " "), word);

    if (*word)
        json_object_set_new_nocheck(refs, name, json_string_nocheck(value));
}

static int read_heads(const struct git *git, json_t *refs)
{
    AUTO_STRV struct strv names = {0}, ids = {0}, branch = {0};
    struct git_call symbolic = {WORDS("symbolic-ref", "-q", "HEAD"), .output = &branch,
                                .allows_status_1 = true};

    strv_split(&names, "HEAD ORIG_HEAD CHERRY_PICK_HEAD REVERT_HEAD REBASE_HEAD", " ");
    if (git_resolve(git, &names, &ids) < 0 || git_run(git, &symbolic) < 0)
        return -1;
    for (size_t i = 0; i < ids.count; i++)
        set_value(refs, names.items[i], "", ids.items[i]);
    set_value(refs, GIT_HEAD_ID, "", ids.count ? ids.items[0] : "");
    STRV_FOREACH (name, &branch)
        set_value(refs, "HEAD", "ref: ", name);
    return 0;
}

int git_refs_read(const struct git *git, enum ref_scope scope, json_t **refs)
{
    json_auto_t *found = allocated(json_object());
    AUTO_STRV struct strv lines = {0};
    struct git_call call = {WORDS("for-each-ref", "--format=%(refname) %(objectname) %(symref)",
                                  scope == REFS_ALL ? NULL : "refs/bisect", "refs/rewritten",
                                  "refs/worktree"),
                            .output = &lines};

    if (read_heads(git, found) < 0 || (scope != REFS_HEAD_ONLY && git_run(git, &call) < 0))
        return -1;
    STRV_FOREACH (line, &lines) {
        char *id = line, *name = strsep(&id, " ");
        const char *target = id ? strchr(id, ' ') : NULL;

        if (target)
            set_value(found, name, target[1] ? "ref: " : "", target[1] ? target + 1 : id);
    }
    *refs = json_incref(found);
    return 0;
}

void git_ref_ids(json_t *refs, const char *prefix, struct strv *ids)
{
    const char *name;
    json_t *value;

    json_object_foreach (refs, name, value)
        if (text_after(name, prefix) && git_is_id(json_string_value(value)))
            strv_add(ids, json_string_value(value));
}

int git_checked_out(const struct git *git, json_t **paths)
{
    AUTO_STRV struct strv lines = {0};
    struct git_call call = {
        WORDS("for-each-ref", "--format=%(refname) %(worktreepath)", "refs/heads"),
        .output = &lines};

    if (git_run(git, &call) < 0)
        return -1;
    *paths = allocated(json_object());
    STRV_FOREACH (line, &lines) {
        char *path = line, *name = strsep(&path, " ");

        if (path && *path)
            json_object_set_new_nocheck(*paths, name, json_string_nocheck(path));
    }
    return 0;
}

/* The names that are set, and each folder above them with a slash at its end. */
static json_t *list_taken(const struct ref_move *moves, size_t count)
{
    json_t *taken = allocated(json_object());

    for (const struct ref_move *move = moves; move < moves + count; move++) {
        if (!move->to)
            continue;
        json_object_set_new_nocheck(taken, move->name, json_true());
        for (const char *slash = move->name; (slash = strchr(slash, '/')); slash++)
            json_object_setn_new_nocheck(taken, move->name, (size_t)(slash - move->name) + 1,
                                         json_true());
    }
    return taken;
}

/* The refs a and a/b exclude each other, even while one of them is being deleted. */
static bool is_in_the_way(const json_t *taken, const char *name)
{
    AUTO_FREE char *as_folder = xformat("%s/", name);

    for (const char *slash = name; (slash = strchr(slash, '/')); slash++)
        if (json_object_getn(taken, name, (size_t)(slash - name)))
            return true;
    return json_object_get(taken, as_folder);
}

/* An empty old value says that there must be none. git cannot compare a symbolic one. */
static char *update_ref_command(const struct ref_move *move)
{
    bool compares = move->from ? !git_ref_target(move->from) : !text_is(move->name, "HEAD");

    return xformat("%s %s%s%s%s%s", move->to ? "update" : "delete", move->name, move->to ? " " : "",
                   move->to ?: "", compares ? " " : "", compares && move->from ? move->from : "");
}

static int commit(const struct git *git, const struct strv *commands, const char *reason)
{
    struct git_call call = {WORDS("update-ref", "--no-deref", "-m", reason, "--stdin"), commands};

    return commands->count ? git_run(git, &call) : 0;
}

int git_refs_move(const struct git *git, const struct ref_move *moves, size_t count,
                  const char *reason)
{
    AUTO_STRV struct strv first = {0}, most = {0}, head = {0};
    json_auto_t *taken = list_taken(moves, count);

    for (const struct ref_move *move = moves; move < moves + count; move++)
        if (!git_ref_target(move->to))
            strv_take(text_is(move->name, "HEAD")                     ? &head
                      : !move->to && is_in_the_way(taken, move->name) ? &first
                                                                      : &most,
                      update_ref_command(move));
    if (commit(git, &first, reason) < 0 || commit(git, &most, reason) < 0)
        return -1;
    for (const struct ref_move *move = moves; move < moves + count; move++) {
        struct git_call call = {
            WORDS("symbolic-ref", "-m", reason, "--", move->name, git_ref_target(move->to))};

        if (git_ref_target(move->to) && git_run(git, &call) < 0)
            return -1;
    }
    return commit(git, &head, reason);
}

int git_stash_read(const struct git *git, struct strv *entries)
{
    AUTO_STRV struct strv top = {0}, lines = {0};
    struct git_call finding = {WORDS("for-each-ref", "--format=%(refname)", GIT_STASH_REF),
                               .output = &top};
    struct git_call listing = {
        WORDS("log", "-g", "--no-show-signature", "--format=%H %gs", GIT_STASH_REF, "--"),
        .output = &lines};

    if (git_run(git, &finding) < 0 || (strv_has(&top, GIT_STASH_REF) && git_run(git, &listing) < 0))
        return -1;
    for (size_t i = lines.count; i-- > 0;)
        strv_add(entries, lines.items[i]);
    return 0;
}

static int drop_stash(const struct git *git, size_t age, bool is_only)
{
    AUTO_FREE char *name = xformat(GIT_STASH_REF "@{%zu}", age);
    const char *const *whole = WORDS("update-ref", "-d", GIT_STASH_REF);
    const char *const *one = WORDS("reflog", "delete", "--updateref", "--rewrite", name);

    return git_run(git, &(struct git_call){is_only ? whole : one});
}

static int push_stash(const struct git *git, const char *entry)
{
    AUTO_FREE char *id = xstrndup(entry, strcspn(entry, " "));
    const char *message = entry + strlen(id) + (entry[strlen(id)] != '\0');

    return git_run(git, &(struct git_call){WORDS("update-ref", "--create-reflog", "-m",
                                                 *message ? message : "stash", GIT_STASH_REF, id)});
}

int git_stash_change(const struct git *git, const struct strv *from, const struct strv *to)
{
    AUTO_STRV struct strv now = {0};

    if (git_stash_read(git, &now) < 0)
        return -1;
    for (size_t i = 0, left = now.count; i < now.count; i++) /* the younger keep their numbers */
        if (strv_has(from, now.items[i]) && !strv_has(to, now.items[i]) &&
            drop_stash(git, now.count - 1 - i, left-- == 1) < 0)
            return -1;
    STRV_FOREACH (entry, to)
        if (!strv_has(from, entry) && !strv_has(&now, entry) && push_stash(git, entry) < 0)
            return -1;
    return 0;
}

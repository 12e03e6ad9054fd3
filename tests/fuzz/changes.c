/* What a box's changes hold: texts to compare, listings and commits; and stored lists of them. */
#include "fuzz.h"
#include "lib/base/fs.h"
#include "lib/base/json.h"
#include "workspace/changeset/change.h"
#include "workspace/checkpoint/summary.h"
#include "workspace/checkpoint/thin.h"
#include "workspace/git/commit.h"
#include "workspace/git/listing.h"
#include "workspace/review/hunks.h"

/* Applies the hunks to the old text as they are printed. */
struct patching {
    struct span old;
    size_t line;
    FILE *new;
    char last_sign;
};

static struct span next_line(struct patching *job)
{
    const char *end = memchr(job->old.data, '\n', job->old.length);

    job->line++;
    return cut(&job->old, end ? (size_t)(end - job->old.data) + 1 : job->old.length);
}

static void copy_until(struct patching *job, size_t line)
{
    while (job->line < line && job->old.length) {
        struct span kept = next_line(job);

        fwrite(kept.data, 1, kept.length, job->new);
    }
}

static void apply_line(void *context, char sign, const char *line, size_t length)
{
    struct patching *job = context;

    if (!sign && *line == '@') {
        char *rest;
        size_t first = strtoul(line + strlen("@@ -"), &rest, 10);

        copy_until(job, first - !text_after(rest, ",0 "));
    } else if (!sign && job->last_sign != '-')
        fseek(job->new, -1, SEEK_CUR);
    if (sign == '-' || sign == ' ') {
        struct span old = next_line(job);

        assert(old.length >= length && old.length <= length + 1 && !memcmp(old.data, line, length));
    }
    if (sign == '+' || sign == ' ') {
        fwrite(line, 1, length, job->new);
        fputc('\n', job->new);
    }
    job->last_sign = sign;
}

static void try_hunks(struct span input)
{
    size_t share = choice(&input);
    struct span old = cut(&input, input.length * share / 255);
    AUTO_FREE char *made = NULL;
    size_t length;
    struct patching job = {old, 0, allocated(open_memstream(&made, &length))};

    hunks_print((struct text){old.data, old.length}, (struct text){input.data, input.length},
                apply_line, &job);
    copy_until(&job, SIZE_MAX);
    fclose(job.new);
    assert(length == input.length && memcmp(made, input.data, length) == 0);
}

static void try_listing(struct span input)
{
    AUTO_LISTING struct git_listing *listing = listing_parse(input.data, input.length);
    AUTO_STRV struct strv blobs = {0}, paths = {0};
    size_t length;
    AUTO_FREE char *bytes = listing_format(listing, &length);
    AUTO_LISTING struct git_listing *again = listing_parse(bytes, length);

    listing_compare(listing, again, &paths);
    assert(!paths.count);
    listing_compare(listing, NULL, &paths);
    STRV_FOREACH (path, &paths) {
        entry_blobs(listing_entry(listing, path), &blobs);
        (void)entry_is_unmerged(listing_entry(listing, path));
    }
    (void)listing_find_clash(listing);
    STRV_FOREACH (id, &blobs)
        assert(!id[strspn(id, "0123456789abcdef")]);
}

static void try_commit(struct span input)
{
    AUTO_FREE char *text = xstrndup(input.data, input.length);
    AUTO_COMMIT struct commit commit = {0};

    if (commit_parse(text, &commit) == 0)
        assert(git_is_id(commit.tree) && !strchr(commit.author, '\n'));
}

static void try_stored(struct span input)
{
    json_auto_t *document = json_loadb(input.data, input.length, 0, NULL);
    AUTO_CHANGES struct changes changes = {0};

    if (!changes_decode(document, &changes))
        return;
    CHANGES_FOREACH (change, &changes) {
        AUTO_FREE char *label = change_label(&changes, change);

        assert(!strstr(change->path, "/../") && *change_name(change));
        (void)change_is_listed(&changes, change);
        (void)change_is_beside(&changes, change);
        (void)git_reason(change_git_name(change), false);
        (void)sensitive_reason(change->path, true);
    }
}

static void write_next(int dir, const char *name, struct span *input)
{
    const char *end = memchr(input->data, '\n', input->length);
    struct span line = cut(input, end ? (size_t)(end - input->data) + 1 : input->length);

    assert(replace_file(dir, name, line.data, line.length) == 0);
}

static void use_history(struct history *history)
{
    const struct changes none = {0};
    const json_t *checkpoint = history_find(history, "start");
    AUTO_SNAPSHOTS struct snapshots then = {0};
    AUTO_CHANGES struct changes changes = {0};

    if (checkpoint && history_read_at(history, checkpoint, &then) < 0)
        return;
    snapshot_compare(&then.of[SNAPSHOT_BOX], &history->now.of[SNAPSHOT_BOX], WITH_SHARED, &changes);
    CHANGES_FOREACH (change, &changes)
        assert(*change->path != '/' && !strstr(change->path, "/../"));
    if (history_append(history, &then,
                       json_pack("{so}", "summary", summary_of_changes(&changes))) == 0 &&
        thin_by_count(history) >= 0)
        (void)thin_by_size(history, (const struct changes *const[]){&none, &none});
}

/* The lines are a history's index, and the files of two entries. */
static void try_history(struct span input)
{
    char path[] = "/tmp/motte-fuzz-XXXXXX";
    AUTO_FD int top = open("/tmp", O_PATH | O_CLOEXEC);
    AUTO_FD int folder = mkdtemp(path) ? open(path, O_PATH | O_CLOEXEC) : -1;
    AUTO_FD int dir = make_beneath(folder, RUN_CHECKPOINTS, S_IRWXU);
    struct run run = {"fuzz", folder};
    AUTO_HISTORY struct history history = HISTORY_CLOSED;

    write_next(dir, "index.json", &input);
    write_next(dir, "1.json", &input);
    write_next(dir, "2.json", &input);
    if (history_open(NULL, &run, &history) == 0 && history_load(&history) == 0)
        use_history(&history);
    assert(remove_tree(top, path + strlen("/tmp/")) == 0);
}

FUZZ(input)
{
    static void (*const parts[])(struct span) = {try_hunks, try_listing, try_commit, try_stored,
                                                 try_history};
    size_t part = choice(&input) % COUNT(parts);

    parts[part](input);
}

#include "workspace/git/commit.h"

#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/fs.h"
#include "lib/base/text.h"
#include "lib/os/spawn.h"
#include "workspace/git/objects.h"

static void take_header(char **value, const char *line, const char *name)
{
    if (!*value && text_after(line, name))
        *value = xstrdup(text_after(line, name));
}

int commit_parse(const char *text, struct commit *commit)
{
    const char *blank = strstr(text, "\n\n");
    AUTO_FREE char *head = xstrndup(text, blank ? (size_t)(blank - text) : strlen(text));
    AUTO_STRV struct strv lines = {0};

    commit->message = xstrdup(blank ? blank + 2 : "");
    strv_split(&lines, head, "\n");
    STRV_FOREACH (line, &lines) {
        take_header(&commit->tree, line, "tree ");
        take_header(&commit->author, line, "author ");
        take_header(&commit->committer, line, "committer ");
        take_header(&commit->encoding, line, "encoding ");
        if (!commit->author && text_after(line, "parent ")) /* git reads none that comes later */
            strv_add(&commit->parents, text_after(line, "parent "));
        commit->is_signed |= text_after(line, "gpgsig") != NULL;
    }
    if (!commit->tree || !git_is_id(commit->tree) || !commit->author || !commit->committer)
        return fail("the commit is incomplete");
    return 0;
}

int commit_read(const struct git *git, const char *id, struct commit *commit)
{
    AUTO_FREE char *text = NULL;

    if (git_object_read(git, "commit", id, &text) < 0 || commit_parse(text, commit) < 0)
        return fail_context("cannot read the commit %s", id);
    return 0;
}

void commit_free(struct commit *commit)
{
    free(commit->tree);
    strv_free(&commit->parents);
    free(commit->author);
    free(commit->committer);
    free(commit->encoding);
    free(commit->message);
}

int commit_write(const struct git *git, const struct commit *commit, char **id)
{
    AUTO_FREE char *text = NULL;
    size_t length;
    FILE *out = allocated(open_memstream(&text, &length));

    fprintf(out, "tree %s\n", commit->tree);
    STRV_FOREACH (parent, &commit->parents)
        fprintf(out, "parent %s\n", parent);
    fprintf(out, "author %s\ncommitter %s\n", commit->author, commit->committer);
    if (commit->encoding)
        fprintf(out, "encoding %s\n", commit->encoding);
    fprintf(out, "\n%s", commit->message);
    fclose(out);
    return git_object_write(git, "commit", text, id);
}

static void set_person(struct strv *env, const char *role, const char *person)
{
    const char *address = strchrnul(person, '<'), *end = strchrnul(address, '>');

    strv_take(env, xformat("GIT_%s_NAME=%.*s", role, (int)(address - person), person));
    strv_take(env, xformat("GIT_%s_EMAIL=%.*s", role, (int)(end - address), address));
    strv_take(env, xformat("GIT_%s_DATE=@%s", role, end + strspn(end, "> ")));
}

static void build_environment(const struct git *git, const struct commit *commit, struct strv *env)
{
    for (char **variable = environ; *variable; variable++)
        if (!text_after(*variable, "GIT_"))
            strv_add(env, *variable);
    git_add_environment(env);
    git_add_place(git, env);
    set_person(env, "AUTHOR", commit->author);
    set_person(env, "COMMITTER", commit->committer);
}

static void build_arguments(const struct commit *commit, struct strv *argv)
{
    strv_add(argv, git_program());
    strv_split(argv, "-C / -c", " ");
    strv_take(argv, xformat("i18n.commitEncoding=%s", commit->encoding ?: "UTF-8"));
    strv_split(argv, "commit-tree -S", " ");
    STRV_FOREACH (parent, &commit->parents) {
        strv_add(argv, "-p");
        strv_add(argv, parent);
    }
    strv_add(argv, commit->tree);
}

int commit_write_signed(const struct git *git, const struct commit *commit, char **id)
{
    AUTO_STRV struct strv argv = {0}, env = {0}, lines = {0};
    AUTO_FD int message = memory_file(commit->message, strlen(commit->message));
    AUTO_FD int errors = memory_file("", 0);
    int ends[2];

    if (message < 0 || errors < 0 || pipe2(ends, O_CLOEXEC) < 0)
        return fail_errno("cannot start git");
    build_arguments(commit, &argv);
    build_environment(git, commit, &env);

    struct helper signer = {.output = ends[0], .errors = take_fd(&errors)};
    signer.pid = spawn(
        &(struct spawn){argv.items, env.items, .fds = FDS(message, ends[1], signer.errors)}, NULL);
    fd_close(&ends[1]);
    if (signer.pid < 0) {
        fd_close(&signer.output);
        fd_close(&signer.errors);
        return fail_errno("cannot start git");
    }
    if (git_finish(&(struct git_call){WORDS("commit-tree"), .output = &lines}, &signer) < 0)
        return -1;
    *id = strv_join(&lines, "");
    return 0;
}

int tag_write_moved(const struct git *git, const char *id, const char *commit, char **made)
{
    AUTO_FREE char *text = NULL;

    if (git_object_read(git, "tag", id, &text) < 0)
        return -1;

    AUTO_FREE char *again =
        xformat("object %s\ntype commit%s", commit, strstr(text, "\ntag ") ?: "");
    return git_object_write(git, "tag", again, made);
}

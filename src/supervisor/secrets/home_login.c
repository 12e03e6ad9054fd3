/*
 * A box has written the home, and may be writing it now. So nothing in it is reached through a
 * link, and nothing in it becomes a kept login, unless no motte that keeps logins has used it yet.
 *
 * Real tokens are first stored, then overwritten in their copies, and last in the file that
 * identifies them as tokens. A motte that is killed on the way leaves the next one all that it
 * needs.
 */
#include "supervisor/secrets/home_login.h"

#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/fs.h"
#include "lib/base/hash.h"
#include "lib/base/path.h"
#include "lib/base/say.h"
#include "lib/base/text.h"
#include "lib/net/token.h"
#include "lib/proto/gateway.h"
#include "policy/login_template.h"
#include "state/login.h"
#include "supervisor/secrets/home_files.h"
#include "workspace/home.h"

#include <ctype.h>

struct login_files {
    const struct state *state;
    const struct login *login;
    struct home_files home;
    bool is_old;
    bool was_logged_in; /* its files have tokens, or placeholders */
    struct strv real;   /* the tokens that have been found in the home */
};

static bool is_placeholder(const json_t *value)
{
    return strstr(json_string_value(value) ?: "", PLACEHOLDER_PREFIX);
}

static bool is_real(const json_t *value)
{
    const char *text = json_string_value(value);
    size_t length = json_string_length(value);

    for (size_t i = 0; i < length; i++)
        if (!isprint((unsigned char)text[i]))
            return false;
    return length >= SECRET_BYTES_MIN && length <= SECRET_BYTES_MAX && !is_placeholder(value) &&
           text[strspn(text, "*")];
}

/* Leaves only the real ones in `values`. */
static size_t collect_real(json_t *values, struct strv *real)
{
    const char *name;
    json_t *value;
    void *next;

    json_object_foreach_safe (values, next, name, value) {
        if (is_real(value))
            strv_add_once(real, json_string_value(value));
        else
            json_object_del(values, name);
    }
    return json_object_size(values);
}

static bool collect_tokens(json_t *found, struct strv *real)
{
    if (!collect_real(json_object_get(found, "tokens"), real))
        return false;
    collect_real(json_object_get(found, "others"), real);
    return true;
}

/* A client names its backup after the file, which may hold tokens that the file no longer has. */
static int collect_from_backup(void *context, int fd __attribute__((unused)), const char *path)
{
    struct login_files *job = context;
    const char *original;
    json_t *template;

    json_object_foreach (job->login->files, original, template) {
        json_auto_t *document = NULL, *found = json_object();

        if (text_after(path_name(path), path_name(original)) &&
            home_files_read(&job->home, path, &document) == 0) {
            login_template_read(job->login, template, document, found);
            collect_tokens(found, &job->real);
        }
    }
    return 0;
}

static int overwrite_copy(void *context, int fd, const char *path)
{
    const struct login_files *job = context;

    return json_object_get(job->login->files, path) ? 0 : home_file_overwrite(fd, &job->real);
}

static int overwrite_original(void *context, int fd, const char *path)
{
    const struct login_files *job = context;

    return json_object_get(job->login->files, path) ? home_file_overwrite(fd, &job->real) : 0;
}

/* As the gateway would have stored it. One that has expired is kept for its refresh token. */
static json_t *make_login(const struct login *login, const json_t *found)
{
    json_t *reply = json_copy(json_object_get(found, "reply")) ?: json_object();
    double end_ms = json_number_value(json_object_get(found, "expires_ms")) +
                    json_number_value(json_object_get(found, "expires_s")) * 1000;
    int64_t end = end_ms > 0 && end_ms < 1e15 ? (int64_t)end_ms : 0;
    int64_t issued = login_now_ms(), stated = login_parse_time(json_word(found, "issued"));
    const char *field;
    json_t *token;

    if (stated > 0 && stated < issued)
        issued = stated;
    if (end > 1000 && end - 1000 < issued)
        issued = end - 1000;
    if (end > issued)
        json_object_set_new(reply, "expires_in", json_integer((end - issued) / 1000));
    json_object_foreach (json_object_get(found, "tokens"), field, token) {
        AUTO_FREE char *bare = login_placeholder(login, field);
        AUTO_FREE char *placeholder = token_placeholder(bare, json_string_value(token));

        json_object_set_new(reply, field, json_string(placeholder));
    }
    return json_pack("{si ss sO sI so sb sO*}", "version", LOGIN_FORMAT, "token_url",
                     *login->token_urls.items, "tokens", json_object_get(found, "tokens"),
                     "issued_ms", (json_int_t)issued, "reply", reply, "is_form", false, "client_id",
                     json_object_get(found, "client_id"));
}

static int store_as(const struct login_files *job, const char *name, const json_t *login)
{
    AUTO_FD int fd = login_file_open(job->state, name);

    return fd < 0 ? -1 : login_file_write_first(fd, login);
}

static int store(const struct login_files *job, const char *path, const json_t *found)
{
    const char *name = job->login->name;
    json_auto_t *login = make_login(job->login, found);
    int stored = job->login->keep ? store_as(job, name, login) : 0;

    if (stored > 0)
        say_problem("moved the login '%s' out of this workspace's home; it is now kept for every "
                    "workspace, and `motte logins forget %s` deletes it",
                    name, name);
    if (stored)
        return stored;

    AUTO_FREE char *file = path_join(job->home.path, path);
    AUTO_FREE char *other = xformat("%s.%.8s", name, hash_bytes(file, strlen(file)).hex);
    if (store_as(job, other, login) < 0)
        return -1;
    say_problem("moved a login out of this workspace's home, and saved it as '%s'; %s", other,
                job->login->keep ? "the box uses the login that was already kept"
                                 : "this box uses no kept login");
    return 0;
}

/* Collects the real tokens in one of the login's files, and stores those of an old home. */
static int take_tokens(struct login_files *job, const char *path, json_t *template)
{
    json_auto_t *document = NULL, *found = json_object();

    /* In an old home, a file that cannot be read may hold tokens. */
    if (home_files_read(&job->home, path, &document) < 0 && job->is_old)
        return -1;
    login_template_read(job->login, template, document, found);
    job->was_logged_in |= json_object_size(json_object_get(found, "tokens")) > 0;
    if (!collect_tokens(found, &job->real))
        return 0;
    if (job->is_old)
        return store(job, path, found);
    say_problem("removed the tokens that a box had put in ~/%s; they are not kept", path);
    return 0;
}

/* Fills the files from `kept`, or clears those that it has nothing for. */
static void edit_files(const struct login_files *job, const json_t *kept, bool fills)
{
    const char *path;
    json_t *template;

    json_object_foreach (job->login->files, path, template) {
        if (fills != (kept && login_template_applies(template, kept)))
            continue;

        json_auto_t *before = NULL;
        int result = home_files_read(&job->home, path, &before);
        json_auto_t *after = json_deep_copy(before);
        if (fills)
            login_template_fill(job->login, template, kept, after);
        else
            login_template_clear(job->login, template, after);
        /* If a box has damaged a file, it only loses its login. */
        if (result < 0 || (!json_equal(before, after) && home_files_write(&job->home, path, after)))
            say("the box may not know of the login '%s': %s", job->login->name, error_text());
    }
}

static int read_kept(const struct login_files *job, json_t **kept)
{
    if (!job->login->keep)
        return 0;

    AUTO_FD int fd = login_file_open(job->state, job->login->name);
    return fd < 0 ? -1 : login_file_read(fd, kept);
}

/* Takes out real tokens, and the placeholders of a login that has ended. */
static int remove_stale(struct login_files *job)
{
    json_auto_t *kept = NULL;
    const char *path;
    json_t *template;

    json_object_foreach (job->login->files, path, template)
        if (login_template_has_token(job->login, template) && take_tokens(job, path, template) < 0)
            return -1;

    size_t current = job->real.count;
    if (((current || job->is_old) && home_files_walk(&job->home, collect_from_backup, job) < 0) ||
        (job->real.count && (home_files_walk(&job->home, overwrite_copy, job) < 0 ||
                             home_files_walk(&job->home, overwrite_original, job) < 0)) ||
        (job->was_logged_in && read_kept(job, &kept) < 0))
        return -1;
    if (job->real.count > current)
        say("overwrote earlier tokens of '%s' in this workspace's home", job->login->name);
    if (job->was_logged_in)
        edit_files(job, kept, false);
    return 0;
}

static int fill(struct login_files *job)
{
    json_auto_t *kept = NULL;

    if (read_kept(job, &kept) < 0)
        return -1;
    edit_files(job, kept, true);
    return 0;
}

static int for_each_login(const struct logins *logins, struct login_files job,
                          int (*step)(struct login_files *))
{
    FOREACH (login, logins) {
        job.login = login;
        job.was_logged_in = false;

        int result = login->files ? step(&job) : 0;
        strv_free(&job.real);
        if (result < 0)
            return fail(
                "the login '%s' in the home %s: %s; fix that, or run `motte homes reset %s`",
                login->name, job.home.path, error_text(), path_name(job.home.path));
    }
    return 0;
}

int home_login_prepare(const struct state *state, const struct logins *logins, const char *path)
{
    if (!path)
        return 0;

    AUTO_FD int lock = -1, fd = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0)
        return fail_errno("cannot open the home %s", path);

    int is_old = home_lock_if_old(path, &lock);
    struct login_files job = {state, .home = {fd, path}, .is_old = is_old > 0};
    /* Logins may share a file, so what one removes must not undo what another has set. */
    if (is_old < 0 || for_each_login(logins, job, remove_stale) < 0 ||
        for_each_login(logins, job, fill) < 0)
        return -1;
    return is_old ? home_mark_current(path) : 0;
}

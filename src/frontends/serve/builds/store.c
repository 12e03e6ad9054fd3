#include "frontends/serve/builds/store.h"

#include "frontends/serve/builds/recipe.h"
#include "frontends/serve/helpers.h"
#include "frontends/serve/server.h"
#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/fs.h"
#include "lib/base/text.h"
#include "lib/os/channel.h"
#include "lib/os/spawn.h"
#include "lib/proto/image_name.h"
#include "supervisor/plan/image.h"

#include <signal.h>
#include <sys/file.h>

#define FOLDER "templates"

/* `value` is the tenant's index. A reply's type is 0, or else its text is an error. */
enum { STORE_SPOOL = 1, STORE_READ, STORE_WRITE, STORE_BUILD };
enum { FD_DOCUMENT, FD_SPOOL, FD_LIFETIME, FD_OUTPUT };

/* The frontend's side */

/* `answer` may be NULL, or gets the descriptor that comes with the reply. */
static int ask_store(int type, const struct tenant *tenant, struct fd_list fds, int *answer)
{
    struct message message = {type, tenant ? (int)(tenant - server.config.tenants) : 0};
    AUTO_MESSAGE_FDS int got[MESSAGE_FDS_MAX] = {-1, -1, -1, -1};

    if (channel_send(server.helpers.template_store, &message, fds.items, fds.count) < 0 ||
        channel_receive(server.helpers.template_store, &message, got) <= 0)
        return fail_errno("cannot reach the store of templates");
    if (message.type)
        return fail("%s", message.text);
    return answer && (*answer = take_fd(got)) < 0 ? fail("the server has no descriptor left") : 0;
}

int template_store_ask_spool(void)
{
    int spool;

    return ask_store(STORE_SPOOL, NULL, (struct fd_list){0}, &spool) < 0 ? -1 : spool;
}

json_t *template_store_read(const struct tenant *tenant)
{
    int file;

    return ask_store(STORE_READ, tenant, (struct fd_list){0}, &file) < 0
               ? NULL
               : json_from_file(file, CATALOG_MAX);
}

int template_store_write(const struct tenant *tenant, const json_t *catalog)
{
    AUTO_FD int file = json_file(catalog);

    return ask_store(STORE_WRITE, tenant, FDS(file), NULL);
}

int template_store_build(const struct tenant *tenant, const json_t *recipe, int spool,
                         int *lifetime_fd, int *output)
{
    AUTO_FD int file = json_file(recipe);
    AUTO_MESSAGE_FDS int ends[] = {-1, -1, -1, -1};

    if (pipe2(ends, O_CLOEXEC) < 0 || pipe2(ends + 2, O_CLOEXEC) < 0 ||
        fcntl(ends[2], F_SETFL, O_NONBLOCK) < 0)
        return fail_errno("cannot start a build");
    if (ask_store(STORE_BUILD, tenant, FDS(file, spool, ends[0], ends[3]), NULL) < 0)
        return -1;
    *lifetime_fd = take_fd(&ends[1]);
    *output = take_fd(&ends[2]);
    return 0;
}

/* The store's side */

static int open_templates(void)
{
    AUTO_FD int made = make_beneath(server.state.fd, FOLDER, S_IRWXU);
    int folder = open_beneath(made, "", O_RDONLY | O_DIRECTORY, 0);

    return folder < 0 ? fail_errno("cannot open the folder of templates") : folder;
}

int template_store_make_spool(void)
{
    AUTO_FD int folder = open_templates();
    int spool = openat(folder, ".", O_TMPFILE | O_RDWR | O_CLOEXEC, S_IRUSR | S_IWUSR);

    return spool < 0 ? fail_errno("cannot make a file for uploads") : spool;
}

static json_t *read_catalog(int folder, const struct tenant *tenant)
{
    AUTO_FREE char *name = xformat("%s.json", tenant->name);
    json_t *catalog;

    if (json_read_at(folder, name, CATALOG_VERSION, &catalog) == 0)
        return catalog;
    return errno == ENOENT
               ? json_pack("{si si s{}}", "version", CATALOG_VERSION, "revision", 0, "templates")
               : NULL;
}

static int name_image(const struct image_store *store, const char *digest, const char *name)
{
    AUTO_IMAGE struct image *image = NULL;

    /* If it is gone, the template says so when it is used, and can still be deleted. */
    return image_open(store, digest, &image) > 0 ? image_set_name(store, name, image) : 0;
}

static int name_images(const struct image_store *store, const struct tenant *tenant,
                       json_t *templates, const struct strv *existing, struct strv *wanted)
{
    const char *name, *tag;
    json_t *tags, *built;

    json_object_foreach (templates, name, tags)
        json_object_foreach (tags, tag, built) {
            const char *digest = json_word(built, "image");

            if (!is_image_digest(digest))
                continue;
            strv_take(wanted, xformat(TEMPLATE_IMAGES ":%.32s.%s", text_after(digest, "sha256:"),
                                      tenant->name));

            const char *added = wanted->items[wanted->count - 1];
            if (!strv_has(existing, added) && name_image(store, digest, added) < 0)
                return -1;
        }
    return 0;
}

static int sweep_images(void *store)
{
    return image_store_sweep(store, NULL);
}

/* This also drops a name that was left by a write that was killed. */
static void drop_other_names(struct image_store *store, const struct tenant *tenant,
                             const struct strv *existing, const struct strv *wanted)
{
    bool has_dropped = false;

    STRV_FOREACH (name, existing) {
        const char *dot = strchr(text_after(name, TEMPLATE_IMAGES ":") ?: "", '.');

        if (dot && text_is(dot + 1, tenant->name) && !strv_has(wanted, name))
            has_dropped |= image_remove_name(store, name) > 0;
    }
    if (has_dropped)
        spawn(&(struct spawn){.function = sweep_images,
                              .name = "motte-sweep",
                              .context = store,
                              .fds = FDS_STANDARD,
                              .keep = FDS(store->fd),
                              .signals = SIGNALS_RESET},
              NULL);
}

static int write_catalog(int folder, const struct tenant *tenant, json_t *catalog)
{
    json_auto_t *stored = flock(folder, LOCK_EX) < 0 ? NULL : read_catalog(folder, tenant);
    json_int_t revision = json_integer_value(json_object_get(stored, "revision"));
    AUTO_FREE char *name = xformat("%s.json", tenant->name);
    AUTO_IMAGE_STORE struct image_store store = IMAGE_STORE_CLOSED;
    AUTO_STRV struct strv existing = {0}, wanted = {0};

    if (!stored || !catalog)
        return fail_context("cannot store the templates");
    if (revision != json_integer_value(json_object_get(catalog, "revision")))
        return fail("another server has just changed the templates; try again");
    json_object_set_new(catalog, "revision", json_integer(revision + 1));
    if (images_open_store(&server.state, &store) < 0 || image_list_names(&store, &existing) < 0 ||
        name_images(&store, tenant, json_object_get(catalog, "templates"), &existing, &wanted) <
            0 ||
        json_write_at(folder, name, catalog) < 0)
        return -1;
    drop_other_names(&store, tenant, &existing, &wanted);
    return 0;
}

struct build_start {
    const struct tenant *tenant;
    json_t *recipe;
    int spool;
};

static int be_build(void *context)
{
    const struct build_start *start = context;

    if (helpers_end_with_stdin() < 0)
        return -1;
    recipe_follow(start->tenant, start->recipe, start->spool);
}

static int start_build(const struct tenant *tenant, json_t *recipe, const int fds[])
{
    struct spawn child = {.function = be_build,
                          .name = "motte-build",
                          .context = &(struct build_start){tenant, recipe, fds[FD_SPOOL]},
                          .fds = FDS(fds[FD_LIFETIME], fds[FD_OUTPUT], fds[FD_OUTPUT]),
                          .keep = FDS(server.state.fd, fds[FD_SPOOL]),
                          .group = GROUP_NEW_SESSION,
                          .signals = SIGNALS_RESET};

    return !recipe || spawn(&child, NULL) < 0 ? fail_context("cannot start a build") : 0;
}

static int serve_request(const struct message *request, int fds[],
                         struct message *reply __attribute__((unused)), int *answer)
{
    json_auto_t *document =
        fds[FD_DOCUMENT] < 0 ? NULL : json_from_file(take_fd(&fds[FD_DOCUMENT]), CATALOG_MAX);
    AUTO_FD int folder = open_templates();

    if (folder < 0 || (size_t)request->value >= server.config.tenant_count)
        return -1;

    const struct tenant *tenant = &server.config.tenants[request->value];
    if (request->type == STORE_SPOOL)
        return *answer = template_store_make_spool();
    if (request->type == STORE_WRITE)
        return write_catalog(folder, tenant, document);
    if (request->type == STORE_BUILD)
        return start_build(tenant, document, fds);

    json_auto_t *catalog = read_catalog(folder, tenant);
    return catalog ? *answer = json_file(catalog) : -1;
}

void template_store_main(int channel)
{
    signal(SIGCHLD, SIG_IGN);
    helpers_answer_requests(channel, serve_request);
}

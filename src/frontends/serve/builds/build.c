#include "frontends/serve/builds/build.h"

#include "frontends/serve/admission.h"
#include "frontends/serve/builds/catalog.h"
#include "frontends/serve/builds/spool.h"
#include "frontends/serve/builds/store.h"
#include "frontends/serve/message.h"
#include "frontends/serve/reply.h"
#include "frontends/serve/routes.h"
#include "frontends/serve/server.h"
#include "frontends/serve/snapshots.h"
#include "lib/base/alloc.h"
#include "lib/base/clock.h"
#include "lib/base/fs.h"
#include "lib/base/text.h"
#include "lib/http/query.h"

#include <sys/param.h>

enum {
    BUILD_MS = 60 * 60 * 1000, /* to wait for its steps, to run them, and to be remembered */
    BUILDS_KEPT = 32,          /* of a tenant, that are not running */
    AWAITED_S = 3,
    STEPS_MAX = 200,
    LOG_BYTES_MAX = 1 << 20,
    LOG_ENTRY_BYTES = 100, /* beside its text */
    LOG_PAGE = 100,
    OUTPUT_LINE_MAX = 1 << 20,
};

enum build_phase { BUILD_WAITING, BUILD_RUNNING, BUILD_READY, BUILD_FAILED };

struct client_build {
    struct task task;
    enum build_phase phase;
    struct tenant *tenant;
    struct template_reference reference;
    struct strv tags;
    char id[37];
    struct spool *spool; /* while it waits */
    int lifetime_fd;
    struct shared_wait sharing; /* of its result */
    struct watch output;
    struct buffer printed; /* the start of a line */
    json_t *log, *reason;
    size_t log_bytes;
    int64_t awaited_until; /* once it has ended: its client may yet ask for the result */
    TAILQ_ENTRY(client_build) in_all;
};

static TAILQ_HEAD(, client_build) builds = TAILQ_HEAD_INITIALIZER(builds); /* oldest first */

#define BUILDS_FOREACH(item, owner)                                   \
    for (struct client_build * (item) = TAILQ_FIRST(&builds); (item); \
         (item) = TAILQ_NEXT(item, in_all))                           \
        if ((item)->tenant == (owner))

static json_t *time_now(void)
{
    struct timespec now;

    clock_gettime(CLOCK_REALTIME, &now);
    return message_time(now);
}

static void add_to_log(struct client_build *build, const char *level, const char *text)
{
    bool was_full = build->log_bytes > LOG_BYTES_MAX;

    build->log_bytes += strlen(text) + LOG_ENTRY_BYTES;
    if (was_full && text_is(level, "info"))
        return;
    if (!was_full && build->log_bytes > LOG_BYTES_MAX)
        text = "the log is full, so the rest of the output is left out";
    json_array_append_new(build->log, json_pack("{so ss so}", "timestamp", time_now(), "level",
                                                level, "message", json_bytes(text)));
}

static void release(struct client_build *build)
{
    spool_release(take(&build->spool));
    shared_cancel(&build->sharing);
    fd_close(&build->lifetime_fd);
    loop_unwatch(&build->output);
    buffer_free(&build->printed);
}

static void forget(struct client_build *build)
{
    release(build);
    loop_remove(&build->task);
    TAILQ_REMOVE(&builds, build, in_all);
    strv_free(&build->tags);
    json_decref(build->log);
    json_decref(build->reason);
    free(build);
}

void builds_end_all(void)
{
    for (struct client_build *build = TAILQ_FIRST(&builds), *next; build; build = next) {
        next = TAILQ_NEXT(build, in_all);
        forget(build);
    }
}

void builds_follow_config(void)
{
    for (struct client_build *build = TAILQ_FIRST(&builds), *next; build; build = next) {
        next = TAILQ_NEXT(build, in_all);
        build->tenant = config_same_tenant(&server.config, build->tenant);
        if (!build->tenant || !build->tenant->builds.template)
            forget(build);
    }
    spools_follow_config();
}

/* With an error, unless `step` is NULL. */
static void conclude(struct client_build *build, const char *step)
{
    if (step) {
        AUTO_FREE char *message = text_escape(error_text());

        add_to_log(build, "error", message);
        build->reason = json_pack("{so ss}", "message", json_bytes(message), "step", step);
    }
    build->phase = step ? BUILD_FAILED : BUILD_READY;
    build->awaited_until = loop_now() + (int64_t)AWAITED_S * NS_PER_S;
    release(build);
    task_set_timeout(&build->task, BUILD_MS);
}

static void take_result(struct client_build *build, const char *line)
{
    json_auto_t *result = json_loads(line, 0, NULL);

    if (!result || json_object_get(result, "error")) {
        (void)fail("%s", result ? json_word(result, "error") : "the build's result is too large");
        conclude(build, json_word(result, "step"));
        return;
    }
    json_object_update_new(result, json_pack("{ss ss so}", "name", build->reference.name, "buildID",
                                             build->id, "createdAt", time_now()));
    json_object_del(result, "manifest"); /* its parent's */
    if (catalog_add(build->tenant, result, &build->tags, &build->sharing, &build->task) < 0)
        conclude(build, "finalize");
    else if (build->sharing.job)
        add_to_log(build, "info", "copying the template to the shared store");
    else
        conclude(build, NULL);
}

static void read_lines(struct client_build *build)
{
    while (build->phase == BUILD_RUNNING && !build->sharing.job) {
        struct span held = buffer_span(&build->printed);
        const char *end = memchr(held.data, '\n', held.length);

        if (!end && held.length < OUTPUT_LINE_MAX)
            return;

        size_t length = end ? (size_t)(end - held.data) : held.length;
        AUTO_FREE char *line = xstrndup(held.data, length);
        buffer_take(&build->printed, length + !!end);
        if (*line == '{')
            take_result(build, line);
        else
            add_to_log(build, "info", text_after(line, "motte: ") ?: line);
    }
}

static void run(struct task *task)
{
    enum { READ_BYTES = 16 << 10 };
    struct client_build *build = (struct client_build *)task;

    if (task_timed_out(task) && build->phase != BUILD_RUNNING) {
        forget(build);
    } else if (task_timed_out(task)) {
        (void)fail("the build took more than %d minutes", BUILD_MS / 60000);
        conclude(build, "finalize");
    } else if (build->sharing.job) {
        int has_ended = shared_poll(&build->sharing, NULL);

        if (has_ended)
            conclude(build, has_ended < 0 ? "finalize" : NULL);
    } else if (build->phase == BUILD_RUNNING && build->output.readable) {
        ssize_t got =
            read(build->output.fd, buffer_reserve(&build->printed, READ_BYTES), READ_BYTES);

        if (got > 0) {
            build->printed.end += (size_t)got;
            read_lines(build);
            loop_wake(task);
        } else if (got < 0 && errno == EAGAIN) {
            build->output.readable = false;
        } else {
            (void)fail("the build's process was killed");
            conclude(build, "finalize");
        }
    }
}

static size_t count_running(const struct tenant *tenant)
{
    size_t count = 0;

    BUILDS_FOREACH(build, tenant)
    count += build->phase == BUILD_RUNNING;
    return count;
}

static struct amounts needs_of_build(const struct tenant *tenant)
{
    return tenant_template(tenant, tenant->builds.template)->needs;
}

struct amounts builds_reserved(void)
{
    struct amounts reserved = {0};
    const struct client_build *build;

    TAILQ_FOREACH (build, &builds, in_all)
        if (build->phase == BUILD_RUNNING)
            reserved = amounts_add(reserved, needs_of_build(build->tenant), 1);
    return reserved;
}

bool builds_are_under_way(void)
{
    const struct client_build *build;

    TAILQ_FOREACH (build, &builds, in_all)
        if (build->phase <= BUILD_RUNNING || loop_now() < build->awaited_until)
            return true;
    return false;
}

static void forget_oldest(const struct tenant *tenant)
{
    struct client_build *oldest = NULL;
    size_t count = 0;

    BUILDS_FOREACH(build, tenant)
    if (build->phase != BUILD_RUNNING && !count++)
        oldest = build;
    if (count >= BUILDS_KEPT)
        forget(oldest);
}

/* A client uploads its files to a template, so the builds of one that are waiting share them. */
static struct spool *find_spool(const struct tenant *tenant, const char *name)
{
    BUILDS_FOREACH(build, tenant)
    if (build->spool && text_is(build->reference.name, name))
        return build->spool;
    return NULL;
}

static int check_name(struct peer *peer, const char *name)
{
    if (!peer->request.tenant->builds.template)
        return refuse(peer, FORBIDDEN,
                      "this key may not build templates; the operator allows that with `builds`");
    if (tenant_template(peer->request.tenant, name))
        return refuse(peer, CONFLICT, "the template %s is the operator's; choose another name",
                      name);
    if (snapshots_have_name(peer->request.tenant, name))
        return refuse(peer, CONFLICT, "the name %s is taken by a snapshot; choose another", name);
    if (text_is(name, "tags") || text_is(name, "aliases"))
        return fail("a template cannot be called %s, which the API uses; choose another name",
                    name);
    return 0;
}

int builds_request(struct peer *peer)
{
    const json_t *request = peer->request.message;
    struct tenant *tenant = peer->request.tenant;
    struct template_reference reference;
    AUTO_STRV struct strv tags = {0};

    if (template_reference_parse(
            json_word(request, json_object_get(request, "name") ? "name" : "alias"), &reference) <
            0 ||
        check_name(peer, reference.name) < 0 ||
        catalog_read_tags(json_object_get(request, "tags"), &tags) < 0 ||
        admission_admit(peer, needs_of_build(tenant)) < 0)
        return -1;
    if (*reference.tag || !tags.count)
        strv_add_once(&tags, *reference.tag ? reference.tag : DEFAULT_TAG);
    forget_oldest(tenant);

    struct spool *spool = spool_hold(find_spool(tenant, reference.name), tenant);
    if (!spool)
        return refuse_as(peer, BROKEN);

    struct client_build *build = xalloc(sizeof *build);
    const struct token token = registration_make_id();
    const char *random = token.text;
    *build = (struct client_build){.tenant = tenant,
                                   .reference = reference,
                                   .tags = tags,
                                   .spool = spool,
                                   .lifetime_fd = -1,
                                   .output.fd = -1,
                                   .log = json_array()};
    tags = (struct strv){0};
    snprintf(build->id, sizeof build->id, "%.8s-%.4s-4%.3s-8%.3s-%.12s", random, random + 8,
             random + 12, random + 15, random + 18);
    TAILQ_INSERT_TAIL(&builds, build, in_all);
    loop_add(&build->task, run);
    task_set_timeout(&build->task, BUILD_MS);
    return reply_json(peer, ACCEPTED,
                      json_pack("{ss ss sb s[s] s[s] so}", "templateID", reference.name, "buildID",
                                build->id, "public", false, "names", reference.name, "aliases",
                                reference.name, "tags", json_bytes_list(build->tags.items)));
}

int builds_offer_upload(struct peer *peer)
{
    char **parts = peer->request.parts.items;
    struct spool *spool = find_spool(peer->request.tenant, parts[0]);

    return spool ? spool_offer(spool, peer, parts[1])
                 : refuse_missing(peer, NOT_FOUND, "no build of %.64s is waiting for files",
                                  parts[0]);
}

static struct client_build *find_build(struct peer *peer)
{
    char **parts = peer->request.parts.items;

    BUILDS_FOREACH(build, peer->request.tenant)
    if (text_is(build->reference.name, parts[0]) && text_is(build->id, parts[1]))
        return build;
    (void)refuse_missing(
        peer, NOT_FOUND,
        "there is no build %.64s of %.64s; a build is forgotten after an hour, and when "
        "the server restarts",
        parts[1], parts[0]);
    return NULL;
}

static int check_recipe(struct peer *peer)
{
    const json_t *recipe = peer->request.message, *steps = json_object_get(recipe, "steps");

    if (json_is_object(json_object_get(recipe, "fromImageRegistry")))
        return refuse(
            peer, NOT_OFFERED,
            "motte takes no registry's login from a client; the operator can pull the image");
    if (!*json_word(recipe, "fromImage") == !*json_word(recipe, "fromTemplate"))
        return fail("a build needs one of fromImage and fromTemplate");
    if ((steps && !json_is_array(steps)) || json_array_size(steps) > STEPS_MAX)
        return fail("`steps` takes a list of at most %d", STEPS_MAX);
    if (count_running(peer->request.tenant) >= peer->request.tenant->builds.at_once)
        return refuse(peer, TOO_MANY, "this key may run %ju builds at once",
                      (uintmax_t)peer->request.tenant->builds.at_once);
    /* A server that drains finishes the builds that it has agreed to. */
    return server.drain == DRAIN_WAITING
               ? 0
               : admission_admit(peer, needs_of_build(peer->request.tenant));
}

static json_t *find_parent(struct peer *peer)
{
    const char *named = json_word(peer->request.message, "fromTemplate");
    json_t *built;
    const struct box_template *template =
        catalog_find(peer, *named ? named : peer->request.tenant->builds.template, &built);

    return !template ? NULL
                     : built ?: json_pack("{ss ss ss* ss*}", "name", template->name, "template",
                                          template->name, "start", *named ? template->start : NULL,
                                          "ready", *named ? template->ready : NULL);
}

int builds_start(struct peer *peer)
{
    struct client_build *build = find_build(peer);
    json_t *recipe = peer->request.message;
    int output;

    if (build && build->phase != BUILD_WAITING)
        return refuse(peer, CONFLICT, "that build has been started already");
    if (!build || check_recipe(peer) < 0 ||
        json_object_set_new(recipe, "parent", find_parent(peer)) < 0)
        return -1;
    if (!*json_word(recipe, "fromImage"))
        json_object_del(recipe, "fromImage");
    json_object_set(recipe, "uploads", build->spool->uploads);
    if (template_store_build(build->tenant, recipe, build->spool->fd, &build->lifetime_fd,
                             &output) < 0)
        return refuse_as(peer, BROKEN);
    spool_release(take(&build->spool));
    build->phase = BUILD_RUNNING;
    task_set_timeout(&build->task, BUILD_MS);
    if (loop_watch(&build->output, output, &build->task) < 0) {
        (void)fail_errno("cannot follow the build");
        conclude(build, "base");
    }
    return reply_json(peer, ACCEPTED, json_object());
}

int builds_show_status(struct peer *peer)
{
    static const char *const statuses[] = {"waiting", "building", "ready", "error"};
    json_auto_t *query = query_object(peer->request.query), *page = json_array();
    const struct client_build *build = query ? find_build(peer) : NULL;

    if (!build)
        return -1;
    for (size_t i = strtoul(json_word(query, "logsOffset"), NULL, 10);
         i < json_array_size(build->log) && json_array_size(page) < LOG_PAGE; i++)
        json_array_append(page, json_array_get(build->log, i));
    return reply_json(peer, OK,
                      json_pack("{ss ss ss s[] sO sO*}", "templateID", build->reference.name,
                                "buildID", build->id, "status", statuses[build->phase], "logs",
                                "logEntries", page, "reason", build->reason));
}

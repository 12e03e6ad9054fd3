#include "builder/steps.h"

#include "boundary/boundary.h"
#include "builder/screening.h"
#include "builder/step_box.h"
#include "image/lookup.h"
#include "lib/base/alloc.h"
#include "lib/base/path.h"
#include "lib/base/text.h"
#include "lib/os/program.h"
#include "lib/proto/copy.h"
#include "lib/proto/image_name.h"
#include "lib/proto/init.h"

/* The cache */

enum { STEP_IS_UNSTEADY = STEP_WAS_DENIED + 1 }; /* its files changed meanwhile */

struct build_step {
    json_t *inputs; /* all that decides its result, but for the image that it builds on */
    /* Fills the layer. Returns 0, -1, STEP_WAS_DENIED or STEP_IS_UNSTEADY. */
    int (*make)(const struct build_step *step);
    const void *details;
    bool is_auxiliary; /* to another step, and so not worth a note */
    bool keeps_times;  /* its layer must not be taken for one that differs only in those */

    struct builder *builder;
    const struct image *parent;
    struct layer layer;
};

/* A name means the same under two policies, unless one pins its address or trusts other roots. */
static json_t *describe_network(const struct builder *builder)
{
    json_t *list = json_bytes_list(builder->policy->roots.items);

    FOREACH (rule, builder->allow)
        if (rule->address || text_is(rule->host, LOCALHOST)) /* which is never seen to be denied */
            json_array_append_new(list, json_pack("[ss?]", rule_text(rule).text, rule->address));
    return list;
}

/* apt-get update succeeds even if it is denied. Such a result holds only under the same rules. */
static struct hash key_if_denied(const struct builder *builder, const char *key)
{
    const struct policy rules = {.rules = {*builder->allow, builder->policy->rules.deny}};
    json_auto_t *described = policy_describe(&rules);
    AUTO_FREE char *network =
        allocated(json_dumps(json_object_get(json_object_get(described, "sandbox"), "network"), 0));
    AUTO_FREE char *text = xformat("%s %s", key, network);

    return hash_bytes(text, strlen(text));
}

static int recall(const struct builder *builder, const char *key, struct image **image)
{
    if (builder->ignores_cache)
        return 0;
    return image_recall(&builder->store, key, image)
               ?: image_recall(&builder->store, key_if_denied(builder, key).hex, image);
}

/* A step that wrote nothing adds no layer, of which an image can have only so many. */
static int make_image(struct build_step *step, const char *key, struct image **image)
{
    const struct image_store *store = &step->builder->store;
    int made = layer_begin(store, &step->layer) < 0 ? -1 : step->make(step);

    if (made < 0 || layer_commit(&step->layer, step->keeps_times) < 0 ||
        image_derive(store, step->parent, step->layer.files ? &step->layer : NULL, NULL, image) < 0)
        return -1;
    if (made == STEP_IS_UNSTEADY)
        return 0;
    return image_remember(store, made ? key_if_denied(step->builder, key).hex : key, *image);
}

/* Takes the step's inputs. Of several builds that need the same step, one runs it. */
static int take_step(struct builder *builder, struct build_step step, const struct image **files)
{
    json_auto_t *inputs =
        json_pack("[s o s*]", (*files)->digest, step.inputs, builder->cache_scope);
    AUTO_FREE char *text = allocated(json_dumps(inputs, JSON_COMPACT | JSON_SORT_KEYS));
    struct hash key = hash_bytes(text, strlen(text)); /* since a variable may be a secret */
    AUTO_IMAGE struct image *image = NULL;
    int found = recall(builder, key.hex, &image);
    AUTO_FD int claim = found ? -1 : image_store_claim(&builder->store, key.hex);

    if (!found)
        found = claim < 0 ? -1 : recall(builder, key.hex, &image);
    if (found > 0 && !step.is_auxiliary)
        builder_note(builder, "is in the cache");
    if (!found) {
        step.builder = builder;
        step.parent = *files;
        step.layer = (struct layer)LAYER_CLOSED;
        found = make_image(&step, key.hex, &image);
        layer_close(&step.layer);
    }
    if (found >= 0)
        *files = builder_hold(builder, take(&image));
    return found < 0 ? -1 : 0;
}

/* It borrows from the builder, and grants nothing but the build's network. */
static struct policy step_policy(const struct builder *builder, bool has_network)
{
    struct policy policy = {.inputs = INPUTS_NONE, .limits = builder->limits};

    if (has_network) {
        policy.rules = (struct rule_set){*builder->allow, builder->policy->rules.deny};
        policy.roots = builder->policy->roots;
    }
    policy.setup.args = builder->policy->setup.args; /* for the record to redact */
    policy.records_no_content = builder->policy->records_no_content;
    return policy;
}

/* Commands */

static int mount_for_command(void *context, struct mount_plan *mounts)
{
    const struct build_step *step = context;
    const struct command_step *command = step->details;

    mounts->kept_layer = &step->layer;
    if (command->script)
        mount_plan_add(mounts, MOUNT_TEXT, STEP_SCRIPT_PATH, command->script);
    return 0;
}

static void add_sudo(const struct command_step *command, struct strv *argv)
{
    AUTO_STRV struct strv account = {0};

    strv_split(&account, command->user ?: "", ":");
    strv_split(argv, GUEST_BIN "/sudo --no-caller -E", " ");
    if (!strv_get(command->variables, "HOME"))
        strv_add(argv, "-H");
    strv_take(argv, xformat("--chdir=%s", command->directory));
    for (size_t i = 0; i < account.count && i < 2; i++)
        strv_take(argv, xformat("--%s=%s", i ? "group" : "user", account.items[i]));
    strv_add(argv, "--");
}

static int drop_temporary(const struct build_step *step, const char *path)
{
    const struct command_step *command = step->details;
    AUTO_FREE char *above = path_parent(path), *real = image_find_folder(command->root, above);
    AUTO_FREE char *in_layer = xformat(LAYER_ROOT "%s", real ?: above);
    AUTO_FD int folder = open_beneath(step->layer.hold, in_layer, O_PATH | O_DIRECTORY, 0);

    if (folder >= 0 && remove_tree(folder, path_name(path)) < 0)
        return fail_errno("cannot drop what the step wrote in %.200s", path);
    return 0;
}

static int make_by_command(const struct build_step *step)
{
    const struct command_step *command = step->details;
    struct policy policy = step_policy(step->builder, !command->is_offline);
    AUTO_STRV struct strv argv = {0};

    policy.boundary = step->builder->policy->boundary;
    policy.root = policy.is_build_step = true;
    policy.image = command->root->digest;
    policy.env_set = *command->variables;
    add_sudo(command, &argv);
    STRV_FOREACH (word, &command->argv)
        strv_add(&argv, word);

    int result = step_box_run(step->builder, (struct internal_box){.policy = &policy,
                                                                   .argv = argv.items,
                                                                   .directory = "/",
                                                                   .is_quiet = true,
                                                                   .add_mounts = mount_for_command,
                                                                   .context = (void *)step});
    if (result < 0)
        return -1;
    STRV_FOREACH (path, &command->temporary)
        if (drop_temporary(step, path) < 0)
            return -1;
    return result;
}

int step_run_command(struct builder *builder, const struct command_step *step,
                     const struct image **files)
{
    json_t *inputs =
        json_pack("[s s o o o o o o o]", "command", step->root->digest,
                  json_bytes_list(step->argv.items), json_bytes_list(step->variables->items),
                  json_bytes(step->user ?: ""), json_bytes(step->directory),
                  json_bytes(step->script ?: ""), json_bytes_list(step->temporary.items),
                  step->is_offline ? json_null() : describe_network(builder));

    return take_step(
        builder, (struct build_step){inputs, make_by_command, step, .keeps_times = true}, files);
}

int step_run_script(struct builder *builder, const char *script, const char *first,
                    const char *second, const struct image **files)
{
    AUTO_STRV struct strv variables = {0};
    AUTO_COMMAND_STEP struct command_step step = {*files, &variables, NULL, "/",
                                                  .is_offline = true};

    strv_set(&variables, "PATH", STEP_DEFAULT_PATH);
    for (const char **word = (const char *[]){"/bin/sh", "-ec", script, "sh", first, second, NULL};
         *word; word++)
        strv_add(&step.argv, *word);
    return step_run_command(builder, &step, files);
}

void command_step_free(struct command_step *step)
{
    strv_free(&step->argv);
    strv_free(&step->temporary);
}

/* Copies */

struct checked_copy {
    const struct copy_step *copy;
    const struct screening *screening;
    struct fingerprint print; /* of the sources, if they are the host's */
};

/* For a step whose box has the host's programs. */
static void mount_target(const struct build_step *step, struct mount_plan *mounts)
{
    struct mount *target = mount_plan_add(mounts, MOUNT_IMAGE, COPY_TARGET_PATH, NULL);

    target->image = step->parent;
    target->writable = true;
    mounts->kept_layer = &step->layer;
}

static int mount_for_copy(void *context, struct mount_plan *mounts)
{
    const struct build_step *step = context;
    const struct copy_step *copy = ((const struct checked_copy *)step->details)->copy;
    AUTO_FREE char *program = own_program("motte-copy");
    AUTO_FREE char *request = allocated(json_dumps(copy->request, 0));

    if (!program)
        return -1;
    boundary_add_own(mounts, COPY_PROGRAM_PATH, program);
    mount_plan_add(mounts, MOUNT_TEXT, COPY_REQUEST_PATH, request);
    if (copy->image)
        mount_plan_add(mounts, MOUNT_IMAGE, COPY_SOURCE_PATH, NULL)->image = copy->image;
    mount_target(step, mounts);
    return 0;
}

static int run_copier(const struct build_step *step, const struct checked_copy *checked)
{
    const struct copy_step *copy = checked->copy;
    struct policy policy = step_policy(step->builder, false);
    const char *argv[] = {COPY_PROGRAM_PATH, copy->image ? COPY_SOURCE_PATH : copy->folder, NULL};
    AUTO_FD int answer = memory_file("", 0);
    char error[ERROR_MAX / 2] = "";

    if (answer < 0)
        return fail_errno("cannot make a file in memory");
    if (copy->folder) {
        policy.inputs = INPUTS_READ_ONLY;
        policy.hide = checked->screening->hide;
        policy.show = checked->screening->show;
    }
    if (step_box_run(step->builder, (struct internal_box){.policy = &policy,
                                                          .argv = (char *const *)argv,
                                                          .output = answer,
                                                          .workspace = copy->folder,
                                                          .add_mounts = mount_for_copy,
                                                          .context = (void *)step}) == 0)
        return 0;
    if (pread(answer, error, sizeof error - 1, 0) <= 0)
        return -1;
    /* The builder has found it on the host. */
    if (copy->folder && text_after(error, "there is no "))
        return fail("%s, because it is hidden from boxes or has secrets", error);
    return fail("%s", error);
}

static int make_by_copy(const struct build_step *step)
{
    const struct checked_copy *checked = step->details;
    struct fingerprint after;

    fingerprint_wait_for_tick(&checked->print);
    if (run_copier(step, checked) < 0 || screening_fingerprint(checked->copy, &after) < 0)
        return -1;
    return text_is(after.hash.hex, checked->print.hash.hex) ? 0 : STEP_IS_UNSTEADY;
}

/* A file that was only touched is copied again, but gives the same image for the later steps. */
int step_copy(struct builder *builder, const struct copy_step *step, const struct image **files)
{
    SCOPED(screening_free) struct screening screening = {0};
    struct checked_copy checked = {step, &screening};

    if ((step->folder && screening_plan(builder, step->folder, &screening) < 0) ||
        screening_fingerprint(step, &checked.print) < 0)
        return -1;

    json_t *inputs =
        json_pack("[s O s? s o]", "copy", step->request, step->image ? step->image->digest : NULL,
                  checked.print.hash.hex,
                  step->folder ? screening_describe(builder, &screening) : json_null());
    return take_step(
        builder,
        (struct build_step){inputs, make_by_copy, &checked,
                            .is_auxiliary = json_object_get(step->request, "replaces")},
        files);
}

int step_make_folder(struct builder *builder, const char *path, const struct image **files)
{
    AUTO_FREE char *found = image_find_folder(*files, path), *folder = xformat("%s/", path);
    AUTO_COPY_STEP struct copy_step step = {.request = json_pack("{so}", "to", json_bytes(folder))};

    return found ? 0 : step_copy(builder, &step, files);
}

void copy_step_free(struct copy_step *step)
{
    json_decref(step->request);
}

/* Downloads */

static int check_download(int file, const struct download *download)
{
    struct sha256_ctx context;
    uint8_t block[1 << 16];
    off_t offset = 0;

    sha256_init(&context);
    for (ssize_t got; (got = pread(file, block, sizeof block, offset)) > 0; offset += got)
        sha256_update(&context, (size_t)got, block);

    struct hash found = hash_finish(&context);
    if (!text_is(found.hex, strchr(download->checksum, ':') + 1))
        return fail("the download has the checksum sha256:%s, and should have %s", found.hex,
                    download->checksum);
    return 0;
}

static int mount_for_download(void *context, struct mount_plan *mounts)
{
    mount_target(context, mounts);
    return 0;
}

static int make_by_download(const struct build_step *step)
{
    const struct download *download = step->details;
    struct policy policy = step_policy(step->builder, true);
    AUTO_FREE char *curl = system_program("curl");
    AUTO_FREE char *inside = path_join(COPY_TARGET_PATH, download->name);
    AUTO_FREE char *outside = path_join(LAYER_ROOT, download->name);
    const char *argv[] = {curl, "-gfsSL", "-o", inside, "--", download->url, NULL};

    if (!curl)
        return fail("adding a URL needs curl; install it, as with `sudo apt install curl`");
    if (step_box_run(step->builder, (struct internal_box){.policy = &policy,
                                                          .argv = (char *const *)argv,
                                                          .is_quiet = true,
                                                          .add_mounts = mount_for_download,
                                                          .context = (void *)step}) < 0)
        return -1;

    AUTO_FD int file = open_beneath(step->layer.hold, outside, O_RDONLY | O_NONBLOCK, 0);
    if (file < 0 || fchmod(file, 0600) < 0) /* as in Docker */
        return fail_errno("cannot read the download");
    return download->checksum ? check_download(file, download) : 0;
}

int step_download(struct builder *builder, const struct download *download,
                  const struct image **image)
{
    if (download->checksum && !is_image_digest(download->checksum))
        return fail("--checksum must be sha256: and 64 hexadecimal digits");
    if (builder_configure(builder, NULL, NULL, image) < 0)
        return -1;

    json_t *inputs = json_pack("[s o s? o]", "download", json_bytes(download->url),
                               download->checksum, describe_network(builder));
    return take_step(builder, (struct build_step){inputs, make_by_download, download}, image);
}

#include "supervisor/plan/image.h"

#include "boundary/boundary.h"
#include "box/paths.h"
#include "guest/vm/layout.h"
#include "lib/base/error.h"
#include "lib/base/path.h"

#include <string.h>

static int find_source(const struct policy *policy, const struct state *state,
                       const char *workspace, const char *path, char **real)
{
    SCOPED(mount_plan_free) struct mount_plan unused = {0};
    AUTO_STRV struct strv links = {0};

    errno = ENOENT;
    if (*path != '/' || !(*real = paths_resolve(&unused, path, &links)))
        return fail("%s; an image is %s", strerror(errno),
                    caps_of(policy)->runs == RUNS_DISK
                        ? "a raw or qcow2 disk for this boundary"
                        : "a name such as python:3.12, a folder, or a file such as `docker "
                          "save -o FILE` writes");
    if (path_within(*real, state->path) || path_within(state->path, *real))
        return fail("it overlaps motte's state folder, which no box may see");
    STRV_FOREACH (folder, &policy->exposed)
        if (paths_check_links(&links, *real, folder) < 0)
            return -1;
    return paths_check_links(&links, *real, workspace);
}

/* A vm's image is its guest's disk, and the container around it has the host's system folders. */
static int add_disk(const struct policy *policy, const struct state *state, const struct run *run,
                    struct mount_plan *mounts)
{
    AUTO_FREE char *real = NULL;

    if (find_source(policy, state, run->workspace, policy->image, &real) < 0)
        return fail_context("image %s", policy->image);
    boundary_add_own(mounts, VM_DISK_PATH, real);
    return 0;
}

int images_open_store(const struct state *state, struct image_store *store)
{
    struct identity identity;

    return identity_choose(&identity) < 0
               ? -1
               : image_store_open(state, identity.host_uid, identity.host_gid, store);
}

static const char *image_reference(const struct policy *policy)
{
    return policy->setup.result ?: policy->setup.built ?: policy->image;
}

int image_open_given(const struct policy *policy, const struct state *state, const char *workspace,
                     const struct image_store *store, struct image **image)
{
    const char *reference = image_reference(policy), *tag;
    AUTO_FREE char *path = NULL, *real = NULL;

    if (*reference != '/')
        return image_open(store, reference, image)
                   ?: fail("it is not in the image store; `motte image list` shows what is");
    path = image_split_tag(reference, &tag);
    return find_source(policy, state, workspace, path, &real) < 0
               ? -1
               : image_open_path(store, real, tag, image);
}

/*
 * A login shell's /etc/profile resets PATH. This comes first of the scripts that it then runs, so
 * the others can still add to it.
 */
static void add_profile(struct mount_plan *mounts)
{
    mount_plan_add(mounts, MOUNT_TEXT, "/etc/profile.d/00-motte-path.sh",
                   "export PATH=\"${" LOGIN_PATH_VARIABLE ":-$PATH}\"\n");
}

int image_plan(const struct policy *policy, const struct state *state, const struct run *run,
               struct mount_plan *mounts)
{
    AUTO_IMAGE_STORE struct image_store store = IMAGE_STORE_CLOSED;

    if (!policy_has_image(policy))
        return 0;
    if (setup_is_given(&policy->setup) && !policy->setup.built && !policy->setup.result)
        return fail("this command cannot run the policy's `setup`");
    if (caps_of(policy)->runs == RUNS_DISK)
        return add_disk(policy, state, run, mounts);
    if (policy->execute.count)
        return fail("`execute` names programs on the host, but an image has its own programs; use "
                    "only one of the two");
    if (images_open_store(state, &store) < 0 ||
        image_open_given(policy, state, run->workspace, &store, &mounts->image) < 0)
        return fail_context("image %s", image_reference(policy));
    if (!policy->is_build_step)
        add_profile(mounts);
    return 0;
}

void images_describe(const struct run_context *context, json_t *layers)
{
    json_auto_t *of_tools = json_object();

    PLANS_FOREACH (plan, context)
        if (plan->mounts.image)
            json_object_set_new(plan->tool ? of_tools : layers,
                                plan->tool ? plan->tool->tool->name : "image",
                                json_incref(plan->mounts.image->facts));
    if (json_object_size(of_tools))
        json_object_set(layers, "tool_images", of_tools);
}

/*
 * A fresh home is an overlay on the image's, so nothing is copied. A kept home cannot be the upper
 * layer of one, since several boxes may have it at once. That overlay is then mounted elsewhere,
 * and the kept home gets a link to each thing that it lacks, for the time of the run.
 */
#include "supervisor/plan/image_home.h"

#include "box/accounts.h"
#include "image/lookup.h"
#include "lib/base/alloc.h"
#include "lib/base/path.h"
#include "lib/base/text.h"

#define OVERLAY_PATH "/.motte/image-home"

enum { LINKS_MAX = 256, MERGED_FOLDERS_MAX = 64 };

static char *find_image_home(const struct image *image)
{
    const char *set = image_variable(image, "HOME");
    AUTO_FREE char *named =
        set ? xstrdup(set) : accounts_home(image, json_word(image->config, "User"));
    AUTO_FREE char *real = named ? image_find_folder(image, named) : NULL;

    return real && !text_is(real, "/") ? take(&real) : NULL;
}

char *image_directory(const struct box_plan *plan)
{
    const struct image *image = plan->mounts.image;
    const char *named = image ? json_word(image->config, "WorkingDir") : "";
    AUTO_FREE char *real = *named ? image_find_folder(image, named) : NULL;
    const struct mount *mount = real ? mount_plan_find(&plan->mounts, real) : NULL;

    if (!mount || mount->kind == MOUNT_FOLDER)
        return take(&real);

    /* The box has its own /tmp, say, with none of the image's folders in it. */
    AUTO_FREE char *home = find_image_home(image);
    bool is_over_home =
        home && text_is(mount->path, home) && text_is(mount->path, plan->boundary.home);
    return mount->kind == MOUNT_SCRATCH && (text_is(mount->path, real) || is_over_home)
               ? take(&real)
               : NULL;
}

struct home_links {
    struct box_plan *plan;
    const char *source;
    struct strv folders; /* in the home, that are merged; it grows while it is read */
    struct strv links;
};

/* What is written through a link is not kept, so no link may stand for a folder of settings. */
static bool is_for_settings(const struct policy *policy, const char *path)
{
    static const char *const shared[] = {".cache", ".config", ".local/bin", ".local/share",
                                         ".local/state"};

    for (size_t i = 0; i < COUNT(shared); i++)
        if (path_within(shared[i], path))
            return true;
    FOREACH (dotfile, &policy->dotfiles)
        if (path_within(dotfile->path, path))
            return true;
    return false;
}

static bool holds_mount(const struct mount_plan *mounts, const char *path)
{
    FOREACH (mount, mounts)
        if (path_within(mount->path, path))
            return true;
    return false;
}

static void consider_entry(struct home_links *job, const char *path)
{
    const struct box_plan *plan = job->plan;
    AUTO_FREE char *in_box = path_join(plan->boundary.home, path);
    AUTO_FREE char *in_image = path_join(job->source, path);
    AUTO_FD int kept = open_beneath(plan->stubs.home, path, O_PATH | O_NOFOLLOW, 0);
    struct stat status;
    bool is_kept_folder = fstat(kept, &status) == 0 && S_ISDIR(status.st_mode);

    if ((kept >= 0 && !is_kept_folder) ||
        !text_is(mount_plan_find(&plan->mounts, in_box)->path, plan->boundary.home))
        return;
    if (!is_kept_folder && !holds_mount(&plan->mounts, in_box) &&
        !is_for_settings(plan->policy, path)) {
        strv_add(&job->links, path);
        return;
    }

    AUTO_FREE char *folder = image_find_folder(plan->mounts.image, in_image);
    if (folder)
        strv_add(&job->folders, path);
}

/* Breadth first, so that the limits cost only what lies deepest. */
static void list_links(struct home_links *job)
{
    strv_add(&job->folders, "");
    for (size_t i = 0; i < job->folders.count && i < MERGED_FOLDERS_MAX; i++) {
        const char *folder = job->folders.items[i];
        AUTO_FREE char *in_image = path_join(job->source, folder);
        AUTO_STRV struct strv names = {0};

        image_list(job->plan->mounts.image, in_image, &names);
        for (size_t at = 0; at < names.count && job->links.count < LINKS_MAX; at++) {
            AUTO_FREE char *path = path_join(folder, names.items[at]);

            consider_entry(job, path);
        }
    }
}

static void home_links_free(struct home_links *job)
{
    strv_free(&job->folders);
    strv_free(&job->links);
}

static int link_into_kept_home(struct box_plan *plan, const char *source)
{
    SCOPED(home_links_free) struct home_links job = {plan, source};

    list_links(&job);
    STRV_FOREACH (path, &job.links) {
        AUTO_FREE char *link = path_join(plan->boundary.home, path);
        AUTO_FREE char *target = path_join(OVERLAY_PATH, path);

        mount_plan_add(&plan->mounts, MOUNT_LINK, link, target);
    }

    struct mount *overlay = mount_plan_add(&plan->mounts, MOUNT_SCRATCH, OVERLAY_PATH, source);
    overlay->mode = 0700;
    overlay->writable = overlay->is_on_image = true;
    return mount_plan_settle(&plan->mounts);
}

/* A writable root has all of the image's files, as in Docker. */
static void keep_temporary(struct mount_plan *mounts, const char *path)
{
    struct mount *mount = (struct mount *)mount_plan_find(mounts, path);
    AUTO_STRV struct strv names = {0};

    image_list(mounts->image, path, &names);
    if (names.count && mount && mount->kind == MOUNT_SCRATCH && text_is(mount->path, path)) {
        free(mount->source);
        mount->source = image_find_folder(mounts->image, path);
        mount->is_on_image = true;
    }
}

int image_home_plan(struct box_plan *plan)
{
    struct mount_plan *mounts = &plan->mounts;
    struct mount *home = (struct mount *)mount_plan_find(mounts, plan->boundary.home);
    bool has_own_home = home && text_is(home->path, plan->boundary.home) &&
                        (home->kind == MOUNT_SCRATCH || plan->workspace->home);
    AUTO_FREE char *source = mounts->image && has_own_home ? find_image_home(mounts->image) : NULL;

    if (mounts->image && plan->policy->rootfs == ROOTFS_SCRATCH) {
        keep_temporary(mounts, "/tmp");
        keep_temporary(mounts, "/var/tmp");
    }
    if (!source)
        return 0;
    if (home->kind != MOUNT_SCRATCH)
        return link_into_kept_home(plan, source);
    free(home->source);
    home->source = take(&source);
    home->is_on_image = true;
    return 0;
}

#include "builder/prepare.h"

#include "boundary/boundary.h"
#include "builder/pull.h"
#include "builder/setup.h"
#include "lib/proto/image_name.h"
#include "supervisor/plan/image.h"

/* A boundary that takes no image refuses it later, and says why. */
static bool has_named_image(const struct policy *box)
{
    return box->image && *box->image != '/' && !is_image_digest(box->image) &&
           caps_of(box)->has_namespaces && caps_of(box)->runs == RUNS_PROGRAMS;
}

static int pull_image(const struct policy *box, const struct policy *run, const struct state *state,
                      const char *workspace)
{
    AUTO_IMAGE_STORE struct image_store store = IMAGE_STORE_CLOSED;
    AUTO_IMAGE struct image *image = NULL;

    return images_open_store(state, &store) < 0
               ? -1
               : image_pull(&(struct pull_request){state, &store, box->image, run, workspace},
                            &image);
}

int images_prepare(struct policy *policy, const struct state *state, const char *workspace,
                   bool emulate)
{
    bool has_setup = setup_is_given(&policy->setup) && !policy->setup.result;

    /* A policy that will be refused should not have to wait for its build first. */
    if (has_setup && boundaries_check(policy, state, emulate) < 0)
        return -1;
    BOXES_FOREACH (box, policy)
        if (has_named_image(box) && pull_image(box, policy, state, workspace) < 0)
            return -1;
    return has_setup ? setup_build(policy, state, workspace, emulate) : 0;
}

#include "run/image.h"

#include "base/error.h"

int image_plan(const struct policy *policy, const struct state *state __attribute__((unused)),
               const struct run *run __attribute__((unused)),
               struct view *view __attribute__((unused)))
{
    return policy->image ? fail("this version of motte does not have filesystem.image") : 0;
}

#include "wall/wall.h"

static int probe(const struct state *state __attribute__((unused)),
                 bool emulate __attribute__((unused)))
{
    return fail("this version does not have it yet");
}

const struct wall vm_wall = {probe};

#include "wall/wall.h"

static int probe(const struct state *state __attribute__((unused)),
                 bool emulate __attribute__((unused)))
{
    return fail("this version of motte does not have it; use container");
}

const struct wall process_wall = {probe};

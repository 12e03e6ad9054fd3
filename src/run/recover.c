#include "run/recover.h"

int run_recover(const struct state *state, struct run *run)
{
    (void)state;
    (void)run;
    return 0;
}

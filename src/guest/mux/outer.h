/* The side of a mux that stands in for the command. */
#pragma once

#include "guest/mux/mux.h"

struct crossing {
    bool is_launcher; /* it takes calls, and tells the supervisor of the command */
    int declined;     /* set to an errno if nothing ran, and then this process is as it was */
    bool was_cut;     /* set if the far side went without a word */
};

/* As mux_launch. */
int outer_run(int from, int to, const struct exec_spec *request, struct crossing *crossing);

/* motte image build */
#pragma once

#include "cli/command.h"

int image_build(const struct arguments *arguments, const char *folder, const struct state *state);

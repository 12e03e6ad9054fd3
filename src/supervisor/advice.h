/* What the user should know about a run: above all, which --read a missing program needs. */
#pragma once

#include "supervisor/session.h"

void advise_before(const struct session *session);
void advise_after(const struct session *session);

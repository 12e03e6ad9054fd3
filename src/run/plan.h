#pragma once

#include "run/session.h"

/* Decides all about the box before any of it exists: its user, files and environment. */
int plan_box(struct session *session);

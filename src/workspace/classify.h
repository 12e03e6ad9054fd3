/* Making sense of raw changes: what is git's data, what is sensitive, ignored or renamed. */
#pragma once

#include "workspace/change.h"
#include "workspace/content.h"
#include "workspace/plan.h"

/* `content` is NULL for live trees, whose changes are only reported. */
int classify(const struct plan *plan, const struct content *content, struct changes *changes);

/* Its last two steps. */
void mark_ignored(struct changes *changes);
void pair_renames(struct changes *changes);

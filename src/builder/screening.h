/*
 * What keeps the user's hidden files and secrets out of an image. A COPY's box has the folder that
 * it copies from as its workspace, and so gets it as any box would. This makes the policy's
 * patterns fit that folder, and tells the cache when the result would differ.
 */
#pragma once

#include "builder/steps.h"
#include "image/fingerprint.h"

struct screening {
    struct strv hide, show;
};

/* Fails for a folder that nothing may be copied from. Free `screening` in either case. */
int screening_plan(const struct builder *builder, const char *folder, struct screening *screening);
void screening_free(struct screening *screening);

/* For the key of the cache. */
json_t *screening_describe(const struct builder *builder, const struct screening *screening);

/* Of the files that the step takes from the host; or of none, if it has no folder. */
int screening_fingerprint(const struct copy_step *step, struct fingerprint *print);

/* Choosing from an OCI index, be that a registry's or a layout's. */
#pragma once

#include "lib/base/json.h"

#if defined(__x86_64__)
#define IMAGE_ARCHITECTURE "amd64"
#elif defined(__aarch64__)
#define IMAGE_ARCHITECTURE "arm64"
#elif defined(__riscv)
#define IMAGE_ARCHITECTURE "riscv64"
#else
#error "name this architecture as images do"
#endif

/* Whether an entry may be an image or another index. The specification says to ignore the rest. */
bool image_index_knows(const json_t *descriptor);

/* A signature or a chart has a manifest too. This takes its descriptor of the configuration. */
bool image_config_is_artifact(const json_t *descriptor);

/*
 * 0 if this machine cannot run what `platform` describes, whose name is then added to `others`.
 * Otherwise, the higher the better.
 */
int image_platform_rank(const json_t *platform, struct strv *others);

/* Fails, and says that there are only those. */
int image_platform_refuse(const struct strv *others);

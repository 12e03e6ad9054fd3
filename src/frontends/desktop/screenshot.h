/* A picture with its PNG, which motte-png makes. */
#pragma once

#include "client/client.h"
#include "frontends/desktop/picture.h"

/* All zeroes is empty. */
struct screen_image {
    struct picture picture;
    char *png;
    size_t size;
};

enum { PNG_BYTES_MAX = 64 << 20 };

#define AUTO_SCREENSHOT SCOPED(screenshot_free)

/* Makes it one of `picture`, unless it is already. The client's connector starts motte-png. */
int screenshot_update(struct screen_image *screenshot, const struct picture *picture,
                      const struct client *client);
void screenshot_free(struct screen_image *screenshot);

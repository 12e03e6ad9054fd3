#include "frontends/desktop/screenshot.h"

#include "frontends/desktop/screen_server.h"
#include "lib/base/error.h"
#include "lib/base/fs.h"
#include "lib/os/channel.h"

static int encode(int channel, const struct picture *picture, struct screen_image *screenshot)
{
    struct message message = {.value = picture->width, .extra = picture->height};
    AUTO_FD int pixels = memory_file(picture->pixels, picture_size(picture));
    int fds[MESSAGE_FDS_MAX];

    if (pixels < 0 || channel_send(channel, &message, &pixels, 1) < 0 ||
        channel_receive(channel, &message, fds) <= 0)
        return -1;

    AUTO_FD int png = *fds;
    return read_all(png, PNG_BYTES_MAX, &screenshot->png, &screenshot->size);
}

int screenshot_update(struct screen_image *screenshot, const struct picture *picture,
                      const struct client *client)
{
    if (picture_equals(&screenshot->picture, picture))
        return 0;
    screenshot_free(screenshot);

    AUTO_FD int channel = connector_open(client, SCREEN_SERVER_ENCODER, "", NULL);
    if (channel < 0)
        return -1;
    if (encode(channel, picture, screenshot) < 0)
        return fail("motte-png could not encode the screenshot");
    picture_copy(&screenshot->picture, picture);
    return 0;
}

void screenshot_free(struct screen_image *screenshot)
{
    picture_free(&screenshot->picture);
    free(take(&screenshot->png));
}

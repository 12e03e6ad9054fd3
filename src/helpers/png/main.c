/*
 * motte-png encodes a screenshot. Its one message has the width in `value`, the height in `extra`,
 * and a file of RGB pixels. The reply has a file that holds the PNG. Raw pixels have no structure
 * to parse, so a box cannot craft them to mislead the encoder.
 */
#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/fs.h"
#include "lib/os/channel.h"
#include "lib/os/confine.h"
#include "lib/os/program.h"

#include <png.h>

static int encode(const struct message *message, int file)
{
    png_image image = {.version = PNG_IMAGE_VERSION,
                       .width = (png_uint_32)message->value,
                       .height = (png_uint_32)message->extra,
                       .format = PNG_FORMAT_RGB,
                       .flags = PNG_IMAGE_FLAG_FAST};
    size_t wanted = (size_t)image.width * image.height * 3, length;
    png_alloc_size_t size = PNG_IMAGE_PNG_SIZE_MAX(image);
    AUTO_FREE char *pixels = NULL, *png = xalloc(size);

    if (read_all(file, wanted, &pixels, &length) < 0 || length != wanted ||
        !png_image_write_to_memory(&image, png, &size, false, pixels, 0, NULL))
        return -1;
    return memory_file(png, size);
}

int main(void)
{
    struct message message;
    int fds[MESSAGE_FDS_MAX];

    if (confine_self(PROFILE_PNG, NULL) < 0)
        return EXIT_ERROR;

    int png = channel_receive(HELPER_CHANNEL, &message, fds) > 0 ? encode(&message, *fds) : -1;
    return png < 0 || channel_send(HELPER_CHANNEL, &message, &png, 1) < 0 ? EXIT_ERROR : 0;
}

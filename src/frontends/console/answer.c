#include "frontends/console/answer.h"

#include "lib/base/alloc.h"
#include "lib/base/buffer.h"
#include "lib/base/text.h"
#include "record/kept.h"

#include <poll.h>
#include <sys/param.h>

#define JPEG_SIGNATURE "\xff\xd8\xff"

void answer_put(json_t *line)
{
    AUTO_FREE char *text = json_dumps(line, JSON_COMPACT | JSON_REAL_PRECISION(13));

    json_decref(line);
    if (text)
        puts(text);
    fflush(stdout);
}

void answer_end(int status, const char *said)
{
    putchar('\0');
    answer_put(json_pack("{si so}", "status", status, "said", json_bytes(said)));
}

static bool starts_with(const char *bytes, size_t length, const char *signature)
{
    return length >= strlen(signature) && memcmp(bytes, signature, strlen(signature)) == 0;
}

json_t *answer_picture(const char *bytes, size_t length)
{
    bool is_png = starts_with(bytes, length, PNG_SIGNATURE);
    AUTO_BUFFER struct buffer url = {0};

    if (!is_png && !starts_with(bytes, length, JPEG_SIGNATURE))
        return NULL;
    buffer_add_text(&url, "data:image/", is_png ? "png" : "jpeg", ";base64,");
    buffer_add_base64(&url, bytes, length);
    return json_stringn_nocheck(buffer_span(&url).data, buffer_length(&url));
}

bool answer_wait(int fd, int timeout_ms)
{
    struct pollfd waits[] = {{STDOUT_FILENO}, {fd, POLLIN}};

    poll(waits, COUNT(waits), timeout_ms);
    return !waits[0].revents;
}

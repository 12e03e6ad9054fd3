#include "run/screenshot.h"

#include "audit/kept.h"
#include "base/alloc.h"
#include "base/clock.h"
#include "base/fs.h"

#include <string.h>

#define SHOWN_NAME "screen-%.12s.png"

void screenshot_take(struct screenshot *screenshot, const json_t *action)
{
    const json_t *about = json_object_get(json_object_get(action, "kept"), "screenshot");

    if (!about)
        return;
    *screenshot = (struct screenshot){.size = json_integer_value(json_object_get(about, "size")),
                                      .taken_ns = clock_ns()};
    snprintf(screenshot->hash.hex, sizeof screenshot->hash.hex, "%s", json_word(about, "hash"));
}

struct screenshot screenshot_show(const struct screenshot *screenshot, const struct run *run)
{
    AUTO_FREE char *kept = xformat(KEPT_FOLDER "/%s", screenshot->hash.hex);
    AUTO_FREE char *name = xformat(SHOWN_NAME, screenshot->hash.hex);
    AUTO_FD int fd = screenshot->size ? open_beneath(run->fd, kept, O_RDONLY, 0) : -1;
    struct screenshot shown = *screenshot;
    char start[sizeof PNG_SIGNATURE] = "";

    if (read(fd, start, sizeof start - 1) < 0 || strcmp(start, PNG_SIGNATURE) != 0 ||
        (linkat(run->fd, kept, run->fd, name, 0) < 0 && errno != EEXIST))
        return (struct screenshot){0};

    int64_t age_ms = (clock_ns() - screenshot->taken_ns) / NS_PER_MS;
    shown.age_s = (double)age_ms / 1000;
    return shown;
}

void screenshot_describe(const struct screenshot *screenshot, const struct state *state,
                         const struct run *run, json_t *request)
{
    AUTO_FREE char *path =
        xformat("%s/runs/%s/" SHOWN_NAME, state->path, run->id, screenshot->hash.hex);

    if (screenshot->size)
        json_object_update_new(request, json_pack("{so sf}", "screenshot", json_bytes(path),
                                                  "screenshot_age_s", screenshot->age_s));
}

void screenshot_vouch(const struct screenshot *screenshot, json_t *request)
{
    if (screenshot->size)
        json_object_set_new(request, "kept",
                            json_pack("{s{ss sI}}", "screenshot", "hash", screenshot->hash.hex,
                                      "size", screenshot->size));
}

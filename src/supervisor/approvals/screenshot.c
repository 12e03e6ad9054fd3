#include "supervisor/approvals/screenshot.h"

#include "lib/base/alloc.h"
#include "lib/base/clock.h"
#include "lib/base/fs.h"
#include "lib/base/path.h"
#include "lib/base/text.h"
#include "record/kept.h"

#define WAITING_FOLDER "waiting"

/* In the run's folder. */
static char *path_of(const struct screenshot *shown)
{
    return xformat("%sscreen-%.12s.png", shown->is_kept ? "" : WAITING_FOLDER "/", shown->hash.hex);
}

void screenshot_set_unkept(struct screenshot *screenshot, char *png, size_t size)
{
    free(screenshot->png);
    *screenshot = (struct screenshot){.size = (json_int_t)size, .taken_ns = clock_ns()};
    screenshot->png = png;
}

void screenshot_set_kept(struct screenshot *screenshot, const json_t *action)
{
    const json_t *about = json_object_get(json_object_get(action, "kept"), "screenshot");

    screenshot_set_unkept(screenshot, NULL,
                          (size_t)json_integer_value(json_object_get(about, "size")));
    screenshot->is_kept = true;
    snprintf(screenshot->hash.hex, sizeof screenshot->hash.hex, "%s", json_word(about, "hash"));
}

static bool link_kept(const struct screenshot *shown, const struct run *run)
{
    AUTO_FREE char *kept = path_join(KEPT_FOLDER, shown->hash.hex), *path = path_of(shown);
    AUTO_FD int fd = open_beneath(run->fd, kept, O_RDONLY, 0);
    char start[sizeof PNG_SIGNATURE] = "";

    return read(fd, start, sizeof start - 1) > 0 && text_is(start, PNG_SIGNATURE) &&
           (linkat(run->fd, kept, run->fd, path, 0) == 0 || errno == EEXIST);
}

/* Each request has a file of its own. */
static bool write_unkept(struct screenshot *shown, const char *png, const struct run *run)
{
    snprintf(shown->hash.hex, sizeof shown->hash.hex, "%08x%08x", arc4random(), arc4random());

    AUTO_FREE char *path = path_of(shown);
    AUTO_FD int folder = make_beneath(run->fd, WAITING_FOLDER, 0700);
    return text_after(png, PNG_SIGNATURE) && folder >= 0 &&
           replace_file(folder, path_name(path), png, (size_t)shown->size) == 0;
}

struct screenshot screenshot_show(const struct screenshot *screenshot, const struct run *run)
{
    struct screenshot shown = *screenshot;
    const char *png = take(&shown.png);

    if (!shown.size || !(png ? write_unkept(&shown, png, run) : link_kept(&shown, run)))
        return (struct screenshot){0};

    int64_t age_ms = (clock_ns() - screenshot->taken_ns) / NS_PER_MS;
    shown.age_s = (double)age_ms / 1000;
    return shown;
}

void screenshot_remove_file(const struct screenshot *shown, const struct run *run)
{
    AUTO_FREE char *path = path_of(shown);

    if (shown->size && !shown->is_kept)
        unlinkat(run->fd, path, 0);
}

void screenshots_remove_files(const struct run *run)
{
    remove_tree(run->fd, WAITING_FOLDER);
}

void screenshot_describe(const struct screenshot *screenshot, const struct state *state,
                         const struct run *run, json_t *request)
{
    AUTO_FREE char *inside = path_of(screenshot),
                   *path = xformat("%s/runs/%s/%s", state->path, run->id, inside);

    if (screenshot->size)
        json_object_update_new(request, json_pack("{so sf}", "screenshot", json_bytes(path),
                                                  "screenshot_age_s", screenshot->age_s));
}

void screenshot_describe_for_record(const struct screenshot *screenshot, json_t *request)
{
    if (screenshot->is_kept)
        json_object_set_new(request, "kept",
                            json_pack("{s{ss sI}}", "screenshot", "hash", screenshot->hash.hex,
                                      "size", screenshot->size));
}

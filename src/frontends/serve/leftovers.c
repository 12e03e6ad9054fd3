#include "frontends/serve/leftovers.h"

#include "frontends/serve/server.h"
#include "lib/base/error.h"
#include "lib/base/fs.h"
#include "lib/base/say.h"
#include "lib/base/text.h"
#include "lib/os/spawn.h"
#include "state/box_snapshot.h"

#include <sys/param.h>
#include <time.h>

/* Its daemon writes the one file when it freezes the box, and the other is written when it is
 * saved. */
static time_t find_last_change(const struct long_lived_box *box)
{
    struct stat info, saved = {0};

    fstatat(box->fd, SAVED_INFO, &saved, 0);
    return fstatat(box->fd, BOX_INFO, &info, 0) < 0 ? time(NULL)
                                                    : MAX(info.st_mtime, saved.st_mtime);
}

static bool is_overdue(const struct long_lived_box *box, bool is_own)
{
    json_auto_t *note = NULL;

    if (box->state != BOX_IS_FROZEN && box->state != BOX_IS_SAVED)
        return false;
    if (box_note_read(box->fd, &note) < 0)
        return errno == ENOENT && !is_own;

    const struct tenant *tenant =
        is_own ? config_tenant_named(&server.config, json_word(note, "tenant")) : NULL;
    double limit =
        tenant ? tenant->keep_paused_s : json_number_value(json_object_get(note, "keep_paused_s"));
    return difftime(time(NULL), find_last_change(box)) > limit;
}

/* Returns whether it has left a box of another server. */
static bool sweep_box(const char *name)
{
    AUTO_LONG_LIVED_BOX struct long_lived_box box = LONG_LIVED_BOX_CLOSED;
    bool is_own = text_after(name, server.box_prefix);

    if (!is_own && !registration_is_vacant(name))
        return false;
    (void)long_lived_box_open(&server.state, name, &box);
    if (!is_overdue(&box, is_own))
        return !is_own && box.state != BOX_IS_ABSENT;

    const char *const argv[] = {server.motte, "stop", name, NULL};
    if (spawn_run(&(struct spawn){(char *const *)argv,
                                  .fds = FDS(SPAWN_NULL, SPAWN_NULL, STDERR_FILENO),
                                  .group = GROUP_NEW_SESSION, .signals = SIGNALS_RESET}) == 0)
        say("removed sandbox %s, which was paused for longer than its keep_paused", name);
    return false;
}

static bool sweep_snapshot(const char *name)
{
    AUTO_BOX_SNAPSHOT struct box_snapshot snapshot = BOX_SNAPSHOT_CLOSED;
    json_auto_t *note = NULL;

    if (!registration_is_vacant(name) || box_snapshot_open(&server.state, name, &snapshot) < 0)
        return false;
    if (box_note_read(snapshot.fd, &note) < 0 ? errno != ENOENT : json_object_size(note) > 0)
        return true;
    box_snapshot_close(&snapshot);
    return box_snapshot_remove(&server.state, name) < 0;
}

void leftovers_sweep(bool reports)
{
    AUTO_STRV struct strv names = {0}, snapshots = {0};
    size_t box_count = 0, snapshot_count = 0;

    if (long_lived_box_list(&server.state, &names) < 0 ||
        box_snapshot_list(&server.state, &snapshots) < 0) {
        say_error();
        return;
    }
    STRV_FOREACH (name, &names)
        box_count += sweep_box(name);
    STRV_FOREACH (name, &snapshots) {
        snapshot_count += sweep_snapshot(name);
        strv_add(&names, name);
    }
    if (!reports)
        return;
    registration_remove_unused(&names);
    if (box_count || snapshot_count)
        say("servers that are not running have left sandboxes (%zu) and snapshots (%zu); see "
            "`motte ps` and `motte snapshots`",
            box_count, snapshot_count);
}

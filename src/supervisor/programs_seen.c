#include "supervisor/programs_seen.h"

#include "lib/base/alloc.h"
#include "lib/base/path.h"
#include "lib/base/shell.h"
#include "lib/base/text.h"

enum { KEY_MAX = 512 };

static void put(json_t *seen, const char *key, bool may_be_missing)
{
    bool is_new = !json_object_get(seen, key);

    if (is_new ? *key && strlen(key) < KEY_MAX && json_object_size(seen) < PROGRAMS_SEEN_MAX
               : !may_be_missing)
        json_object_set_new_nocheck(seen, key, json_boolean(may_be_missing));
}

/* A shell that does not find a program makes no exec, so its script is the only sign. */
static void add_command(void *seen, char *const argv[])
{
    put(seen, *argv, true);
}

static bool is_in_system(const char *path)
{
    return path_within(path, "/usr") || path_within(path, "/bin") || path_within(path, "/sbin");
}

void programs_seen_add(json_t **seen, const char *path, char *const argv[])
{
    /* Not the end of `path`, which gVisor reports with its links resolved. */
    const char *called = argv ? *argv : path_name(path), *script = shell_script_of(argv);

    *seen = *seen ?: allocated(json_object());
    if (is_in_system(path) && !strchr(called, '/'))
        put(*seen, called, true);
    else
        put(*seen, path, !argv);
    if (argv && !is_in_system(path))
        put(*seen, path_name(called), false);
    if (script)
        shell_each_command(script, add_command, *seen);
}

/* Through busctl, which comes with systemd: libsystemd would slow every start, wanted or not. */
#include "box/limits/systemd.h"

#include "box/limits/cgroupfs.h"
#include "lib/base/alloc.h"
#include "lib/base/fs.h"
#include "lib/base/path.h"
#include "lib/base/text.h"
#include "lib/os/program.h"
#include "lib/os/spawn.h"

#include <fnmatch.h>

#define BUS_NAME "org.freedesktop.systemd1"
#define BUS_PATH "/org/freedesktop/systemd1"

enum { ANSWER_MAX = 4096 };

/* `request` is busctl's arguments, with spaces between. Returns the answer, or NULL. */
static char *call_manager(const char *request)
{
    bool root = geteuid() == 0;
    AUTO_FREE char *runtime = root ? xstrdup("/run") : xformat("/run/user/%u", geteuid());
    AUTO_FREE char *manager = path_join(runtime, "systemd/private");
    AUTO_FREE char *variable = xformat("XDG_RUNTIME_DIR=%s", runtime);
    char *busctl = access(manager, F_OK) == 0 ? system_program("busctl") : NULL;
    AUTO_STRV struct strv argv = {0};

    if (!busctl)
        return NULL;
    strv_take(&argv, busctl);
    strv_add(&argv, root ? "--system" : "--user");
    strv_split(&argv, "--timeout=5 --", " ");
    strv_split(&argv, request, " ");

    AUTO_FREE char *output = NULL;
    struct spawn child = {argv.items, (char *const[]){variable, NULL},
                          .fds = FDS(SPAWN_NULL, SPAWN_CAPTURED, SPAWN_NULL)};
    return spawn_capture(&child, ANSWER_MAX, &output, NULL) == 0 ? take(&output) : NULL;
}

static bool matches(const char *pattern, const char *name)
{
    return fnmatch(pattern, name, FNM_EXTMATCH) == 0;
}

/* Adds the slices that lead from the manager's top to `own`, and then the unit that it lies in. */
static void find_units(const char *own, struct strv *units)
{
    uid_t uid = geteuid();
    AUTO_FREE char *top =
        uid ? xformat(CGROUP_ROOT "/user.slice/user-%u.slice/user@%u.service", uid, uid)
            : xstrdup(CGROUP_ROOT);
    AUTO_STRV struct strv parts = {0};

    strv_split(&parts, path_within(own, top) ?: "", "/");
    STRV_FOREACH (part, &parts) {
        /* systemd puts _ before a name that the kernel might want for a file. */
        if (matches("+([-[:alnum:]:_.@\\\\]).@(slice|scope|service)", part))
            strv_add(units, text_after(part, "_") ?: part);
        if (!matches("*.slice", part))
            return;
    }
}

/* The system's manager delegates to a user by giving the folder away. */
static bool is_delegated_to_user(const char *own)
{
    AUTO_FREE char *parent = path_parent(own);
    struct stat inner, outer;

    return stat(own, &inner) == 0 && stat(parent, &outer) == 0 && inner.st_uid == geteuid() &&
           outer.st_uid != inner.st_uid;
}

bool systemd_leaves_alone(const char *own)
{
    const char *name = path_name(own);
    AUTO_STRV struct strv units = {0};

    if (!matches("*.@(scope|service)", name) || is_delegated_to_user(own))
        return true;
    find_units(own, &units);
    if (!units.count || !text_is(units.items[units.count - 1], name))
        return false;

    AUTO_FREE char *request =
        xformat("get-property " BUS_NAME " " BUS_PATH "/unit/self " BUS_NAME ".%s Delegate",
                matches("*.scope", name) ? "Scope" : "Service");
    AUTO_FREE char *answer = call_manager(request);
    return answer && text_is(answer, "b true\n");
}

static void add_dependencies(struct strv *properties, const char *own, bool stands_alone)
{
    AUTO_STRV struct strv units = {0};
    const char *slice = NULL;

    find_units(own, &units);
    STRV_FOREACH (unit, &units)
        if (matches("*.slice", unit))
            slice = unit;
        else if (!stands_alone)
            strv_take(properties, xformat("PartOf as 1 %s", unit));
    if (slice)
        strv_take(properties, xformat("Slice s %s", slice));
}

int systemd_request_scope(const char *name, const char *own, struct scope_limits limits,
                          bool stands_alone)
{
    AUTO_STRV struct strv properties = {0};

    strv_take(&properties, xformat("PIDs au 1 %d", getpid()));
    strv_add(&properties,
             "Delegate b true"); /* which also spares motte when the box is OOM-killed */
    strv_add(&properties, "CollectMode s inactive-or-failed");
    strv_take(&properties, xformat("MemoryMax t %ju", (uintmax_t)limits.memory_bytes));
    strv_take(&properties, xformat("TasksMax t %ju", (uintmax_t)limits.tasks));
    strv_take(&properties, xformat("CPUQuotaPerSecUSec t %ju", (uintmax_t)limits.cpu_us_per_s));
    add_dependencies(&properties, own, stands_alone);

    AUTO_FREE char *list = strv_join(&properties, " ");
    AUTO_FREE char *request =
        xformat("call " BUS_NAME " " BUS_PATH " " BUS_NAME
                ".Manager StartTransientUnit ssa(sv)a(sa(sv)) %s fail %zu %s 0",
                name, properties.count, list);
    AUTO_FREE char *answer = call_manager(request);
    return answer ? 0 : -1;
}

#include "box/limits/shared_pages.h"

#include "lib/base/alloc.h"
#include "lib/base/fs.h"
#include "lib/base/text.h"
#include "lib/os/spawn.h"

#include <sched.h>
#include <sys/sysmacros.h>

enum { KIB = 1024, TABLE_MAX = 16 << 20, COLUMNS_MAX = 16 };

/* What a unit in each column costs in bytes. */
static const struct {
    const char *path;
    unsigned costs[COLUMNS_MAX];
} system_v[] = {
    {"/proc/sysvipc/shm", {[14] = 1, [15] = 1}}, /* rss, swap */
    {"/proc/sysvipc/msg", {[3] = 1, [4] = 64}},  /* cbytes, qnum */
    {"/proc/sysvipc/sem", {[3] = 64}},           /* nsems */
};

/* A table shows the namespace of the process that opened it. */
static int send_tables(void *context)
{
    const int *box = context, *channel = box + 1;
    int tables[COUNT(system_v)];

    if (setns(*box, CLONE_NEWUSER | CLONE_NEWIPC) < 0)
        return -1;
    for (size_t i = 0; i < COUNT(tables); i++)
        tables[i] = open(system_v[i].path, O_RDONLY | O_CLOEXEC);
    return channel_send(*channel, &(struct message){0}, tables, COUNT(tables));
}

/* By a child, since whoever stays in the box's user namespace counts as one of its processes. */
void shared_pages_open_system_v(int box, int tables[MESSAGE_FDS_MAX])
{
    AUTO_FD int near = -1, far = -1;
    struct message message;

    memset(tables, -1, MESSAGE_FDS_MAX * sizeof *tables);
    if (channel_pair(&near, &far) == 0 &&
        spawn_run(&(struct spawn){
            .function = send_tables, .context = (int[]){box, far}, .keeps_all = true}) == 0)
        channel_receive(near, &message, tables);
}

uint64_t shared_pages_of_system_v(const int *tables)
{
    uint64_t bytes = 0;

    for (size_t i = 0; i < COUNT(system_v); i++) {
        AUTO_FREE char *text = NULL;

        if (lseek(tables[i], 0, SEEK_SET) < 0 || read_all(tables[i], TABLE_MAX, &text, NULL) < 0)
            continue;
        for (char *rest = strchr(text, '\n'), *line; (line = strsep(&rest, "\n"));)
            for (size_t column = 0; column < COLUMNS_MAX; column++)
                bytes += strtoull(line, &line, 10) * system_v[i].costs[column];
    }
    return bytes;
}

/* The kernel keeps memfds, anonymous shared mappings and System V segments on one device. */
static dev_t unnamed_device(void)
{
    AUTO_FD int file = memory_file("", 0);
    struct stat status;

    return fstat(file, &status) < 0 ? 0 : status.st_dev;
}

/* `fields` are those of a mapping's first line: range, rights, offset, device, inode and name. */
static bool is_only_mapped(const struct strv *fields, dev_t device, const struct strv *open_files)
{
    enum { RIGHTS = 1, DEVICE = 3, INODE, NAME };
    AUTO_FREE char *unnamed = xformat("%02x:%02x", major(device), minor(device));

    if (fields->count <= NAME || !strchr(fields->items[RIGHTS], 's') ||
        !text_is(fields->items[DEVICE], unnamed) || text_after(fields->items[NAME], "/SYSV"))
        return false;

    AUTO_FREE char *id = xformat("%ju:%s", (uintmax_t)device, fields->items[INODE]);
    return !strv_has(open_files, id);
}

/* `name` is maps, which only says whether there are any, or smaps, which walks all pages. */
static bool read_mappings(int proc, const char *pid, const char *name, dev_t device,
                          const struct strv *open_files, uint64_t *bytes)
{
    AUTO_FREE char *path = xformat("%s/%s", pid, name), *line = NULL;
    AUTO_FD int fd = openat(proc, path, O_RDONLY | O_CLOEXEC);
    FILE *table = fd < 0 ? NULL : allocated(fdopen(take_fd(&fd), "r"));
    bool counts = false, has_any = false;

    for (size_t room = 0; table && getline(&line, &room, table) > 0;) {
        AUTO_STRV struct strv fields = {0};

        if (line[strcspn(line, "-:")] == '-') {
            strv_split(&fields, line, " ");
            has_any |= counts = is_only_mapped(&fields, device, open_files);
        } else if (counts && text_after(line, "Pss:"))
            *bytes += KIB * strtoull(text_after(line, "Pss:"), NULL, 10);
    }
    if (table)
        fclose(table);
    return has_any;
}

uint64_t shared_pages_only_mapped(int proc, const struct strv *pids, const struct strv *open_files)
{
    dev_t device = unnamed_device();
    uint64_t bytes = 0;

    STRV_FOREACH (pid, pids)
        if (read_mappings(proc, pid, "maps", device, open_files, &bytes))
            read_mappings(proc, pid, "smaps", device, open_files, &bytes);
    return bytes;
}

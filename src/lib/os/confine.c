#include "lib/os/confine.h"

#include "lib/base/error.h"
#include "lib/base/fs.h"
#include "lib/os/filter.h"

#include <linux/capability.h>
#include <string.h>
#include <sys/prctl.h>

enum {
    READ = LANDLOCK_READ,
    RUN = LANDLOCK_READ | LANDLOCK_EXECUTE,
    CHANGE = LANDLOCK_READ | LANDLOCK_WRITE,
    FIXED_MAX = 3,
};

/* What root keeps of its capabilities. Landlock still says which files they reach. */
enum kept { KEEPS_NONE, KEEPS_READING, KEEPS_FILES, KEEPS_OWNERS, KEEPS_ALL };

static const struct {
    const char *text;
    uint32_t mask;
} kept_sets[] = {
    [KEEPS_NONE] = {"none"},
    [KEEPS_READING] = {"to read others' files", 1 << CAP_DAC_READ_SEARCH},
    [KEEPS_FILES] = {"to use others' files", 1 << CAP_DAC_READ_SEARCH | 1 << CAP_DAC_OVERRIDE |
                                                 1 << CAP_FOWNER | 1 << CAP_FSETID},
    [KEEPS_OWNERS] = {"to use others' files, and to give files away",
                      1 << CAP_DAC_READ_SEARCH | 1 << CAP_DAC_OVERRIDE | 1 << CAP_FOWNER |
                          1 << CAP_FSETID | 1 << CAP_CHOWN | 1 << CAP_LEASE},
    [KEEPS_ALL] = {"those that it had"},
};

struct row {
    const char *name, *input;   /* what it is, and the untrusted input that it parses */
    const char *extra;          /* the files that its caller adds */
    const char *network;        /* what the filters leave it; NULL for no socket */
    const enum filter *filters; /* an allowlist that lacks seccomp(2) must come last */
    enum kept kept;
    bool stays_dumpable;
    bool clears_environment; /* which may hold the secrets of its boxes */
    struct {
        unsigned rights;
        const char *paths; /* with spaces between; one that is absent is passed over */
    } fixed[FIXED_MAX];
};

#define FILTERS(...) ((const enum filter[]){__VA_ARGS__, FILTER_COUNT})

// clang-format off
/* What the resolver, OpenSSL and the C library read. Not all of /etc, since this may be root. */
#define DATA(kind, network, ...)                                                                  \
    {"`motte-data`, with " kind, "A box's queries, and the databases' answers.",                  \
     "reads the databases and their certificates", network, FILTERS(__VA_ARGS__), KEEPS_READING,  \
     .fixed = {{READ, "/usr /lib /lib64 /etc/ld.so.cache /etc/localtime /etc/passwd /etc/hosts "  \
                      "/etc/host.conf /etc/gai.conf /etc/resolv.conf /etc/nsswitch.conf "         \
                      "/etc/ssl/openssl.cnf /dev/urandom"}}}
#define LISTENS                                                                  \
    .network = "accepts on its listener", .filters = FILTERS(FILTER_LISTENER), \
    .clears_environment = true
#define READS_ALL .fixed = {{RUN, "/"}, {LANDLOCK_WRITE, "/dev/null"}}

/*
 * Those that go on to an exec stay dumpable: the exec would undo the change, and in a box the
 * supervisor could not read its arguments for the record. So do the image's unpacker and the
 * capture, which tests trace to prove that no unconfined process reads their input.
 */
static const struct row rows[PROFILE_COUNT] = {
    [PROFILE_GATEWAY] = {"`motte-gateway`", "A box's network traffic, and the servers' answers.",
        "reads the resolver's settings", "IP", FILTERS(FILTER_GATEWAY),
        .fixed = {{READ, "/etc /usr /lib /lib64 /var/lib/ca-certificates"}}},
    [PROFILE_DATA_FILES] = DATA("SQLite alone", NULL, FILTER_NO_SOCKETS, FILTER_DATA),
    [PROFILE_DATA_IP] = DATA("a server over TCP", "IP", FILTER_NO_UNIX_SOCKETS, FILTER_DATA),
    [PROFILE_DATA_UNIX] = DATA("a server on a Unix socket", "IP and Unix sockets", FILTER_DATA),
    [PROFILE_SERVE] = {"`motte serve`", "Its clients' HTTP requests, and the output of boxes.",
        LISTENS},
    [PROFILE_CONSOLE] = {"`motte-console`", "HTTP requests to the console's page.", LISTENS},
    [PROFILE_ROUTE] = {"`motte route`", "Its clients' HTTP requests, and the servers' answers.",
        NULL, "IP", FILTERS(FILTER_GATEWAY), .clears_environment = true,
        .fixed = {{READ, "/usr /lib /lib64 /etc/ld.so.cache /etc/hosts /etc/host.conf /etc/gai.conf "
                         "/etc/resolv.conf /etc/nsswitch.conf"}}},
    [PROFILE_BROWSER] = {"`motte-browser`", "DevTools messages from the agent and from Chromium.",
        LISTENS},
    [PROFILE_SCREEN_SERVER] = {"`motte-screen`, of `motte desktop`",
        "An agent's input actions, and the pixels and output of the box.", LISTENS},
    [PROFILE_RELAY] = {"`motte-relay`, of a run that you exec into",
        "The headers of the frames that it forwards.", LISTENS},
    [PROFILE_CLIENT] = {"`motte cp`, and each MCP call into a box",
        "The output of a command or a file operation in a box.",
        .filters = FILTERS(FILTER_CLIENT), .clears_environment = true},
    [PROFILE_EXEC] = {"`motte exec`, without a terminal", "The output of a command in a box.",
        .filters = FILTERS(FILTER_STDIO_CLIENT), .clears_environment = true,
        .fixed = {{CHANGE, "/dev/null"}}},
    [PROFILE_SSH_AGENT] = {"`motte-ssh-agent`, for each connection",
        "A tool's requests to your ssh agent.",
        .filters = FILTERS(FILTER_CLIENT), .clears_environment = true},
    [PROFILE_PNG] = {"`motte-png`", "The pixels of a screenshot.",
        .filters = FILTERS(FILTER_NO_SOCKETS, FILTER_GATEWAY)},
    [PROFILE_IMAGE_UNPACKER] = {"`motte-unpack`", "An image's archives and manifests.",
        "reads the image, and changes the folder that it fills", NULL,
        FILTERS(FILTER_NO_EXEC, FILTER_UNPACKER), KEEPS_READING, .stays_dumpable = true},
    [PROFILE_LAYER_CHECKER] = {"`motte-unpack`, after a build step", "The files that the step wrote.",
        "changes the new layer", NULL, FILTERS(FILTER_NO_EXEC, FILTER_LAYER_CHECKER)},
    [PROFILE_KERNEL_UNPACKER] = {"`motte-microvm-unpack`", "A kernel and its modules, or their packages.",
        .filters = FILTERS(FILTER_READER)},
    [PROFILE_COPY_OUT] = {"`motte cp`, out of a box", "The files that the box sends.",
        "changes the destination", NULL, FILTERS(FILTER_READER, FILTER_NO_EXEC), KEEPS_FILES},
    [PROFILE_COPY_BESIDE] = {"The copy of files beside the workspace", "What a box left there.",
        "reads those files, and changes their copy", NULL, FILTERS(FILTER_WRITER), KEEPS_FILES},
    [PROFILE_LAYER_COPIER] = {"The copy of a box's files for a snapshot, and `motte-pack`",
        "The files that the box wrote, or an archive from a shared store.",
        "reads those files, and changes their copy and the layers that it links to", NULL,
        FILTERS(FILTER_NO_EXEC, FILTER_LAYER_COPIER), KEEPS_OWNERS},
    [PROFILE_CAPTURE] = {"The capture of a changeset", "The files and repositories that a box wrote.",
        "writes the changeset and the run's layers", NULL, FILTERS(FILTER_COLLECTOR), KEEPS_ALL,
        .stays_dumpable = true, READS_ALL},
    [PROFILE_ALTERNATES] = {"The copy of borrowed git objects", "What git lists of a repository.",
        "reads git, the workspace and its alternates, and changes the cache",
        "any, but none for its git", NULL, KEEPS_ALL,
        .fixed = {{RUN, "/usr /bin /lib /lib64 /etc/ld.so.cache /dev/urandom"}, {CHANGE, "/dev/null"}}},
    [PROFILE_TOOLCHAIN] = {"The search for hints, after a run",
        "The headers of the programs that a box tried to start.", NULL, NULL,
        FILTERS(FILTER_NO_EXEC, FILTER_READER), KEEPS_READING, .fixed = {{READ, "/"}}},
    [PROFILE_GIT_READER] = {"git, to read", "A repository that a box may have written.",
        NULL, NULL, FILTERS(FILTER_READER), KEEPS_ALL, .stays_dumpable = true, READS_ALL},
    [PROFILE_GIT_WRITER] = {"git, to write", "A repository that a box may have written.",
        "writes the repository", NULL, FILTERS(FILTER_WRITER), KEEPS_ALL, .stays_dumpable = true,
        READS_ALL},
    [PROFILE_GIT_FILTERS] = {"git, with your filters", "The files that a box wrote.",
        "writes the repository", NULL, FILTERS(FILTER_COLLECTOR), KEEPS_ALL, .stays_dumpable = true,
        READS_ALL},
    [PROFILE_MICROVM_QEMU] = {"QEMU of `microvm`, in the container", "The guest's use of its devices.",
        "reads its own files, and changes what the guest shares and `/dev/kvm`", "the container's",
        .stays_dumpable = true, .fixed = {{LANDLOCK_LIST, "/"}}},
    [PROFILE_VM_QEMU] = {"QEMU of `vm`, in the container", "The guest's disk and use of its devices.",
        "reads the disk, and changes its layer", "the container's", .stays_dumpable = true,
        .fixed = {{RUN, "/usr /lib /lib64"}, {READ, "/etc /dev/urandom"},
                  {CHANGE | LANDLOCK_DEVICE, "/dev/kvm"}}},
    [PROFILE_WASMER] = {"wasmer, in the container", "A WebAssembly module and its calls.",
        "runs its own files, and changes its home and the module's folders", "the container's",
        .stays_dumpable = true,
        .fixed = {{RUN, "/usr /lib /lib64"}, {READ, "/etc /proc /sys"},
                  {CHANGE | LANDLOCK_DEVICE, "/dev"}}},
};
// clang-format on

static int allow_path(const struct landlock *rules, const char *path, unsigned rights)
{
    AUTO_FD int fd = open(path, O_PATH | O_CLOEXEC | (rights & PATH_NO_FOLLOW ? O_NOFOLLOW : 0));

    if (fd < 0 ? !(rights & PATH_OPTIONAL) : landlock_allow(rules, fd, rights) < 0)
        return fail_errno("cannot keep the right to use %s", path);
    return 0;
}

static int allow(const struct landlock *rules, struct path_rule rule)
{
    if (rule.fd && landlock_allow(rules, *rule.fd, rule.rights) < 0)
        return fail_errno("cannot keep the right to use a folder");
    for (char *const *path = rule.paths; path && *path; path++)
        if (allow_path(rules, *path, rule.rights) < 0)
            return -1;
    return rule.path ? allow_path(rules, rule.path, rule.rights) : 0;
}

static int list_files(struct landlock *rules, const struct row *row, const struct path_rule *extra)
{
    if (landlock_begin(rules) < 0)
        return -1;
    for (size_t i = 0; i < FIXED_MAX && row->fixed[i].paths; i++) {
        AUTO_STRV struct strv paths = {0};

        strv_split(&paths, row->fixed[i].paths, " ");
        if (allow(rules, (struct path_rule){row->fixed[i].rights | PATH_OPTIONAL,
                                            .paths = paths.items}) < 0)
            return -1;
    }
    for (; extra && extra->rights; extra++)
        if (allow(rules, *extra) < 0)
            return -1;
    return 0;
}

void environment_wipe(void)
{
    for (char **variable = environ; variable && *variable; variable++)
        explicit_bzero(*variable, strlen(*variable));
    clearenv();
}

/*
 * The paths are opened first, while root can still reach them. Under no_new_privs, which Landlock
 * sets, no exec gives a capability back. The filters come last, since they may forbid all the rest.
 */
int confine_self(enum profile profile, const struct path_rule *extra)
{
    const struct row *row = &rows[profile];
    struct landlock rules;

    if (list_files(&rules, row, extra) < 0)
        return -1;
    if ((!row->stays_dumpable && prctl(PR_SET_DUMPABLE, 0) < 0) ||
        (row->kept != KEEPS_ALL && capabilities_keep(kept_sets[row->kept].mask) < 0))
        return fail_errno("cannot drop its privileges");
    if (row->clears_environment)
        environment_wipe();
    if (landlock_enforce(&rules) < 0)
        return -1;
    for (const enum filter *filter = row->filters; filter && *filter != FILTER_COUNT; filter++)
        if (filter_load(*filter) < 0)
            return -1;
    return 0;
}

static const char *verb(unsigned rights)
{
    if (rights & LANDLOCK_WRITE)
        return rights & LANDLOCK_READ ? "changes" : "writes";
    return rights & LANDLOCK_EXECUTE ? "reads and runs"
           : rights & LANDLOCK_READ  ? "reads"
                                     : "lists";
}

void confine_print_table(FILE *out)
{
    fputs("| Process | What it parses | Files | Network | Seccomp | Root's capabilities | Dumpable "
          "|\n"
          "|---|---|---|---|---|---|---|\n",
          out);
    for (const struct row *row = rows; row < rows + PROFILE_COUNT; row++) {
        size_t i = 0;

        fprintf(out, "| %s | %s | ", row->name, row->input);
        for (; i < FIXED_MAX && row->fixed[i].paths; i++)
            fprintf(out, "%s%s `%s`", i ? "; " : "", verb(row->fixed[i].rights),
                    row->fixed[i].paths);
        fprintf(out, "%s%s | %s | %s | %s | %s |\n", i && row->extra ? "; " : "",
                row->extra
                    ?: i ? ""
                         : "none",
                row->network ?: "none", row->filters ? "an allowlist" : "none of its own",
                kept_sets[row->kept].text, row->stays_dumpable ? "yes" : "no");
    }
}

/* motte-unpack. It confines itself before it reads a byte of the image. */
#include "helpers/unpack/check.h"
#include "helpers/unpack/folder.h"
#include "helpers/unpack/layout.h"
#include "helpers/unpack/tar.h"
#include "image/unpacker.h"
#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/fs.h"
#include "lib/base/text.h"
#include "lib/os/confine.h"
#include "lib/os/filter.h"

#include <grp.h>
#include <poll.h>
#include <signal.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <zlib.h>

#define MEMORY_MAX (4ULL << 30)
#define UNPACKED_LAYOUT "layout"

/* Root becomes its box's user, but may still read: Landlock will narrow that to the image. */
static int switch_user(uid_t uid, gid_t gid)
{
    if (uid == geteuid())
        return capabilities_clear();
    if (prctl(PR_SET_KEEPCAPS, 1) < 0 || setgroups(0, NULL) < 0 || setresgid(gid, gid, gid) < 0)
        return -1;
    return setresuid(uid, uid, uid);
}

static int confine(enum profile profile, uid_t uid, gid_t gid)
{
    struct pollfd supervisor = {STDOUT_FILENO};
    struct rlimit memory;

    umask(0);
    getrlimit(RLIMIT_AS, &memory);
    memory.rlim_cur = memory.rlim_max = memory.rlim_max < MEMORY_MAX ? memory.rlim_max : MEMORY_MAX;
    /* A change of user clears the death signal, and by then the supervisor may have gone. */
    if (setrlimit(RLIMIT_AS, &memory) < 0 || switch_user(uid, gid) < 0 ||
        prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 || poll(&supervisor, 1, 0) != 0)
        return fail_errno("cannot confine the unpacker");
    return confine_self(profile, PATH_RULES({LANDLOCK_READ, .fd = &(int){UNPACKER_SOURCE}},
                                            {LANDLOCK_READ | LANDLOCK_WRITE | LANDLOCK_WHITEOUT,
                                             .fd = &(int){UNPACKER_TARGET}}));
}

static int start_tree(struct tree *tree)
{
    *tree = (struct tree){make_beneath(UNPACKER_TARGET, LAYER_ROOT, 0755)};
    return tree->root < 0 ? fail_errno("cannot make its root") : 0;
}

static void describe(json_t *facts, const char *kind, const struct hash *digest)
{
    json_object_set_new(facts, "kind", json_string(kind));
    json_object_set_new(facts, "digest", json_sprintf("sha256:%s", digest->hex));
}

static int unpack_folder(struct tree *tree, const char *tag, json_t *facts)
{
    struct hash digest;

    if (is_layout(UNPACKER_SOURCE))
        return layout_unpack(UNPACKER_SOURCE, tag, tree, facts);
    if (folder_copy(UNPACKER_SOURCE, tree, &digest) < 0)
        return -1;
    describe(facts, "folder", &digest);
    return 0;
}

/* libarchive checks the sums of the other formats, but not gzip's. A layer has its digest. */
static int check_gzip(int file)
{
    static char block[1 << 16];
    gzFile stream = allocated(gzdopen(lseek(file, 0, SEEK_SET) < 0 ? -1 : dup(file), "r"));
    uint64_t bytes = 0;
    int got = 0, fault;

    while (!gzdirect(stream) && (got = gzread(stream, block, sizeof block)) > 0)
        if (count_bytes(&bytes, (uint64_t)got) < 0)
            return -1;
    gzerror(stream, &fault);
    gzclose(stream);
    return got < 0 || fault ? fail("it is damaged: the gzip checksum does not match" SAVE_AGAIN)
                            : 0;
}

/* Without this check, an empty or nested root would only show as a command that is not found. */
static int check_root(const struct tree *tree)
{
    AUTO_STRV struct strv names = {0};
    struct stat status;

    list_dir(tree->root, "", &names);
    if (!names.count)
        return fail("it is empty");
    if (strv_has(&names, "blobs") && strv_has(&names, "index.json"))
        return fail("it looks like an OCI layout, but has no file oci-layout" SAVE_AGAIN);

    AUTO_FREE char *inner = xformat("%s/bin", *names.items);
    if (names.count == 1 && !text_is(*names.items, "usr") &&
        fstatat(tree->root, inner, &status, AT_SYMLINK_NOFOLLOW) == 0)
        return fail("all of its contents are in the folder %.100s; name that folder, or pack it "
                    "with `tar -C`",
                    *names.items);
    return 0;
}

/* Only when all of a tar has been read is it known whether it is a root or holds one. */
static int unpack_file(struct tree *tree, const char *tag, json_t *facts)
{
    struct tar_digests digests;

    if (tar_unpack(UNPACKER_SOURCE, tree, &digests) < 0 || check_gzip(UNPACKER_SOURCE) < 0)
        return -1;
    describe(facts, "tar", &digests.stored);
    if (!is_layout(tree->root))
        return 0;

    AUTO_FD int layout = tree->root;
    if (renameat(UNPACKER_TARGET, LAYER_ROOT, UNPACKER_TARGET, UNPACKED_LAYOUT) < 0)
        return fail_errno("cannot move its layers aside");
    if (start_tree(tree) < 0 || layout_unpack(layout, tag, tree, facts) < 0)
        return -1;
    return remove_tree(UNPACKER_TARGET, UNPACKED_LAYOUT) < 0 ? fail_errno("cannot clean up") : 0;
}

static int unpack_image(struct tree *tree, const char *tag, json_t *facts)
{
    struct stat source;

    if (fstat(UNPACKER_SOURCE, &source) < 0)
        return fail_errno("cannot read it");
    if ((S_ISDIR(source.st_mode) ? unpack_folder : unpack_file)(tree, tag, facts) < 0)
        return -1;
    if (text_is(json_word(facts, "kind"), "layout"))
        return 0;
    return tag ? fail("it is no OCI layout, and so has no tag '%.200s'", tag) : check_root(tree);
}

static int unpack_layer(struct tree *tree, json_t *facts)
{
    struct tar_digests digests;

    tree->is_overlay = true;
    if (tar_unpack(UNPACKER_SOURCE, tree, &digests) < 0)
        return -1;
    describe(facts, "layer", &digests.plain);
    return 0;
}

static int check_layer(struct tree *tree, json_t *facts)
{
    struct hash digest;

    if (layer_check(tree, &digest) < 0)
        return -1;
    describe(facts, "layer", &digest);
    return 0;
}

static int run_task(char **argv, json_t *facts)
{
    struct tree tree;

    if (!argv[0] || !argv[1] || !argv[2] || fcntl(UNPACKER_TARGET, F_GETFD) < 0)
        return fail("motte-unpack is an internal program; use `motte run --image`\n");

    if (text_is(argv[0], UNPACK_LAYER) && argv[3])
        unpacked_bytes_max = MIN(strtoull(argv[3], NULL, 10), unpacked_bytes_max);

    bool checks = text_is(argv[0], UNPACK_CHECK);
    if (confine(checks ? PROFILE_LAYER_CHECKER : PROFILE_IMAGE_UNPACKER,
                (uid_t)strtoul(argv[1], NULL, 10), (gid_t)strtoul(argv[2], NULL, 10)) < 0)
        return -1;
    /* The box may have taken every right on its root away. */
    if (checks && fchmodat(UNPACKER_TARGET, LAYER_ROOT, 0755, 0) < 0)
        return fail_errno("cannot open the layer");
    if (start_tree(&tree) < 0 ||
        (checks                           ? check_layer(&tree, facts)
         : text_is(argv[0], UNPACK_LAYER) ? unpack_layer(&tree, facts)
                                          : unpack_image(&tree, argv[3], facts)) < 0)
        return -1;
    return json_object_update_new(facts, json_pack("{sI sI}", "bytes", (json_int_t)tree.bytes,
                                                   "files", (json_int_t)tree.entries));
}

int main(int argc __attribute__((unused)), char **argv)
{
    json_auto_t *facts = json_object();

    if (run_task(argv + 1, facts) == 0)
        return json_dumpfd(facts, STDOUT_FILENO, 0) < 0 ? EXIT_ERROR : 0;
    fputs(error_text(), stdout);
    return EXIT_ERROR;
}

/*
 * motte-microvm-unpack takes a guest's kernel and modules from the files that it finds open, and
 * can open no other. lib/proto/kernel_unpack.h says how it is called.
 */
#include "lib/base/alloc.h"
#include "lib/base/cpio.h"
#include "lib/base/error.h"
#include "lib/base/fs.h"
#include "lib/base/path.h"
#include "lib/base/text.h"
#include "lib/os/confine.h"
#include "lib/proto/kernel_unpack.h"

#include <archive.h>
#include <archive_entry.h>
#include <ctype.h>
#include <elf.h>

enum { INPUT_MAX = 1 << 30, MEMBER_MAX = 256 << 20, BLOCK = 1 << 16, RELEASE_MAX = 64 };

#define AUTO_ARCHIVE SCOPED(archive_release)
#define HAS_AT(blob, at, text)                 \
    ((blob).size >= (at) + sizeof(text) - 1 && \
     memcmp((blob).data + (at), text, sizeof(text) - 1) == 0)
#define FIND(blob, text) memmem((blob).data, (blob).size, text, sizeof(text) - 1)

struct blob {
    char *data;
    size_t size;
};

struct taken {
    char *release;               /* NULL until there is a kernel */
    bool may_have_9p;            /* built into that */
    struct strv modules, stamps; /* their names, and the release that each is for, or "" */
};

static void archive_release(struct archive **archive)
{
    archive_read_free(*archive);
}

static void blob_free(struct blob *blob)
{
    free(blob->data);
}

static struct archive *new_reader(int (*format)(struct archive *))
{
    struct archive *reader = allocated(archive_read_new());

    archive_read_support_filter_gzip(reader);
    archive_read_support_filter_xz(reader);
    archive_read_support_filter_zstd(reader);
    format(reader);
    return reader;
}

static int fail_archive(struct archive *reader)
{
    return fail("%s", archive_error_string(reader) ?: "it is damaged");
}

/* The caller frees whole->data, also after an error. */
static int read_member(struct archive *reader, struct blob *whole)
{
    whole->data = xalloc(MEMBER_MAX); /* untouched pages cost nothing */

    la_ssize_t size = archive_read_data(reader, whole->data, MEMBER_MAX);
    if (size < 0)
        return fail_archive(reader);
    whole->size = (size_t)size;
    return size < MEMBER_MAX ? 0 : fail("a file in it is over %s", text_size(MEMBER_MAX).text);
}

/* What is not compressed, or is in some other way, comes out as it is. */
static int expand(struct blob packed, struct blob *plain)
{
    AUTO_ARCHIVE struct archive *reader = new_reader(archive_read_support_format_raw);
    struct archive_entry *entry;

    if (archive_read_open_memory(reader, packed.data, packed.size) != ARCHIVE_OK ||
        archive_read_next_header(reader, &entry) != ARCHIVE_OK)
        return fail_archive(reader);
    return read_member(reader, plain);
}

/* The word that starts at `at`, as a new string. */
static char *word_at(struct blob blob, size_t at)
{
    size_t length = 0;

    while (at + length < blob.size && length < RELEASE_MAX &&
           isgraph(blob.data[at + length] & 0xff))
        length++;
    return xstrndup(length ? blob.data + at : "", length);
}

static char *word_after(struct blob blob, const char *before)
{
    const char *found = memmem(blob.data, blob.size, before, strlen(before));

    return word_at(blob, found ? (size_t)(found - blob.data) + strlen(before) : blob.size);
}

/* The x86 boot protocol says where in a bzImage the kernel lies, and its release. */
static int read_header(struct blob image, struct blob *packed, char **release)
{
    enum { SECTORS_AT = 0x1f1, MAGIC_AT = 0x202, RELEASE_AT = 0x20e, PAYLOAD_AT = 0x248 };
    enum { SECTOR = 512 };
    struct {
        uint32_t offset, length;
    } payload;
    uint16_t named_at;

    if (image.size < PAYLOAD_AT + sizeof payload || !HAS_AT(image, MAGIC_AT, "HdrS"))
        return fail("it is not a Debian package or a kernel for x86");
    memcpy(&payload, image.data + PAYLOAD_AT, sizeof payload);
    memcpy(&named_at, image.data + RELEASE_AT, sizeof named_at);

    size_t start = ((size_t)(uint8_t)image.data[SECTORS_AT] + 1) * SECTOR + payload.offset;
    if (payload.length <= sizeof(uint32_t) || start + payload.length > image.size)
        return fail("its kernel is truncated");
    *packed = (struct blob){image.data + start, payload.length};
    if (!HAS_AT(*packed, 0, "\x1f\x8b")) /* its size is appended, unless gzip ends with that */
        packed->size -= sizeof(uint32_t);
    *release = word_at(image, SECTOR + named_at);
    return 0;
}

/* Uncompressed it boots seconds sooner, but only if it has the note of a PVH entry point. */
static int take_kernel(struct taken *taken, struct blob image)
{
    SCOPED(blob_free) struct blob plain = {0};
    struct blob packed = image;

    if (HAS_AT(image, 0, ELFMAG))
        taken->release = word_after(image, "Linux version ");
    else if (read_header(image, &packed, &taken->release) < 0)
        return -1;
    if (expand(packed, &plain) < 0)
        return -1;
    if (HAS_AT(plain, 0, ELFMAG) && FIND(plain, "\x12\0\0\0Xen\0"))
        image = plain;
    else if (HAS_AT(image, 0, ELFMAG))
        return fail("its kernel has no PVH entry point; use the bzImage of it");
    taken->may_have_9p = !HAS_AT(plain, 0, ELFMAG) || FIND(plain, "9pnet_virtio");
    return write_all(UNPACK_KERNEL, image.data, image.size) < 0 ? fail_errno("cannot write it") : 0;
}

static int take_module(struct taken *taken, const char *name, struct blob packed)
{
    SCOPED(blob_free) struct blob plain = {0};

    if (expand(packed, &plain) < 0)
        return fail_context("the module %s", name);
    if (!HAS_AT(plain, 0, ELFMAG))
        return fail("the module %s is not compressed with gzip, xz or zstd", name);
    strv_add(&taken->modules, name);
    strv_take(&taken->stamps, word_after(plain, "vermagic="));
    if (cpio_add(UNPACK_MODULES, name, plain.data, plain.size) < 0)
        return fail_errno("cannot write it");
    return 0;
}

static int take_member(struct taken *taken, struct archive *files, const char *name)
{
    AUTO_FREE char *module = guest_module_of(name);
    SCOPED(blob_free) struct blob file = {0};

    if (module && !strv_has(&taken->modules, module))
        return read_member(files, &file) < 0 ? -1 : take_module(taken, module, file);
    if (!taken->release && (text_is(name, "vmlinuz") || text_after(name, "vmlinuz-")))
        return read_member(files, &file) < 0 ? -1 : take_kernel(taken, file);
    return 0;
}

static int take_members(struct taken *taken, struct archive *files)
{
    struct archive_entry *entry;
    int status;

    while ((status = archive_read_next_header(files, &entry)) == ARCHIVE_OK)
        if (archive_entry_filetype(entry) == AE_IFREG &&
            take_member(taken, files, path_name(archive_entry_pathname(entry) ?: "")) < 0)
            return -1;
    return status == ARCHIVE_EOF ? 0 : fail_archive(files);
}

static la_ssize_t read_through(struct archive *inner __attribute__((unused)), void *outer,
                               const void **block)
{
    static char bytes[BLOCK];

    *block = bytes;
    return archive_read_data(outer, bytes, sizeof bytes);
}

static int take_package(struct taken *taken, struct blob file)
{
    AUTO_ARCHIVE struct archive *package = new_reader(archive_read_support_format_ar);
    AUTO_ARCHIVE struct archive *files = new_reader(archive_read_support_format_tar);
    struct archive_entry *entry;

    if (archive_read_open_memory(package, file.data, file.size) == ARCHIVE_OK)
        while (archive_read_next_header(package, &entry) == ARCHIVE_OK)
            if (text_after(archive_entry_pathname(entry) ?: "", "data.tar"))
                return archive_read_open(files, package, NULL, read_through, NULL) == ARCHIVE_OK
                           ? take_members(taken, files)
                           : fail_archive(files);
    return fail("it is not a Debian package");
}

static int take_cpio(struct taken *taken, struct blob file)
{
    AUTO_ARCHIVE struct archive *files = new_reader(archive_read_support_format_cpio);

    return archive_read_open_memory(files, file.data, file.size) == ARCHIVE_OK
               ? take_members(taken, files)
               : fail_archive(files);
}

static int take_input(struct taken *taken, int fd)
{
    SCOPED(blob_free) struct blob file = {0};

    if (read_all(fd, INPUT_MAX, &file.data, &file.size) < 0)
        return fail_errno("cannot read it");
    if (HAS_AT(file, 0, "!<arch>\n"))
        return take_package(taken, file);
    if (HAS_AT(file, 0, "070701"))
        return take_cpio(taken, file);
    return taken->release ? fail("the modules are not in a folder or a Debian package")
                          : take_kernel(taken, file);
}

static int check(const struct taken *taken)
{
    if (!taken->release)
        return fail("it contains no kernel");
    for (size_t i = 0; i < taken->modules.count; i++)
        if (*taken->stamps.items[i] && !text_is(taken->stamps.items[i], taken->release))
            return fail("the kernel is %s, but the module %s is for %s", taken->release,
                        taken->modules.items[i], taken->stamps.items[i]);
    if (!taken->may_have_9p && !strv_has(&taken->modules, "9p"))
        return fail("its kernel has no 9p support; name its modules with --modules, or use the "
                    "generic kernel");
    return 0;
}

int main(void)
{
    static struct taken taken;
    int end = UNPACK_INPUTS;

    while (fcntl(end, F_GETFD) >= 0)
        end++;

    int result = confine_self(PROFILE_KERNEL_UNPACKER, NULL);
    for (int fd = UNPACK_INPUTS; fd < end && result == 0; fd++)
        result = take_input(&taken, fd);
    if (result == 0)
        result = check(&taken);
    fputs(result < 0 ? error_text() : taken.release, stdout);
    return result < 0 ? EXIT_ERROR : 0;
}

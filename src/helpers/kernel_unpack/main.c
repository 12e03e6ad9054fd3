/*
 * motte-microvm-unpack reads a Debian kernel package on stdin, and can open no file. It writes the
 * kernel, uncompressed, to descriptor 3 and a cpio archive of the guest's modules to 4. On stdout
 * it prints the release, or what went wrong.
 */
#include "lib/base/alloc.h"
#include "lib/base/cpio.h"
#include "lib/base/error.h"
#include "lib/base/fs.h"
#include "lib/base/path.h"
#include "lib/base/text.h"
#include "lib/os/confine.h"
#include "lib/proto/microvm.h"

#include <archive.h>
#include <archive_entry.h>
#include <elf.h>

enum { IMAGE_OUT = 3, MODULES_OUT, MEMBER_MAX = 256 << 20, BLOCK = 1 << 16 };

#define AUTO_ARCHIVE SCOPED(archive_release)

struct blob {
    char *data;
    size_t size;
};

static void archive_release(struct archive **archive)
{
    archive_read_free(*archive);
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

/* What is not compressed comes out as it is. */
static int expand(struct blob packed, struct blob *plain)
{
    AUTO_ARCHIVE struct archive *reader = new_reader(archive_read_support_format_raw);
    struct archive_entry *entry;

    if (archive_read_open_memory(reader, packed.data, packed.size) != ARCHIVE_OK ||
        archive_read_next_header(reader, &entry) != ARCHIVE_OK)
        return fail_archive(reader);
    return read_member(reader, plain);
}

/* The x86 boot protocol says where in a bzImage the kernel lies. Its last word is only its size. */
static int find_payload(struct blob *image)
{
    enum { SECTORS_AT = 0x1f1, MAGIC_AT = 0x202, PAYLOAD_AT = 0x248, SECTOR = 512 };
    struct {
        uint32_t offset, length;
    } payload;

    if (image->size < PAYLOAD_AT + sizeof payload || memcmp(image->data + MAGIC_AT, "HdrS", 4) != 0)
        return fail("its kernel is not for x86");
    memcpy(&payload, image->data + PAYLOAD_AT, sizeof payload);

    size_t start = ((size_t)(uint8_t)image->data[SECTORS_AT] + 1) * SECTOR + payload.offset;
    if (payload.length < sizeof(uint32_t) || start + payload.length > image->size)
        return fail("its kernel is truncated");
    *image = (struct blob){image->data + start, payload.length - sizeof(uint32_t)};
    return 0;
}

/* `module` is its name, or NULL for the kernel. */
static int extract_file(struct archive *files, const char *module)
{
    struct blob packed = {0}, plain = {0};
    int result = read_member(files, &packed);
    AUTO_FREE char *held = packed.data;

    if (result == 0)
        result = !module && find_payload(&packed) < 0 ? -1 : expand(packed, &plain);

    AUTO_FREE char *elf = plain.data;
    if (result < 0)
        return -1;
    if (plain.size < SELFMAG || memcmp(elf, ELFMAG, SELFMAG) != 0)
        return fail("%s is not compressed with gzip, xz or zstd", module ?: "its kernel");
    if ((module ? cpio_add(MODULES_OUT, module, elf, plain.size)
                : write_all(IMAGE_OUT, elf, plain.size)) < 0)
        return fail_errno("cannot write it out");
    return 0;
}

static int take_files(struct archive *files, char **release)
{
    AUTO_STRV struct strv wanted = {0}, found = {0};
    struct archive_entry *entry;
    int status;

    strv_split(&wanted, GUEST_MODULES, " ");
    while ((status = archive_read_next_header(files, &entry)) == ARCHIVE_OK) {
        const char *name = path_name(archive_entry_pathname(entry) ?: "");
        AUTO_FREE char *stem = xstrndup(name, strcspn(name, "."));
        bool is_kernel = !*release && text_after(name, "vmlinuz-");
        bool is_module = strstr(name, ".ko") && strv_has(&wanted, stem) && !strv_has(&found, stem);

        if (archive_entry_filetype(entry) != AE_IFREG || !(is_kernel || is_module))
            continue;
        if (is_kernel)
            *release = xstrdup(text_after(name, "vmlinuz-"));
        strv_add(&found, stem);
        if (extract_file(files, is_kernel ? NULL : stem) < 0)
            return -1;
    }
    if (status != ARCHIVE_EOF)
        return fail_archive(files);
    if (!*release)
        return fail("it contains no kernel");
    return strv_has(&found, "9p") ? 0
                                  : fail("its kernel has no 9p support; use the generic kernel");
}

static la_ssize_t read_through(struct archive *inner __attribute__((unused)), void *outer,
                               const void **block)
{
    static char bytes[BLOCK];

    *block = bytes;
    return archive_read_data(outer, bytes, sizeof bytes);
}

static int unpack(char **release)
{
    AUTO_ARCHIVE struct archive *package = new_reader(archive_read_support_format_ar);
    AUTO_ARCHIVE struct archive *files = new_reader(archive_read_support_format_tar);
    struct archive_entry *entry;

    if (archive_read_open_fd(package, STDIN_FILENO, BLOCK) == ARCHIVE_OK)
        while (archive_read_next_header(package, &entry) == ARCHIVE_OK)
            if (text_after(archive_entry_pathname(entry) ?: "", "data.tar"))
                return archive_read_open(files, package, NULL, read_through, NULL) == ARCHIVE_OK
                           ? take_files(files, release)
                           : fail_archive(files);
    return fail("it is not a Debian package");
}

int main(void)
{
    AUTO_FREE char *release = NULL;
    bool failed = confine_self(PROFILE_KERNEL_UNPACKER, NULL) < 0 || unpack(&release) < 0;

    fputs(failed ? error_text() : release, stdout);
    return failed ? EXIT_ERROR : 0;
}

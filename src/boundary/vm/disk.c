#include "boundary/vm/disk.h"

#include "lib/base/error.h"

#include <stdbool.h>
#include <string.h>

#define CONVERT "; make one with `qemu-img convert -O qcow2 FILE disk.qcow2`"
#define UNPACK "; unpack it first"

struct disk_signature {
    size_t at;
    const char *bytes, *message;
};

static const struct disk_signature qcow = {0, "QFI\xfb"}, boot_sector = {510, "\x55\xaa"},
                                   guid_table = {512, "EFI PART"};

static const struct disk_signature others[] = {
    {0, "KDMV", "it is a VMDK, not a raw or qcow2 disk" CONVERT},
    {0, "# Disk DescriptorFile", "it is a VMDK, not a raw or qcow2 disk" CONVERT},
    {0, "vhdxfile", "it is a VHDX, not a raw or qcow2 disk" CONVERT},
    {0, "conectix", "it is a VHD, not a raw or qcow2 disk" CONVERT},
    {64, "\x7f\x10\xda\xbe", "it is a VDI, not a raw or qcow2 disk" CONVERT},
    {0, "\x1f\x8b", "it is compressed with gzip" UNPACK},
    {0, "\xfd\x37zXZ", "it is compressed with xz" UNPACK},
    {0, "\x28\xb5\x2f\xfd", "it is compressed with zstd" UNPACK},
    {0, "BZh", "it is compressed with bzip2" UNPACK},
    {0, "PK\x03\x04", "it is a zip archive" UNPACK},
    {257, "ustar",
     "it is a tar archive, but a vm boots a whole disk; to use a tar as the root, choose another "
     "boundary, such as microvm"},
    {0x8001, "CD001",
     "it is an ISO, but a vm boots only a disk; install the system on a disk first"},
};

static bool has(const unsigned char *head, const struct disk_signature *signature)
{
    return memcmp(head + signature->at, signature->bytes, strlen(signature->bytes)) == 0;
}

static bool is_blank(const unsigned char *bytes, size_t length)
{
    return !*bytes && memcmp(bytes, bytes + 1, length - 1) == 0;
}

/* Its numbers are big-endian. */
static int check_qcow(const unsigned char *head)
{
    enum { VERSION_AT = 7, BACKING_AT = 8, CIPHER_AT = 32, FEATURES_AT = 79, DATA_FILE = 1 << 2 };

    if (head[VERSION_AT] != 2 && head[VERSION_AT] != 3)
        return fail("it is a qcow of version %d, not a qcow2" CONVERT, head[VERSION_AT]);
    if (!is_blank(head + BACKING_AT, 8))
        return fail("it has a backing file, but a vm needs a self-contained disk" CONVERT);
    if (head[VERSION_AT] == 3 && head[FEATURES_AT] & DATA_FILE)
        return fail("its data is in another file, but a vm needs a self-contained disk" CONVERT);
    return is_blank(head + CIPHER_AT, 4) ? 0 : fail("it is encrypted, which a vm does not support");
}

static int check_raw(const unsigned char *head)
{
    enum { BOOT_CODE_SIZE = 440 };

    for (size_t i = 0; i < COUNT(others); i++)
        if (has(head, &others[i]))
            return fail("%s", others[i].message);
    if (has(head, &guid_table) && is_blank(head, BOOT_CODE_SIZE))
        return fail(
            "it boots only with UEFI, but a vm has a BIOS; install a BIOS boot loader on it");
    if (!has(head, &boot_sector) || is_blank(head, BOOT_CODE_SIZE))
        return fail("it is neither a qcow2 nor a raw disk with a boot sector");
    return 0;
}

const char *disk_format(const unsigned char head[DISK_HEAD_SIZE])
{
    if (has(head, &qcow))
        return check_qcow(head) < 0 ? NULL : "qcow2";
    return check_raw(head) < 0 ? NULL : "raw";
}

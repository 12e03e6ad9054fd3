/*
 * mke2fs would take longer than all the rest of a start, and a host may not have it. With the
 * bitmaps and inode tables of all groups at the front (flex_bg), and with no journal, checksums or
 * backups, nearly all of an empty file system is zeroes:
 *
 *   superblock | group descriptors | block bitmaps | inode bitmaps | inode tables | root folder
 *
 * The offsets are those of Documentation/filesystems/ext4 in Linux.
 */
#include "lib/qemu/scratch_disk.h"

#include "lib/base/alloc.h"
#include "lib/base/fs.h"

#include <endian.h>
#include <string.h>
#include <sys/param.h>

enum {
    BLOCK = 4096,
    GROUPS = 1024, /* 128 GiB */
    GROUP_BLOCKS = 8 * BLOCK,
    GROUP_INODES = 8192,
    INODE_SIZE = 256,
    DESCRIPTOR_SIZE = 32,
    TABLE_BLOCKS = GROUP_INODES * INODE_SIZE / BLOCK,
    ROOT_INODE = 2,
    RESERVED_INODES = 10,
    SUPERBLOCK_OFFSET = 1024,

    DESCRIPTORS = 1,
    BLOCK_BITMAPS = DESCRIPTORS + GROUPS * DESCRIPTOR_SIZE / BLOCK,
    INODE_BITMAPS = BLOCK_BITMAPS + GROUPS,
    INODE_TABLES = INODE_BITMAPS + GROUPS,
    ROOT_FOLDER = INODE_TABLES + GROUPS * TABLE_BLOCKS,
    USED_BLOCKS = ROOT_FOLDER + 1,
};

/* A number of up to 32 bits. Lists of them end in a value of 0. */
struct disk_field {
    uint16_t offset;
    uint32_t value;
};

static const struct disk_field superblock[] = {
    {0x00, (GROUPS * GROUP_INODES)},
    {0x04, (GROUPS * GROUP_BLOCKS)},
    {0x0c, (GROUPS * GROUP_BLOCKS) - USED_BLOCKS},
    {0x10, (GROUPS * GROUP_INODES) - RESERVED_INODES},
    {0x18, 2}, /* blocks, and clusters, of 1024 << 2 bytes */
    {0x1c, 2},
    {0x20, GROUP_BLOCKS},
    {0x24, GROUP_BLOCKS},
    {0x28, GROUP_INODES},
    {0x38, 0xef53}, /* the magic number */
    {0x3a, 1},      /* it is clean */
    {0x3c, 1},      /* it goes on after an error */
    {0x4c, 1},      /* the revision that has features */
    {0x54, RESERVED_INODES + 1},
    {0x58, INODE_SIZE},
    {0x5c, 0x228}, /* ext_attr, dir_index, sparse_super2 */
    {0x60, 0x242}, /* filetype, extent, flex_bg */
    {0x64, 0x06b}, /* sparse_super, large_file, huge_file, dir_nlink, extra_isize */
    {0xfc, 1},     /* names are hashed with half MD4, */
    {0x160, 1},    /* as signed characters */
    {0x174, 4},    /* 1 << 4 groups are allocated from together */
    {0},
};

static const struct disk_field root_inode[] = {
    {0x00, S_IFDIR | 0755}, {0x04, BLOCK},       {0x1a, 2 /* links */},
    {0x1c, BLOCK / 512},    {0x28, ROOT_FOLDER}, {0},
};

/* Each entry has an inode, its own length, the length of its name, a type and the name. */
static const struct disk_field root_entries[] = {
    {0, ROOT_INODE},
    {4, 12},
    {6, 1},
    {7, 2},
    {8, '.'},
    {12, ROOT_INODE},
    {16, BLOCK - 12},
    {18, 2},
    {19, 2},
    {20, '.' << 8 | '.'},
    {0},
};

/* In rising order of their offsets, since a narrow field is written with zeroes after it. */
static void fill(uint8_t *bytes, const struct disk_field *field)
{
    for (; field->value; field++)
        memcpy(bytes + field->offset, &(uint32_t){htole32(field->value)}, sizeof(uint32_t));
}

static int write_at(int fd, off_t block, off_t offset, const void *bytes, size_t length)
{
    return lseek(fd, block * BLOCK + offset, SEEK_SET) < 0 ? -1 : write_all(fd, bytes, length);
}

static int write_fields(int fd, off_t block, off_t offset, const struct disk_field *fields)
{
    uint8_t bytes[512] = {0};

    fill(bytes, fields);
    return write_at(fd, block, offset, bytes, sizeof bytes);
}

static int write_descriptors(int fd)
{
    AUTO_FREE uint8_t *table = xalloc((size_t)GROUPS * DESCRIPTOR_SIZE);

    for (uint32_t group = 0; group < GROUPS; group++) {
        uint32_t before = MIN(USED_BLOCKS, group * GROUP_BLOCKS);
        uint32_t free_blocks = GROUP_BLOCKS - MIN(GROUP_BLOCKS, USED_BLOCKS - before);
        uint32_t free_inodes = GROUP_INODES - (group ? 0 : RESERVED_INODES);

        fill(table + (size_t)group * DESCRIPTOR_SIZE,
             (const struct disk_field[]){{0x00, BLOCK_BITMAPS + group},
                                         {0x04, INODE_BITMAPS + group},
                                         {0x08, INODE_TABLES + group * TABLE_BLOCKS},
                                         {0x0c, free_inodes << 16 | free_blocks},
                                         {0x10, group == 0}, /* its folders */
                                         {0}});
    }
    return write_at(fd, DESCRIPTORS, 0, table, (size_t)GROUPS * DESCRIPTOR_SIZE);
}

/* Sets the first `count` bits of the bitmaps that start at `block`. */
static int write_bits(int fd, off_t block, size_t count)
{
    AUTO_FREE uint8_t *bits = xalloc(count / 8 + 1);

    memset(bits, UINT8_MAX, count / 8);
    bits[count / 8] = (uint8_t)((1U << count % 8) - 1);
    return write_at(fd, block, 0, bits, count / 8 + 1);
}

int scratch_disk_make(int dir, const char *name)
{
    AUTO_FD int fd = openat(dir, name, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);

    return fd < 0 || ftruncate(fd, (off_t)GROUPS * GROUP_BLOCKS * BLOCK) < 0 ||
                   write_fields(fd, 0, SUPERBLOCK_OFFSET, superblock) < 0 ||
                   write_descriptors(fd) < 0 || write_bits(fd, BLOCK_BITMAPS, USED_BLOCKS) < 0 ||
                   write_bits(fd, INODE_BITMAPS, RESERVED_INODES) < 0 ||
                   write_fields(fd, INODE_TABLES, (off_t)(ROOT_INODE - 1) * INODE_SIZE,
                                root_inode) < 0 ||
                   write_fields(fd, ROOT_FOLDER, 0, root_entries) < 0
               ? -1
               : 0;
}

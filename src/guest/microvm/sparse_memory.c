/*
 * Preloaded into QEMU for a guest whose memory may be saved. That reads all of it, and most of the
 * snapshot's file is holes, each page of which the host would then allocate in its cache. So
 * anonymous memory is mapped in place of the larger holes.
 */
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { HOLE_BYTES_MIN = 1 << 20, PAGE_BYTES = 4096 };

void *map_for_guest(void *place, size_t size, int rights, int flags, int fd,
                    off_t offset) __asm__("mmap64");

static char *map(void *place, size_t size, int rights, int flags, int fd, off_t offset)
{
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    return (char *)syscall(SYS_mmap, place, size, rights, flags, fd, offset);
}

/* The snapshot is descriptor 0: see launcher_restore.c. */
void *map_for_guest(void *place, size_t size, int rights, int flags, int fd, off_t offset)
{
    char *memory = map(place, size, rights, flags, fd, offset);

    if (memory == MAP_FAILED || fd != STDIN_FILENO || offset ||
        (flags & (MAP_SHARED | MAP_ANONYMOUS)))
        return memory;
    for (off_t start, end = 0; (start = lseek(fd, end, SEEK_HOLE)) >= 0 &&
                               (end = lseek(fd, start, SEEK_DATA)) > start && (size_t)end <= size;)
        if (end - start >= HOLE_BYTES_MIN && start % PAGE_BYTES == 0 && end % PAGE_BYTES == 0 &&
            map(memory + start, (size_t)(end - start), rights, flags | MAP_ANONYMOUS | MAP_FIXED,
                -1, 0) == MAP_FAILED)
            return MAP_FAILED;
    return memory;
}

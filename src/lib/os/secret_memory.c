#include "lib/os/secret_memory.h"

#include <stddef.h>
#include <string.h>
#include <sys/mman.h>

struct secret_pages {
    size_t size; /* of the mapping; in a child it is 0, and the pages stay until that ends */
    max_align_t bytes[];
};

void *secret_alloc(size_t size)
{
    size_t whole = sizeof(struct secret_pages) + size;
    struct secret_pages *pages =
        mmap(NULL, whole, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    if (pages == MAP_FAILED || madvise(pages, whole, MADV_WIPEONFORK) < 0 ||
        madvise(pages, whole, MADV_DONTDUMP) < 0)
        return allocated(NULL);
    pages->size = whole;
    return pages->bytes;
}

char *secret_strdup(const char *text)
{
    size_t size = strlen(text) + 1;

    return memcpy(secret_alloc(size), text, size);
}

void secret_free(void *secret)
{
    if (!secret)
        return;

    struct secret_pages *pages = (void *)((char *)secret - offsetof(struct secret_pages, bytes));
    munmap(pages, pages->size);
}

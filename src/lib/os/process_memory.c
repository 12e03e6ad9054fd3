#include "lib/os/process_memory.h"

#include "lib/base/alloc.h"

#include <sys/uio.h>

bool process_memory_read(struct process_memory *memory, uint64_t address, void *into, size_t size)
{
    for (size_t i = 0; i < size; i++, address++) {
        uint64_t start = address - address % MEMORY_PAGE;

        if (start != memory->address) {
            // NOLINTNEXTLINE(performance-no-int-to-ptr): an address in another process
            struct iovec here = {memory->page, MEMORY_PAGE}, there = {(void *)start, MEMORY_PAGE};

            if (process_vm_readv(memory->pid, &here, 1, &there, 1, 0) != MEMORY_PAGE)
                return false;
            memory->address = start;
        }
        ((char *)into)[i] = memory->page[address % MEMORY_PAGE];
    }
    return true;
}

char *process_memory_read_text(struct process_memory *memory, uint64_t address, size_t most)
{
    static char text[PEEK_TEXT_MAX];
    size_t length = 0;

    for (; length < most; length++) {
        if (!process_memory_read(memory, address + length, &text[length], 1))
            return NULL;
        if (!text[length])
            break;
    }
    return xstrndup(text, length);
}

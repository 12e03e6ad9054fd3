/* Reading the memory of a process that waits in a system call. It may change at any time. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

enum { MEMORY_PAGE = 4096, PEEK_TEXT_MAX = 64 << 10 };

/* The last page is kept, since arguments lie side by side. */
struct process_memory {
    pid_t pid;
    uint64_t address; /* of `page`, or 1 for none */
    char page[MEMORY_PAGE];
};

bool process_memory_read(struct process_memory *memory, uint64_t address, void *into, size_t size);

/* At most `most` bytes of a string, or NULL. */
char *process_memory_read_text(struct process_memory *memory, uint64_t address, size_t most);

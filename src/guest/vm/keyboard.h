/* A US keyboard: the key, by QEMU's name for it, that gives an X keysym. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct qemu_key {
    char name[16]; /* empty if there is no such key */
    bool needs_shift;
};

struct qemu_key qemu_key_of(uint32_t keysym);

/* What the plan puts in the container for the launcher. The guest gets none of it. */
#pragma once

#include "lib/proto/microvm.h"

/* QEMU brings its libraries, since an image has others. */
#define VM_RUNTIME "/.motte-vm"
#define VM_LAUNCHER VM_RUNTIME "/launch"
#define VM_SNAPSHOT VM_RUNTIME "/snapshot"
#define VM_FIRMWARE VM_RUNTIME "/firmware"
#define VM_SCRATCH VM_RUNTIME "/scratch"
#define VM_DISK VM_SCRATCH "/disk" /* the launcher makes it */
#define VM_QEMU VM_RUNTIME "/qemu"
#define VM_LOADER VM_RUNTIME "/ld.so"
#define VM_BACKLOG VM_RUNTIME "/backlog.so"
#define VM_WHOLE_ROOT VM_RUNTIME "/root.so"
#define VM_SPARSE VM_RUNTIME "/sparse.so"
#define VM_LIBRARIES VM_RUNTIME "/lib"

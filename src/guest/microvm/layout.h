/* What the plan puts in the container for the launcher. The guest gets none of it. */
#pragma once

#include "lib/proto/microvm.h"

/* QEMU brings its libraries, since an image has others. */
#define KIT "/.motte-vm"
#define KIT_LAUNCHER KIT "/launch"
#define KIT_SNAPSHOT KIT "/snapshot"
#define KIT_FIRMWARE KIT "/firmware"
#define KIT_QEMU KIT "/qemu"
#define KIT_LOADER KIT "/ld.so"
#define KIT_BACKLOG KIT "/backlog.so"
#define KIT_LIBRARIES KIT "/lib"

/* Copying a folder of an overlay up, so that it can be renamed. This is the box's side. */
#pragma once

#include "lib/proto/copy_up.h"

/* `number` is the supervisor's for this copy-up. Sets errno, and no message. */
int copy_up_folder(const char *path, int number);

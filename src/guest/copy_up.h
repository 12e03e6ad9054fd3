/* Making a folder of an overlay one that can be renamed. supervisor/copy_up.h is the supervisor's
 * side. */
#pragma once

#include "lib/proto/copy_up.h"

/* `lift` is the number that the supervisor gave this one. Sets errno, and no message. */
int copy_up_folder(const char *path, int lift);

#pragma once

/* Makes the overlay folder at `path` one that can be renamed. Sets errno, and no message. */
int lift_folder(const char *path);

/* Removing from the shared store, and from this server's copies, what nothing needs any more. */
#pragma once

int shared_sweep(void);

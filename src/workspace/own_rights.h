/* Reading the user's own files whatever their modes, without changing those. */
#pragma once

/*
 * Moves this process into a user namespace in which it has root's rights over the files of its own
 * user and group. It does nothing for root, or on a system that forbids that.
 */
int take_rights_over_own_files(void);

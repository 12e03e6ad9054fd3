#pragma once

/*
 * Asks systemd (the user's, or for root the system's) to move this process to a new scope whose
 * cgroup it may manage. Returns -1, with no message, if there is none or it declines.
 */
int systemd_request_scope(const char *name);

/*
 * Under cgroup v2, a cgroup that limits its children may hold no process. So a server moves into a
 * child of the cgroup that it was given, and the runs that it starts make theirs beside that child.
 *
 *   the unit's or the container's cgroup
 *     motte-server     the server, and motte's own processes for each box
 *     motte-boxes      limited to what is left for all boxes together; not always there
 *       motte-RUN      one box
 */
#pragma once

/*
 * For a server, before it starts any process. Where no cgroup is delegated it does nothing. After a
 * failure the server can go on, and the watchdog enforces the limits.
 */
int server_cgroup_prepare(void);

/* If `own` is a server's cgroup, the one beneath which a box's belongs. Otherwise NULL. */
char *server_cgroup_for_boxes(const char *own);

/* Why this machine refuses a box its namespaces or its mounts, and what to do about that. */
#pragma once

/*
 * For a step that failed with the errno `reason`. Returns a new string, or NULL if nothing around
 * motte is known to give that error. `root` is the folder that holds proc/.
 */
char *refusal_remedy(int root, int reason);

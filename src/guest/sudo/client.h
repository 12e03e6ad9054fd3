/* motte's sudo, su and runuser. Each has the sudo server run a command, and stands for it. */
#pragma once

/* Returns an exit status. */
int sudo_main(const char *name, int argc, char **argv);

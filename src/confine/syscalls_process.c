#include "confine/syscalls.h"

const struct syscall_rule sharing_the_host[] = {{0}};

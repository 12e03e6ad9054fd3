/*
 * An attacker who took over a connection's process would have this box's databases, and the host's
 * network if one of them lies there. It could write no file, start no program and read nothing else
 * of the user's.
 */
#include "helpers/data/confine.h"

#include "lib/base/error.h"
#include "lib/os/confine.h"

#include <sys/param.h>
#include <sys/resource.h>

enum { WORKING_MB = 512 };

/* A result's buffer grows by doubling. */
static int limit_memory(const struct sources *sources)
{
    struct rlimit memory;
    uint64_t result_mb = 0;

    for (size_t i = 0; i < sources->count; i++)
        result_mb = MAX(result_mb, sources->items[i].max_result_mb);
    if (getrlimit(RLIMIT_DATA, &memory) < 0)
        return -1;
    memory.rlim_cur = memory.rlim_max = MIN(memory.rlim_max, (WORKING_MB + 2 * result_mb) << 20);
    return setrlimit(RLIMIT_DATA, &memory);
}

int confine_data_connection(const struct sources *sources)
{
    struct source_needs needs = {0};

    for (size_t i = 0; i < sources->count; i++)
        sources->items[i].engine->prepare(&sources->items[i], &needs);

    /* A file that is missing is skipped here, and the query fails later. */
    AUTO_STRV struct strv files = needs.files, sockets = needs.sockets;
    if (limit_memory(sources) < 0)
        return fail_errno("cannot limit its memory");
    return confine_self(needs.unix_sockets ? PROFILE_DATA_UNIX
                        : needs.ip_sockets ? PROFILE_DATA_IP
                                           : PROFILE_DATA_FILES,
                        PATH_RULES({LANDLOCK_READ | PATH_OPTIONAL, .paths = files.items},
                                   {LANDLOCK_CONNECT | PATH_OPTIONAL, .paths = sockets.items}));
}

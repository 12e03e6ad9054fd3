#include "supervisor/daemon/timers.h"

#include "lib/base/clock.h"

#define EXPIRE_MS_MAX (366ULL * 24 * 3600 * 1000)

const char *on_expire_name(enum on_expire action)
{
    static const char *const names[] = {[EXPIRE_AS_BEFORE] = "",
                                        [EXPIRE_STOP] = "stop",
                                        [EXPIRE_PAUSE] = "pause",
                                        [EXPIRE_SAVE] = "pause-no-memory"};

    return names[action];
}

bool timers_set_expiry(struct box_timers *timers, uint64_t ms, int action)
{
    if (ms > EXPIRE_MS_MAX || action < EXPIRE_AS_BEFORE || action > EXPIRE_SAVE)
        return false;
    timers->expire_ms = (int64_t)ms;
    timers->on_expire = (enum on_expire)action ?: timers->on_expire;
    return true;
}

void timers_restart_expiry(struct box_timers *timers, bool is_paused)
{
    timers->expiry_ns =
        timers->expire_ms && !is_paused ? clock_ns() + timers->expire_ms * NS_PER_MS : 0;
}

int64_t timers_expiry_time(const struct box_timers *timers)
{
    return timers->expiry_ns ? (clock_real_ns() + timers->expiry_ns - clock_ns()) / NS_PER_MS : 0;
}

void timers_thaw(struct box_timers *timers)
{
    if (timers->deadline_ns && timers->frozen_ns)
        timers->deadline_ns += clock_ns() - timers->frozen_ns;
    timers->frozen_ns = 0;
}

/*
 * motte-microvm-init is process 1 of the guest. It does all that no run has a say in, and then
 * waits on its port. That is the snapshot, so every run begins in the middle of a read.
 */
#include "base/alloc.h"
#include "base/error.h"
#include "base/fs.h"
#include "confine/filter.h"
#include "ferry/ferry.h"
#include "wall/microvm/guest.h"

#include <linux/random.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <time.h>

static int receive(int port, void *data, size_t size)
{
    for (size_t done = 0; done < size;) {
        ssize_t got = read(port, (char *)data + done, size - done);

        if (got <= 0)
            return fail("the host has gone");
        done += (size_t)got;
    }
    return 0;
}

static int report(int port, int result)
{
    struct report said = {""};

    if (result < 0)
        snprintf(said.error, sizeof said.error, "%s", error_text());
    return write_all(port, &said, sizeof said) < 0 ? -1 : result;
}

/*
 * Every run wakes with the same state in the kernel's generator, until this. The boot id is drawn
 * from it when first read, and nothing has read it yet.
 */
static int reseed(const struct welcome *welcome)
{
    struct {
        int bits, bytes;
        uint8_t seed[sizeof welcome->seed];
    } entropy = {8 * sizeof entropy.seed, sizeof entropy.seed};
    AUTO_FD int random = open("/dev/urandom", O_WRONLY | O_CLOEXEC);

    memcpy(entropy.seed, welcome->seed, sizeof entropy.seed);
    if (ioctl(random, RNDADDENTROPY, &entropy) < 0 || ioctl(random, RNDRESEEDCRNG) < 0)
        return fail_errno("cannot give the guest fresh randomness");
    return 0;
}

/* Asked for, because the welcome has waited as long as the restore took. */
static int set_clock(int port)
{
    struct timespec now;

    if (write_all(port, "?", 1) < 0 || receive(port, &now, sizeof now) < 0 ||
        clock_settime(CLOCK_REALTIME, &now) < 0)
        return fail_errno("cannot set the guest's clock");
    return 0;
}

static int take_steps(const struct welcome *welcome, const char *steps)
{
    for (const char *at = steps; at < steps + welcome->steps_size;) {
        const char *detail = at + strlen(at) + 1;
        enum step step = (enum step) * at;

        if ((step == STEP_HOST_PORT || step == STEP_PUBLISHED
                 ? forward_step(step, at + 1, detail)
                 : root_step(welcome, step, at + 1, detail)) < 0)
            return -1;
        at = detail + strlen(detail) + 1;
    }
    return 0;
}

/* The command inherits this: the container's own filter, before a kernel that it has to itself. */
static int confine(void)
{
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0)
        return fail_errno("cannot give up new privileges");
    return filter_load(FILTER_BOX);
}

static int wake(int port)
{
    struct welcome welcome;

    if (receive(port, &welcome, sizeof welcome) < 0 || welcome.steps_size > STEPS_MAX)
        return fail("the guest was sent no welcome");

    AUTO_FREE char *steps = xalloc(welcome.steps_size + 2);
    if (receive(port, steps, welcome.steps_size) < 0 || set_clock(port) < 0 ||
        reseed(&welcome) < 0 || take_steps(&welcome, steps) < 0 || root_enter(&welcome) < 0)
        return -1;
    return forwards_start(port) < 0 ? -1 : confine();
}

int main(void)
{
    if (getpid() != 1)
        return EXIT_ERROR;

    int port = boot_drivers();
    bool booted = port >= 0 && !*error_text() && network_prepare() == 0 && root_prepare() == 0;

    if (report(port, booted ? 0 : -1) == 0 && report(port, wake(port)) == 0)
        ferry_serve(port, port, sync);
    sleep(1);          /* for the last words to get out */
    return EXIT_ERROR; /* the kernel panics, and QEMU ends */
}

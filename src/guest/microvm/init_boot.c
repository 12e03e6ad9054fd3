/* What process 1 sets up before the snapshot: drivers, virtio ports and the network. */
#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/fs.h"

#include "guest/microvm/init.h"

#include <arpa/inet.h>
#include <glob.h>
#include <net/if.h>
#include <net/route.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/syscall.h>

enum { PORT_TRIES = 5000, TRY_US = 2000 };

static int load_modules(const char *list)
{
    AUTO_STRV struct strv names = {0};

    strv_split(&names, list, " ");
    STRV_FOREACH (name, &names) {
        AUTO_FD int module = open(name, O_RDONLY | O_CLOEXEC);

        if (module >= 0 && (syscall(SYS_finit_module, module, "", 0) < 0 || unlink(name) < 0))
            return fail_errno("cannot load the module %s", name);
    }
    return 0;
}

/* The device's number varies, and a port comes a little after its driver. */
int boot_port(int number)
{
    AUTO_FREE char *pattern = xformat("/dev/vport*p%d", number);

    for (int tries = 0; tries < PORT_TRIES; tries++, usleep(TRY_US)) {
        glob_t found;

        if (glob(pattern, 0, NULL, &found) != 0)
            continue;

        int port = open(found.gl_pathv[0], O_RDWR | O_CLOEXEC);
        globfree(&found);
        if (port >= 0)
            return port;
    }
    return fail("the guest has no virtio port");
}

int boot_drivers(void)
{
    static const char *const mounts[][2] = {
        {"devtmpfs", "/dev"}, {"proc", "/proc"}, {"sysfs", "/sys"}, {"cgroup2", "/cgroup"}};

    for (size_t i = 0; i < COUNT(mounts); i++)
        if ((mkdir(mounts[i][1], 0755) < 0 && errno != EEXIST) ||
            mount(mounts[i][0], mounts[i][1], mounts[i][0], 0, NULL) < 0)
            return fail_errno("cannot mount %s", mounts[i][1]);
    /* With no console the kernel opens none of the three, and the port must not become one. */
    for (int fd = 0; fd >= 0 && fd < STDERR_FILENO;)
        fd = open("/dev/null", O_RDWR);
    return load_modules(SUPPORT_MODULES " " BOOT_MODULES);
}

int boot_finish(bool is_contained)
{
    if (is_contained && load_modules(CONTAINED_MODULES) < 0)
        return -1;
    if (write_setting(AT_FDCWD, "/proc/sys/kernel/modules_disabled", "1") < 0)
        return fail_errno("cannot forbid more modules");
    return 0;
}

static struct sockaddr address(const char *text)
{
    union {
        struct sockaddr any;
        struct sockaddr_in v4;
    } place = {.v4 = {AF_INET, .sin_addr = {inet_addr(text)}}};

    return place.any;
}

static int add_route(int control, const char *destination, const char *mask)
{
    struct rtentry route = {
        .rt_dst = address(destination),
        .rt_genmask = address(mask),
        .rt_gateway = address(GUEST_ROUTER),
        .rt_flags = RTF_UP | RTF_GATEWAY,
    };

    return ioctl(control, SIOCADDRT, &route);
}

/* The resolver's address is routed out, so the container's resolv.conf is right in here too. */
int network_prepare(void)
{
    AUTO_FD int control = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);

    if (control < 0 ||
        ioctl(control, SIOCSIFFLAGS, &(struct ifreq){{"lo"}, {.ifru_flags = IFF_UP}}) < 0 ||
        write_setting(AT_FDCWD, "/proc/sys/net/ipv6/conf/eth0/disable_ipv6", "1") < 0 ||
        write_setting(AT_FDCWD, "/proc/sys/net/ipv4/conf/eth0/route_localnet", "1") < 0 ||
        ioctl(control, SIOCSIFADDR, &(struct ifreq){{"eth0"}, {address(GUEST_ADDRESS)}}) < 0 ||
        ioctl(control, SIOCSIFFLAGS, &(struct ifreq){{"eth0"}, {.ifru_flags = IFF_UP}}) < 0 ||
        add_route(control, "0.0.0.0", "0.0.0.0") < 0 ||
        add_route(control, GUEST_RESOLVER, "255.255.255.255") < 0)
        return fail_errno("cannot set up the guest's network");
    return 0;
}

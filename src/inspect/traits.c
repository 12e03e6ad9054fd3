#include "inspect/traits.h"

static const char guest_gaps[] =
    "Its kernel lies at the same addresses in every run, runs share the snapshot's pages, and a "
    "guest whose kernel has fallen can forge its own events.";
static const char guest_limits[] = "Within that, a cgroup in the guest holds the command.";

static const struct traits traits[BOUNDARY_COUNT] = {
    [BOUNDARY_CONTAINER] =
        {
            .layer = "the host's kernel: namespaces, Landlock and a seccomp allowlist",
            .unit = "a tree of processes",
            .escape = "one fault in the host's kernel",
            .escape_route = "A fault in a system call that the filter allows gives the host.",
            .strength = HOST_KERNEL,
            .reaches_granted_sockets = true,
            .can_grant_sockets = true,
        },
    [BOUNDARY_PROCESS] =
        {
            .layer = "the host's kernel: Landlock and a seccomp allowlist, with no namespaces",
            .unit = "a tree of processes",
            .escape =
                "one fault in the host's kernel, or one call that Landlock and the filter miss",
            .escape_route =
                "A fault in a system call that the filter allows gives the host. With no "
                "namespace behind them, so does a gap in Landlock or the filter.",
            .strength = HOST_KERNEL,
            .gaps = "Any host process can connect to a server of the box's. Root's box can read "
                    "root's files in the system folders. If motte's keeper is killed, the box's "
                    "processes live on.",
            .can_grant_sockets = true,
        },
    [BOUNDARY_GVISOR] =
        {
            .layer = "gVisor's kernel in user space, inside a container that has no Landlock and "
                     "allows mounts",
            .unit = "a tree of processes, with a kernel of its own",
            .escape = "a fault in gVisor and then one in the host's kernel, or one in the host's "
                      "TCP or UDP",
            .escape_route =
                "A fault in gVisor's kernel or file server leads into the container around it, "
                "and from there a fault in the host's kernel gives the host.",
            .gaps = "TCP and UDP use the host's network stack, which gVisor does not shield.",
            .limits = "gVisor's kernel counts the command's processes.",
            .strength = OWN_KERNEL,
        },
    [BOUNDARY_MICROVM] =
        {
            .layer = "a virtual machine under KVM, with QEMU inside a container",
            .unit = "a machine, with a kernel of its own",
            .escape = "a fault in KVM; or one in QEMU, and then one in the host's kernel",
            .escape_route =
                "A fault in KVM gives the host. One in QEMU's virtio, 9p or network code "
                "leads into the "
                "container around it, and from there a fault in the host's kernel does.",
            .gaps = guest_gaps,
            .limits = guest_limits,
            .strength = HARDWARE,
        },
    [BOUNDARY_WASM] =
        {
            .layer = "wasmer's checks on a WASI module, inside a container",
            .unit = "one module",
            .escape = "a fault in wasmer, and then one in the host's kernel",
            .escape_route =
                "A fault in wasmer's compiler or its WASI calls leads into the container around "
                "it, and from there a fault in the host's kernel gives the host.",
            .strength = OWN_KERNEL,
        },
    [BOUNDARY_VM] =
        {
            .layer = "a whole PC under KVM, with QEMU inside a container",
            .unit = "a machine, with a whole operating system",
            .escape = "a fault in KVM; or one in QEMU, and then one in the host's kernel",
            .escape_route =
                "A fault in KVM gives the host. One in QEMU's disk, display, USB or network "
                "devices leads into the container around it, and from there a fault in the "
                "host's kernel does.",
            .gaps = "The record has no program that runs in the guest, only its screen and its "
                    "network.",
            .limits = "They cover QEMU, and nothing counts the guest's processes.",
            .strength = HARDWARE,
        },
};

const struct traits *traits_of(enum boundary_kind boundary)
{
    return &traits[boundary];
}

bool boundary_emulates(enum boundary_kind boundary)
{
    return traits[boundary].strength == HARDWARE;
}

const struct traits *emulated_traits_of(enum boundary_kind boundary)
{
    static struct traits emulated[BOUNDARY_COUNT];
    struct traits *own = &emulated[boundary];

    *own = traits[boundary];
    if (!boundary_emulates(boundary))
        return own;
    own->layer = "QEMU's software emulation, which is no hardware boundary, inside a container";
    own->escape =
        "one fault in the host's kernel, since QEMU does not promise to hold an emulated guest";
    own->escape_route =
        "QEMU does not count a way out of emulation as a security fault. One leads into the "
        "container around it, and from there a fault in the host's kernel gives the host.";
    own->strength = HOST_KERNEL;
    return own;
}

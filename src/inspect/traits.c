#include "inspect/traits.h"

static const char guest_gaps[] =
    "The guest kernel is at the same addresses in every run, runs share the snapshot's memory "
    "pages, and a guest whose kernel is compromised can forge its own events.";
static const char guest_limits[] = "Within that, a cgroup in the guest limits the command.";

static const struct traits traits[] = {
    [BOUNDARY_CONTAINER] =
        {
            .layer = "the host's kernel: namespaces, Landlock and a seccomp allowlist",
            .unit = "a tree of processes",
            .escape = "one bug in the host's kernel",
            .escape_route =
                "A kernel bug in a system call that the filter allows gives access to the host.",
            .strength = HOST_KERNEL,
            .root = "Root has no capability. Only the seccomp filter keeps the box's programs from "
                    "making user namespaces, because motte's sudo server needs them.",
            .reaches_granted_sockets = true,
            .can_grant_sockets = true,
        },
    [BOUNDARY_PROCESS] =
        {
            .layer = "the host's kernel: Landlock and a seccomp allowlist, with no namespaces",
            .unit = "a tree of processes",
            .escape = "one bug in the host's kernel, or one system call that Landlock and the "
                      "filter miss",
            .escape_route =
                "A kernel bug in a system call that the filter allows gives access to the host. "
                "Because there are no namespaces, so does a gap in Landlock or the filter.",
            .strength = HOST_KERNEL,
            .gaps = "Any host process can connect to a server in the box. A box started by root "
                    "can read root's files in the system folders. If motte's init process for the "
                    "box is killed, the box's processes keep running.",
            .can_grant_sockets = true,
        },
    [BOUNDARY_GVISOR] =
        {
            .layer = "gVisor's kernel in user space, inside a container that has no Landlock and "
                     "allows mounts",
            .unit = "a tree of processes, with a kernel of its own",
            .escape = "a bug in gVisor and then one in the host's kernel, or one bug in the host's "
                      "TCP or UDP stack",
            .escape_route =
                "A bug in gVisor's kernel or file server gives access to the container around it, "
                "and from there a bug in the host's kernel gives access to the host.",
            .gaps = "TCP and UDP use the host's network stack, which gVisor does not shield.",
            .limits = "gVisor's kernel counts the command's processes.",
            .root =
                "Root has capabilities in gVisor's kernel, and so reaches more of it. gVisor does "
                "not hold root to max_processes, and only the container's much higher limit does.",
            .strength = OWN_KERNEL,
        },
    [BOUNDARY_MICROVM] =
        {
            .layer = "a virtual machine under KVM, with QEMU inside a container",
            .unit = "a machine, with a kernel of its own",
            .escape = "a bug in KVM, or a bug in QEMU and then one in the host's kernel",
            .escape_route =
                "A bug in KVM gives access to the host. A bug in QEMU's virtio, 9p, disk or "
                "network code gives access to the container around it, and from there "
                "a bug in the host's kernel gives access to the host.",
            .gaps = guest_gaps,
            .limits = guest_limits,
            .root =
                "Root controls the guest, so it can leave programs out of the record, and lift the "
                "guest's limits up to those on QEMU. QEMU can open every file of the container.",
            .strength = HARDWARE,
        },
    [BOUNDARY_WASM] =
        {
            .layer = "wasmer's checks on a WASI module, inside a container",
            .unit = "one module",
            .escape = "a bug in wasmer and then one in the host's kernel",
            .escape_route =
                "A bug in wasmer's compiler or its WASI calls gives access to the container around "
                "it, and from there a bug in the host's kernel gives access to the host.",
            .strength = OWN_KERNEL,
        },
    [BOUNDARY_VM] =
        {
            .layer = "a whole PC under KVM, with QEMU inside a container",
            .unit = "a machine, with a whole operating system",
            .escape = "a bug in KVM, or a bug in QEMU and then one in the host's kernel",
            .escape_route = "A bug in KVM gives access to the host. A bug in QEMU's disk, display, "
                            "USB or network devices gives access to the container around it, and "
                            "from there a bug in the host's kernel gives access to the host.",
            .gaps = "The record shows only the guest's screen and network traffic, not the "
                    "programs that run in it.",
            .limits = "The limits apply to QEMU, and the guest's processes are not counted.",
            .strength = HARDWARE,
        },
};

_Static_assert(COUNT(traits) == BOUNDARY_COUNT, "each boundary needs a row");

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
    own->layer = "QEMU's software emulation, which gives no hardware isolation, inside a container";
    own->escape =
        "one bug in the host's kernel, because QEMU does not promise to contain an emulated guest";
    own->escape_route = "QEMU does not treat an escape from emulation as a security bug. Such an "
                        "escape gives access to the container around it, and from there a bug in "
                        "the host's kernel gives access to the host.";
    own->strength = HOST_KERNEL;
    return own;
}

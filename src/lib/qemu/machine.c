#include "lib/qemu/machine.h"

#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/proto/microvm.h"

#include <fcntl.h>
#include <poll.h>
#include <string.h>
#include <sys/socket.h>

enum { TIMEOUT_S = 120 };

/* No PCI, no USB, no serial port and no display. Without ACPI the guest finds no virtio device. */
static const char board[] =
    "-nodefaults -no-user-config -display none -no-reboot "
    "-sandbox on,obsolete=deny,elevateprivileges=deny,spawn=deny,resourcecontrol=deny "
    "-M microvm,x-option-roms=off,isa-serial=off,rtc=on,memory-backend=ram,mem-merge=off,"
    "dump-guest-core=off,suppress-vmdesc=on "
    "-global virtio-mmio.force-legacy=false "
    "-device virtio-serial-device,max_ports=3 "
    "-device virtio-net-device,netdev=net "
    "-device virtio-9p-device,fsdev=" TAG_FIXED ",mount_tag=" TAG_FIXED " "
    "-device virtio-9p-device,fsdev=" TAG_LIVE ",mount_tag=" TAG_LIVE " "
    "-device virtio-blk-device,drive=disk,num-queues=1,werror=report "
    "-qmp chardev:monitor";

/* x86-64-v2, which is what compiled packages have come to assume. arat lets it idle. */
static const char in_software[] =
    "-accel tcg,tb-size=64 -cpu qemu64,+rdrand,+arat,+ssse3,+sse4.1,+sse4.2,+popcnt";
static const char in_hardware[] = "-accel kvm -cpu host,-vmx,-svm";

static void add_option(struct strv *argv, const char *name, char *value)
{
    strv_add(argv, name);
    strv_take(argv, value);
}

void machine_options(const struct machine *machine, const struct machine_setup *setup,
                     struct strv *argv)
{
    static const char share[] = "local,security_model=none,multidevs=remap";

    strv_split(argv, board, " ");
    strv_split(argv, machine->emulated ? in_software : in_hardware, " ");
    add_option(argv, "-bios", xstrdup(setup->firmware));
    add_option(argv, "-smp", xformat("%u", machine->cores));
    add_option(argv, "-m", xformat("%u", machine->memory_mb));
    add_option(argv, "-object",
               !setup->memory
                   ? xformat("memory-backend-ram,id=ram,size=%uM", machine->memory_mb)
                   : xformat("memory-backend-file,id=ram,size=%uM,share=%s,mem-path=%s",
                             machine->memory_mb, setup->saves ? "on" : "off", setup->memory));
    add_option(argv, "-chardev", xformat("socket,id=agent,fd=%d", QEMU_AGENT));
    add_option(argv, "-device", xformat("virtserialport,chardev=agent,nr=%d", PORT_AGENT));
    add_option(argv, "-chardev", xformat("socket,id=mux,fd=%d", QEMU_MUX));
    add_option(argv, "-device", xformat("virtserialport,chardev=mux,nr=%d", PORT_MUX));
    add_option(argv, "-chardev", xformat("socket,id=monitor,fd=%d", QEMU_MONITOR));
    add_option(argv, "-blockdev",
               xformat("driver=file,node-name=disk,discard=unmap,locking=off,cache.no-flush=on,"
                       "drop-cache=off,filename=%s",
                       setup->disk));
    add_option(argv, "-netdev",
               xformat("user,id=net,ipv6=off,net=" GUEST_NETWORK "%s", setup->network));
    add_option(argv, "-fsdev",
               xformat("%s,id=" TAG_FIXED ",readonly=%s,path=%s", share,
                       setup->changes_fixed ? "off" : "on", setup->root));
    add_option(argv, "-fsdev", xformat("%s,id=" TAG_LIVE ",path=%s", share, setup->root));
}

int machine_await(const struct qemu *qemu, void *data, size_t size)
{
    int port = qemu->agent;

    for (size_t done = 0; done < size;) {
        if (TEMP_FAILURE_RETRY(poll(&(struct pollfd){port, POLLIN}, 1, TIMEOUT_S * 1000)) <= 0) {
            (void)fail("the guest did not answer in %d s", TIMEOUT_S);
            return qemu_explain(qemu);
        }

        ssize_t got = read(port, (char *)data + done, size - done);
        if (got <= 0) {
            (void)fail("the virtual machine ended before its guest was ready");
            return qemu_explain(qemu);
        }
        done += (size_t)got;
    }
    return 0;
}

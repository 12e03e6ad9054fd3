/*
 * The vm boundary: a long-lived container that holds the golden disk, and can run nothing but QEMU
 * and the driver of its screen (lib/proto/screen.h), which `motte desktop` calls.
 */
#include "boundary/vm/vm.h"

#include "boundary/boundary.h"
#include "boundary/microvm/store.h"
#include "boundary/vm/disk.h"
#include "box/execute.h"
#include "box/limits/capacity.h"
#include "guest/vm/layout.h"
#include "lib/base/alloc.h"
#include "lib/base/fs.h"
#include "lib/base/text.h"
#include "lib/os/program.h"
#include "lib/proto/exec_server.h"
#include "lib/proto/microvm.h"
#include "lib/proto/screen.h"

#include <sys/param.h>

#define NO_INBOUND "the guest cannot accept incoming connections"
#define NO_FILES "the guest has only its disk, and cannot see the host's files"
#define NO_TRUST "the guest does not trust the run's certificate authority"

enum {
    DEFAULT_MEMORY_MB = 4096,
    DEFAULT_CORES = 2,
    OVERHEAD_MB = 384, /* QEMU, its translated code and the screen */
    LEAST_MEMORY_MB = 16,
    LEAST_DISK_MB = 16, /* which also bounds a file, and so a picture of the screen */
};

/* A PC with what any system has drivers for: AHCI, PS/2, VGA, an e1000 and a USB tablet. */
static const char board[] =
    "-nodefaults -no-user-config -display none "
    "-sandbox on,obsolete=deny,elevateprivileges=deny,spawn=deny,resourcecontrol=deny "
    "-M q35,vmport=off,smm=off,smbus=off,mem-merge=off,dump-guest-core=off "
    "-global ICH9-LPC.disable_s3=1 -global ICH9-LPC.disable_s4=1 "
    "-device VGA -device qemu-xhci -device usb-tablet "
    "-device ide-hd,bus=ide.0,drive=disk,bootindex=0 -device e1000,netdev=net,romfile= "
    "-netdev user,id=net,ipv6=off,net=" GUEST_NETWORK " -qmp chardev:monitor";

int vm_refuse_commands(void)
{
    return fail("a vm has only a screen, and cannot be given a command or a file; start it with "
                "`motte desktop --boundary vm --image DISK`, and control it with `motte screen`");
}

void vm_settle(struct policy *policy)
{
    if (policy->boundary != BOUNDARY_VM)
        return;
    if (policy->inputs == INPUTS_COPY_IN)
        policy->inputs = INPUTS_NONE;
    policy->rootfs = ROOTFS_READ_ONLY; /* the container's; the guest's disk always has a layer */
}

static int probe(const struct state *state, bool emulate)
{
    return qemu_host_check(emulate) < 0 ? -1 : container_boundary.probe(state, emulate);
}

static int check_reach(const struct rule *rule)
{
    bool is_address = host_is_address(rule->host);

    if (strchr(rule->host, ':'))
        return fail("%s: the guest has no IPv6; allow a name, not %s", rule->place, rule->host);
    if (text_is(rule->host, LOCALHOST) || (is_address && text_after(rule->host, "127.")))
        return fail("%s: %s refers to the guest itself; for a service on the host, allow a name "
                    "with `address: 127.0.0.1`",
                    rule->place, rule->host);
    return 0;
}

static int check_inspection(const struct rule *rule)
{
    if (rule_is_inspected(rule) && (!rule->port || rule->port == PORT_HTTPS))
        return fail("%s: " NO_TRUST ", so the gateway cannot inspect its HTTPS requests to %s; "
                    "allow the whole host, or a plain HTTP port",
                    rule->place, rule->host);
    return 0;
}

static int check_rules(const struct rule_set *book)
{
    FOREACH (rule, &book->allow)
        if (check_reach(rule) < 0 || check_inspection(rule) < 0)
            return -1;
    FOREACH (rule, &book->deny)
        if (check_inspection(rule) < 0)
            return -1;
    return 0;
}

static int check(const struct policy *policy, bool has_tools)
{
    const struct limits *limits = &policy->limits;
    const struct refusal refusals[] = {
        {has_tools, "tools", "the guest cannot start a program outside itself"},
        {policy->inputs != INPUTS_COPY_IN && policy->inputs != INPUTS_NONE, "filesystem.inputs",
         NO_FILES},
        {policy->root, "root", "the guest has its own accounts"},
        {policy->installed.count, "filesystem.installed", NO_FILES},
        {policy->read.count, "filesystem.read", NO_FILES},
        {policy->write.count, "filesystem.write", NO_FILES},
        {policy->etc.count, "filesystem.etc", NO_FILES},
        {policy->home, "filesystem.home", "everything that the guest writes is discarded"},
        {policy->caches.count, "filesystem.caches",
         "everything that the guest writes is discarded"},
        {policy->writable.count, "filesystem.writable", "the guest can write all of its disk"},
        {policy->execute.count, "filesystem.execute", "the guest can run anything on its disk"},
        {policy->nested, "nested", "the guest's own system decides who may make namespaces"},
        {policy->secrets.count, "credentials.secrets", NO_TRUST},
        {policy->logins.count, "credentials.logins", NO_TRUST},
        {policy->data.count, "data", "the guest has no access to the data broker"},
        {policy->env_pass.count || policy->env_set.count, "env",
         "environment variables cannot be passed to the guest"},
        {policy->publish.count, "network.publish", NO_INBOUND},
        {limits->max_processes, "limits.max_processes", "the guest's processes cannot be counted"},
    };

    if (boundary_refuse(refusals, COUNT(refusals)) < 0 || check_rules(&policy->rules) < 0)
        return -1;
    if (limits->memory_mb && limits->memory_mb < LEAST_MEMORY_MB)
        return fail("it needs a `memory_mb` of at least %d", LEAST_MEMORY_MB);
    if (limits->disk_mb && limits->disk_mb < LEAST_DISK_MB)
        return fail("it needs a `disk_mb` of at least %d", LEAST_DISK_MB);
    return policy->image ? 0 : fail("it needs a disk to boot; name one with --image");
}

/* The layer lies in memory, and must not eat the guest's. */
static struct machine share_limits(struct limit_set *limits, bool emulated)
{
    struct limit_setting *memory = &limits->of[LIMIT_MEMORY];
    double wanted = limits->of[LIMIT_CPU].is_explicit ? limits->of[LIMIT_CPU].value : DEFAULT_CORES;
    double available = capacity_measure().cores, cores = MIN(wanted, available);
    unsigned whole = (unsigned)cores;
    double memory_mb =
        memory->is_explicit ? memory->value : MIN(DEFAULT_MEMORY_MB, memory->value / 2);

    if (memory->is_explicit)
        memory->spare =
            OVERHEAD_MB +
            limits->of[limits->of[LIMIT_DISK].is_explicit ? LIMIT_DISK : LIMIT_MEMORY].value;
    return (struct machine){emulated, (unsigned)memory_mb, whole + (whole < cores)};
}

static char *qemu_command(const char *qemu, const struct machine *machine, const char *format)
{
    AUTO_STRV struct strv words = {0};
    AUTO_FREE char *options = xformat(
        "%s -accel %s -m %u -smp cores=%u -chardev socket,id=monitor,fd=%d "
        "-drive if=none,id=disk,snapshot=on,werror=stop,format=%s,file.driver=file,"
        "file.filename=" VM_DISK_PATH,
        board,
        machine->emulated ? "tcg,tb-size=128 -cpu Nehalem,+rdrand" : "kvm -cpu host,-vmx,-svm",
        machine->memory_mb, machine->cores, QEMU_MONITOR, format);

    strv_add(&words, qemu);
    strv_split(&words, options, " ");
    return strv_join(&words, "\n");
}

/* For the record; or NULL with an error. A disk is too large to hash at each start. */
static json_t *examine_disk(const struct mount *mount)
{
    AUTO_FD int disk = open(mount->source, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    AUTO_FREE unsigned char *head = xalloc(DISK_HEAD_SIZE);
    const char *format = NULL;
    struct stat status;

    if (disk < 0 || fstat(disk, &status) < 0 ||
        (S_ISREG(status.st_mode) && pread(disk, head, DISK_HEAD_SIZE, 0) < 0))
        (void)fail_errno("cannot read it");
    else if (!S_ISREG(status.st_mode))
        (void)fail("it is %s, but a vm boots a raw or qcow2 disk file",
                   S_ISDIR(status.st_mode) ? "a folder" : "a special file");
    else
        format = disk_format(head);
    if (!format)
        return NULL;
    return json_pack("{so ss sI sI}", "path", json_bytes(mount->source), "format", format, "bytes",
                     (json_int_t)status.st_size, "modified_s", (json_int_t)status.st_mtime);
}

static int add_machine(struct mount_plan *mounts, const struct machine *machine, const char *format)
{
    AUTO_FREE char *driver = own_program("motte-vm"), *named = system_program(QEMU_PROGRAM);
    AUTO_FREE char *qemu = named ? realpath(named, NULL) : NULL;

    if (!driver || !qemu)
        return driver ? fail("cannot find " QEMU_PROGRAM) : -1;

    AUTO_FREE char *command = qemu_command(qemu, machine, format);
    boundary_add_own(mounts, VM_DRIVER_PATH, driver);
    mount_plan_add(mounts, MOUNT_TEXT, VM_COMMAND_PATH, command);
    mount_plan_add(mounts, MOUNT_SCRATCH, VM_LAYER_PATH, NULL)->mode = 0700;
    if (!machine->emulated)
        mount_plan_add(mounts, MOUNT_DEVICE, "/dev/kvm", NULL);
    /* Whoever gets a connection into this container finds no shell there. */
    strv_split(&mounts->programs, GUEST_PATH " " VM_DRIVER_PATH, " ");
    strv_add(&mounts->programs, qemu);
    return execute_plan(mounts);
}

static int plan(struct boundary_plan *plan)
{
    const struct strv *argv = plan->argv;

    if (argv->count != 2 || !text_is(argv->items[0], GUEST_PATH) ||
        !text_is(argv->items[1], EXEC_SERVER_OPTION) || plan->policy->inputs != INPUTS_NONE)
        return vm_refuse_commands();

    json_auto_t *disk = examine_disk(mount_plan_find(plan->mounts, VM_DISK_PATH));
    if (!disk)
        return fail_context("image %s", plan->policy->image);

    struct machine machine = share_limits(plan->limits, plan->emulate);
    json_object_set_new(plan->layers, "vm",
                        json_pack("{ss sb si si sO}", "accelerator", plan->emulate ? "tcg" : "kvm",
                                  "hardware_boundary", !plan->emulate, "memory_mb",
                                  machine.memory_mb, "cores", machine.cores, "disk", disk));
    return add_machine(plan->mounts, &machine, json_word(disk, "format"));
}

const struct boundary vm_boundary = {
    .caps = {.runs = RUNS_DISK,
             .has_namespaces = true,
             .no_ports = NO_INBOUND,
             .no_late_paths = NO_FILES},
    .probe = probe,
    .check = check,
    .plan = plan,
};

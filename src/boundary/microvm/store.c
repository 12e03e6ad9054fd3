#include "boundary/microvm/store.h"

#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/fs.h"
#include "lib/base/hash.h"
#include "lib/os/program.h"

enum { INIT_MAX = 64 << 20 };

#ifdef __x86_64__
#include <cpuid.h>

static bool has_virtualization(void)
{
    enum { VMX = 1 << 5, SVM = 1 << 2 };
    unsigned a, b, intel = 0, amd = 0, d;

    __get_cpuid(1, &a, &b, &intel, &d);
    __get_cpuid(0x80000001, &a, &b, &amd, &d);
    return (intel & VMX) || (amd & SVM);
}

/* Its name, model and features. The guest's clock counts on its speed, too. */
static char *processor(void)
{
    unsigned name[13] = {0}, model, features[4], unused;

    for (unsigned i = 0, *part = name; i < 3; i++, part += 4)
        __cpuid(0x80000002 + i, part[0], part[1], part[2], part[3]);
    __cpuid(1, model, unused, features[0], features[1]);
    __cpuid_count(7, 0, unused, features[2], features[3], unused);
    return xformat("%s %x %x %x %x %x", (char *)name, model, features[0], features[1], features[2],
                   features[3]);
}

/*
 * /dev/kvm may open where the processor has no virtualization, as under PVM, and then run a guest
 * kernel too slowly to be of use. What passes here has yet to boot the guest in `motte prepare`.
 */
static const char *why_no_kvm(void)
{
    struct stat status;

    if (!has_virtualization() || access("/sys/module/kvm_pvm", F_OK) == 0)
        return "the processor does not support virtualization";
    if (stat("/dev/kvm", &status) < 0)
        return "there is no /dev/kvm";
    if (access("/dev/kvm", R_OK | W_OK) < 0)
        return "you do not have permission to open /dev/kvm; join the group that owns it";
    if (geteuid() == 0 && !(status.st_mode & S_IWOTH))
        return "a box started by root runs as a user who may not open /dev/kvm; run motte as an "
               "ordinary user";
    return NULL;
}

int qemu_host_check(bool emulated)
{
    AUTO_FREE char *qemu = system_program(QEMU_PROGRAM);
    const char *reason = emulated ? NULL : why_no_kvm();

    if (!qemu || access(FIRMWARE, R_OK) < 0)
        return fail("%s is not installed; on Debian and Ubuntu it comes with qemu-system-x86",
                    qemu ? FIRMWARE : QEMU_PROGRAM);
    if (reason)
        return fail("KVM does not work here: %s. --emulate runs the same guest in software, which "
                    "is slow and gives no hardware isolation",
                    reason);
    return 0;
}
#else
static char *processor(void)
{
    return xstrdup("");
}

int qemu_host_check(bool emulated __attribute__((unused)))
{
    return fail("it needs an x86-64 processor; use gvisor");
}
#endif

const char *snapshot_name(bool emulated)
{
    return emulated ? "emulated" : "kvm";
}

/* The one part of motte that is in a snapshot. */
static json_t *hash_init(void)
{
    AUTO_FREE char *path = own_program(INIT_PROGRAM), *init = NULL;
    size_t size;

    if (!path || read_file(AT_FDCWD, path, INIT_MAX, &init, &size) < 0)
        return NULL;
    return json_string(hash_bytes(init, size).hex);
}

static json_t *list_options(const struct machine *machine)
{
    AUTO_STRV struct strv options = {0};

    machine_options(
        machine,
        &(struct machine_setup){FIRMWARE, "{memory}", false, "{root}", "{network}", "{disk}"},
        &options);
    return json_bytes_list(options.items);
}

json_t *label_make(int store, const struct machine *machine)
{
    AUTO_FREE char *qemu = system_program(QEMU_PROGRAM), *cpu = processor();
    json_auto_t *kernel = NULL, *motte = hash_init();
    struct stat status;

    if (!motte || !qemu || stat(qemu, &status) < 0) {
        (void)fail("cannot read " INIT_PROGRAM " or " QEMU_PROGRAM "; install them again");
        return NULL;
    }
    if (json_read_at(store, "kernel.json", STORE_FORMAT, &kernel) < 0)
        return NULL;
    return json_pack(
        "{si si si sO sO so so so}", "version", STORE_FORMAT, "memory_mb", machine->memory_mb,
        "cores", machine->cores, "motte", motte, "kernel", kernel, "QEMU",
        json_sprintf("%jd bytes of %jd", (intmax_t)status.st_size, (intmax_t)status.st_mtime),
        "processor", json_bytes(cpu), "machine", list_options(machine));
}

static json_t *label_read(int store, struct machine *machine)
{
    AUTO_FD int file = openat(store, snapshot_name(machine->emulated), O_RDONLY | O_CLOEXEC);
    char text[LABEL_SIZE + 1] = "";
    int version = 0, memory_mb, cores;

    if (file < 0) {
        (void)fail("it has no snapshot yet");
        return NULL;
    }

    bool whole = lseek(file, -LABEL_SIZE, SEEK_END) > 0 && read(file, text, LABEL_SIZE) > 0;
    json_auto_t *label = whole ? json_loads(text, 0, NULL) : NULL;
    if (json_unpack(label, "{si si si}", "version", &version, "memory_mb", &memory_mb, "cores",
                    &cores) < 0 ||
        version != STORE_FORMAT || memory_mb <= 0 || cores <= 0) {
        (void)fail("its snapshot is damaged, or is from another version of motte");
        return NULL;
    }
    machine->memory_mb = (unsigned)memory_mb;
    machine->cores = (unsigned)cores;
    return json_incref(label);
}

json_t *snapshot_check(const struct state *state, struct machine *machine)
{
    AUTO_FD int store = openat(state->fd, STORE, O_PATH | O_DIRECTORY | O_CLOEXEC);
    json_auto_t *label = label_read(store, machine);
    json_auto_t *present = label ? label_make(store, machine) : NULL;
    const char *part;
    json_t *value;

    json_object_foreach (present, part, value)
        if (!json_equal(value, json_object_get(label, part))) {
            (void)fail("its snapshot was taken with another %s", part);
            return NULL;
        }
    return json_incref(present);
}

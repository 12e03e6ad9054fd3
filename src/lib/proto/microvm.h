/*
 * What a microvm's launcher and its guest agent send each other. The guest has two virtio ports.
 * One carries the mux, and the other this exchange:
 *
 *   guest   a struct agent_status, once it has booted
 *           ... the snapshot is taken here, and each run goes on from here ...
 *   host    a struct agent_config, and its steps
 *   guest   one byte, to ask the time
 *   host    a struct timespec
 *   guest   a struct agent_status, once it has carried out the steps
 *   guest   from then on one struct agent_report at a time, after which it waits
 *   host    one byte, when the supervisor has received that report
 *
 * While the reports go on, the host may send AGENT_PUBLISH and a struct agent_port at any time. The
 * guest replies with a REPORT_PUBLISHED, and does not wait after that one. In the same way it
 * replies to AGENT_FREEZE with a REPORT_FLUSHED, and reports nothing more until AGENT_THAW and a
 * struct timespec. If its memory was saved meanwhile, the launcher of a copy goes on like this:
 *
 *   host    AGENT_RESTORE, a struct agent_config, and its steps
 *   guest   one byte, to ask the time
 *   host    a struct timespec
 *   guest   on the other port, what was left of the old mux and then the config's marker
 *   guest   a struct agent_status
 */
#pragma once

#include <stdint.h>

/* The 9p shares: one for what cannot change during a run, which the guest caches, and the rest. */
#define TAG_FIXED "fixed"
#define TAG_LIVE "live"

/* At the far end of BOX_RANGE. */
#define GUEST_NETWORK "198.19.255.0/24"
#define GUEST_ADDRESS "198.19.255.15"
#define GUEST_ROUTER "198.19.255.2" /* to dial it is to dial the container's loopback */
#define GUEST_RESOLVER "127.0.0.53"

/* In the order of loading. A kernel may have some built in. */
#define SUPPORT_MODULES "dimlib" /* which the others need in some kernels */
#define BOOT_MODULES                                                                        \
    "virtio_ring virtio virtio_mmio virtio_console failover net_failover virtio_net netfs " \
    "fscache 9pnet 9pnet_virtio 9p virtio_blk crc16 crc32c_generic mbcache jbd2 ext4"

#define CONTAINED_MODULES "fuse overlay" /* only in a guest that `is_contained` */
#define GUEST_MODULES BOOT_MODULES " " CONTAINED_MODULES

enum { PORT_AGENT = 1, PORT_MUX };

enum { STEPS_MAX = 16 << 20, REPORT_BYTES_MAX = 96 << 10, FORWARDS_MAX = 512, MARKER_BYTES = 16 };

struct agent_status {
    char error[512]; /* empty if all is well */
};

struct agent_config {
    uint8_t seed[32], marker[MARKER_BYTES];
    uint64_t memory_bytes, scratch_bytes, processes; /* 0 for no limit but the guest's size */
    uint64_t file_bytes;                             /* the largest file, or 0 for any */
    uint32_t uid, gid;
    uint64_t may_nest; /* as policy_may_nest says */
    uint64_t has_root; /* the box's files are root's, and its user has them in a user namespace */
    uint64_t has_disk; /* an earlier run has left its files on the disk */
    uint64_t is_contained; /* it writes only to that disk, and so its memory can be saved */
    uint64_t steps_size;
};

struct agent_report {
    enum {
        REPORT_EXEC = 1,
        REPORT_MEMORY_HIT,
        REPORT_PROCESSES_HIT,
        REPORT_DISK_HIT,
        REPORT_PUBLISHED,
        REPORT_FLUSHED
    } kind;
    int32_t pid;   /* for REPORT_FLUSHED, whether the memory can be saved now */
    uint32_t size; /* of the path and the arguments that follow, each NUL-ended */
};

enum { AGENT_PUBLISH = 'p', AGENT_FREEZE = 'f', AGENT_THAW = 't', AGENT_RESTORE = 'r' };

/* As for STEP_PUBLISHED. */
struct agent_port {
    char port[sizeof "65535"], through[sizeof "65535"];
};

/* A step is two NUL-ended words: one of these letters with its subject, and a detail. */
enum root_step {
    STEP_FOLDER = 'd',  /* a path; its mode in octal. It is root's. */
    STEP_SCRATCH = 's', /* the same, and the command's */
    STEP_DISK = 'k',    /* the same, on the disk */
    STEP_LINK = 'l',    /* a path; the target */
    STEP_FIXED = 'f',   /* a path, from that share; "d" if it is a folder */
    STEP_LIVE = 'v',    /* the same */
    STEP_WHOLE = 'w',   /* "/": the fixed share, which only the guest then changes, is the root */
    STEP_OWN = 'o',     /* "/": a folder on the disk is the root */
    STEP_MEMORY = 'm',  /* after either: a path, over which goes a folder in the guest's memory */
    STEP_RENEW = 'r', /* last, and in a copy too: a file or link that must be this run's version */
    STEP_HOST_PORT = 'h', /* a port of the guest's loopback, which leads to the container's */
    STEP_PUBLISHED = 'p', /* a port of the guest's loopback; the port on which QEMU dials it */
};

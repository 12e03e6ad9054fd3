/*
 * The virtual machine as QEMU's options. A snapshot can be restored only to the machine that it was
 * taken of, so both come from here.
 */
#pragma once

#include "lib/base/strv.h"

struct machine {
    bool emulated;
    unsigned memory_mb, cores;
};

struct wiring {
    const char *firmware;
    const char *memory;  /* the file that holds the guest's memory */
    bool saves;          /* the guest writes to that file, not to a private copy */
    const char *root;    /* the folder that 9p serves */
    const char *network; /* more options of the user network, each after a comma */
};

/* What QEMU finds open. */
enum { QEMU_AGENT = 3, QEMU_MUX, QEMU_MONITOR, QEMU_STATE };

/* One end of each line to QEMU. `log` is its stderr, a pipe that blocks neither side. */
struct lines {
    int agent, mux, monitor, log;
};

#define AUTO_LINES SCOPED(lines_close)
#define LINES_CLOSED   \
    {                  \
        -1, -1, -1, -1 \
    }

int lines_open(struct lines *ours, struct lines *qemus);
void lines_close(struct lines *lines);

/* QEMU's descriptors, for spawn. `input` becomes its stdin. */
#define LINES_FDS(qemus, input, state)                                              \
    FDS(input, (qemus).log, (qemus).log, [QEMU_AGENT] = (qemus).agent, (qemus).mux, \
        (qemus).monitor, state)

void machine_options(const struct machine *machine, const struct wiring *wiring, struct strv *argv);

/* The first words to QEMU's monitor: memory is in its file, and stays out of the stream. */
#define MONITOR_BEGIN                                                             \
    "{\"execute\":\"qmp_capabilities\"}"                                          \
    "{\"execute\":\"migrate-set-capabilities\",\"arguments\":{\"capabilities\":[" \
    "{\"capability\":\"x-ignore-shared\",\"state\":true},"                        \
    "{\"capability\":\"events\",\"state\":true}]}}"

/* Waits a long while for `size` bytes from the guest's guest agent. */
int machine_await(const struct lines *lines, void *data, size_t size);

/* Puts what QEMU has said after the pending error. Returns -1. */
int machine_explain(const struct lines *lines);

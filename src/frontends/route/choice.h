/* What the router knows of each server, and which of them it asks next. Pure. */
#pragma once

#include "lib/base/buffer.h"
#include "lib/http/port_name.h"

enum { BACKENDS_MAX = 1024 };

/* A server's answer to GET /load. */
struct load_report {
    char name[64];
    char id_prefix[SANDBOX_ID_LENGTH + 1];
    bool is_accepting, is_draining;
    uint64_t boxes;
    double load;
};

/* The later, the better. */
enum backend_state {
    BACKEND_UNUSED,
    BACKEND_NEW,    /* it has never answered */
    BACKEND_LOST,   /* it has been silent for so long that nobody waits for it */
    BACKEND_SILENT, /* it may be busy, or restarting */
    BACKEND_UP,
};

struct backend {
    enum backend_state state;
    struct load_report report; /* its last */
    uint64_t placed;           /* sandboxes that this router has sent it since */
    bool is_warming;           /* its address is so new that other routers may not have it yet */
    bool is_away; /* it is lost, but lately stopped on purpose with paused boxes, and so may be back
                   */
};

struct backend_list {
    struct backend items[BACKENDS_MAX];
    size_t count;
};

/* Some of a list's servers. */
struct backend_set {
    uint8_t bits[BACKENDS_MAX / 8];
    size_t count;
};

void backend_set_add(struct backend_set *set, const struct backend_list *list,
                     const struct backend *backend);

int load_report_parse(struct span json, struct load_report *report);

static inline bool backend_may_answer(const struct backend *backend)
{
    return backend->state >= BACKEND_SILENT;
}

/* Whether it has drained, and so nothing is missed if it goes. */
static inline bool backend_has_left(const struct backend *backend)
{
    return backend->state == BACKEND_UNUSED ||
           (backend->report.is_draining && !backend->report.boxes);
}

/* The server whose prefix begins `id`, whatever its state; or NULL. */
struct backend *choose_by_prefix(struct backend_list *list, const char *id);

struct backend *choose_away(struct backend_list *list); /* any that is, or NULL */

/* These choose among those that may answer and have not been asked, or return NULL. */
struct backend *choose_by_load(struct backend_list *list, const struct backend_set *asked,
                               uint64_t random);
struct backend *choose_by_hash(struct backend_list *list, const struct backend_set *asked,
                               uint64_t hash);

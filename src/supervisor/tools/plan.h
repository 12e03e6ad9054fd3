/*
 * All about a tool that is settled before the agent starts: whatever can fail, may ask the user,
 * or depends on a link that the agent could later change.
 */
#pragma once

#include "supervisor/secrets/credentials.h"
#include "workspace/workspace.h"

struct session;

struct kit {
    const struct tool *tool;
    struct credentials_held credentials;
    struct view view;            /* only its grants */
    struct workspace *workspace; /* only its masks and its home */
    char *search_path;           /* the user's, less what any box could write */
    struct strv places;          /* the host's files that go by its name */
};

/* One for each of the policy's tools, in their order. */
struct kits {
    struct kit *items;
    size_t count;
};

#define KITS_FOREACH(item, list)                                                                \
    for (struct kit * (item) = (list)->items; (item) && (item) < (list)->items + (list)->count; \
         (item)++)

/* Reads the tools' secrets, and every box's databases. Fails if any box would be handed the value
 * of another's. */
int kits_read_secrets(struct session *session);

/* Once the run has its folder and its user. */
int kits_plan(struct session *session);

/* Once the agent's view is settled: fails if the agent could change what a tool runs. */
int kits_check(const struct session *session);

/* To a settled view, which must be settled again: a stand-in for each tool but the box's own. */
void kits_add_stand_ins(struct session *session, const struct node *guest);

void kits_free(struct kits *kits);

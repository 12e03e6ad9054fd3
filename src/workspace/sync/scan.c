#include "workspace/sync/scan.h"

#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/fs.h"
#include "lib/os/spawn.h"

#include <string.h>

enum { REPORT_MAX = 1 << 30, ITEM_BYTES = 4096 };

struct scan_job {
    struct scan_pass pass;
    const struct side_state *side;
    int (*scan)(struct scan_pass *pass);
    int output;
};

static void encode_signature(struct change *item)
{
    const struct signature *own = &item->signature;

    if (own->inode)
        change_set_detail(item, "signature",
                          json_pack("[IIIIII]", own->device, own->inode, own->size, own->mode,
                                    own->modified_ns, own->changed_ns));
}

static void decode_signature(struct change *item)
{
    struct signature *own = &item->signature;

    json_unpack(item->details, "{s[IIIIII]}", "signature", &own->device, &own->inode, &own->size,
                &own->mode, &own->modified_ns, &own->changed_ns);
}

static bool is_same_item(const struct change *old, const struct change *new)
{
    return old && node_equal(&old->after, &new->after) &&
           !old->left_out == !new->left_out &&signature_equal(&old->signature, &new->signature);
}

static void list_updates(const struct changes *old, const struct scan_pass *pass,
                         struct changes *updates)
{
    const struct change *skipped = pass->skipped.items, *end = changes_end(&pass->skipped);

    CHANGES_FOREACH (item, &pass->fresh)
        if (!is_same_item(changes_find(old, item->tree, item->path), item))
            encode_signature(snapshot_add(updates, item));
    CHANGES_FOREACH (item, old) {
        while (skipped < end && change_order(skipped, item) < 0 &&
               !changes_are_nested(old, skipped, item))
            skipped++;
        if ((skipped < end && change_order(skipped, item) < 0) ||
            changes_find(&pass->fresh, item->tree, item->path))
            continue;

        struct change *reverted = changes_add(updates, item->tree, item->path);
        reverted->before = reverted->after = item->before;
    }
}

static int scan_and_report(void *context)
{
    struct scan_job *job = context;
    AUTO_CHANGES struct changes updates = {0};

    job->pass.report = json_object();
    if (job->scan(&job->pass) < 0)
        return -1;
    list_updates(&job->side->snapshot, &job->pass, &updates);
    json_object_set_new(job->pass.report, "updates", changes_encode_items(&updates));

    AUTO_FREE char *text = allocated(json_dumps(job->pass.report, JSON_COMPACT));
    return write_all(job->output, text, strlen(text)) < 0 ? fail_errno("cannot report a scan") : 0;
}

int scan_in_child(struct sides *sides, struct side_state *side, enum scan_extent extent,
                  int (*scan)(struct scan_pass *pass), struct changes *updates, json_t **report)
{
    AUTO_FD int output = memory_file("", 0);
    bool is_host = side == &sides->host;
    json_auto_t *changed = watch_begin_scan(&side->watch, extent);

    side->watch.needs_whole = true; /* unless this succeeds */
    if (output < 0)
        return fail_errno("cannot scan the workspace");
    if (spawn_call(&(struct spawn){
            .function = scan_and_report,
            .context = &(struct scan_job){{sides, changed}, side, scan, output},
            .fds = FDS_NULL,
            .keep = FDS(output, sides->history.content.fd, sides->history.run->fd,
                        is_host ? sides->history.state->fd : -1,
                        is_host ? sides->server->secrets : -1, is_host ? side->watch.fd : -1)}) < 0)
        return -1;
    lseek(output, 0, SEEK_SET);
    *report = json_from_file(take_fd(&output), REPORT_MAX);
    if (!*report ||
        !changes_decode_items(json_object_get(*report, "updates"), sides->plan.tree_count, updates))
        return fail("cannot read the result of a scan of the workspace");
    CHANGES_FOREACH (item, updates) {
        decode_signature(item);
        sides->stored += ITEM_BYTES + item->after.size;
    }
    changes_sort(updates);
    snapshot_update(&side->snapshot, updates);
    side->watch.needs_whole = false;
    return 0;
}

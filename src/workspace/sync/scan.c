#include "workspace/sync/scan.h"

#include "lib/base/alloc.h"
#include "lib/base/error.h"
#include "lib/base/fs.h"
#include "lib/os/spawn.h"

#include <string.h>

enum { REPORT_MAX = 1 << 30, ITEM_BYTES = 4096 };

struct scan_job {
    struct sides *sides;
    const struct side_state *side;
    scan_function *scan;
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

static void list_updates(const struct changes *old, const struct changes *fresh,
                         struct changes *updates)
{
    CHANGES_FOREACH (item, fresh)
        if (!is_same_item(changes_find(old, item->tree, item->path), item))
            encode_signature(snapshot_add(updates, item));
    CHANGES_FOREACH (item, old)
        if (!changes_find(fresh, item->tree, item->path)) {
            struct change *reverted = changes_add(updates, item->tree, item->path);

            reverted->before = reverted->after = item->before;
        }
}

static int scan_and_report(void *context)
{
    const struct scan_job *job = context;
    AUTO_CHANGES struct changes fresh = {0}, updates = {0};
    json_auto_t *report = json_object();

    if (job->scan(job->sides, &fresh, report) < 0)
        return -1;
    list_updates(&job->side->snapshot, &fresh, &updates);
    json_object_set_new(report, "updates", changes_encode_items(&updates));

    AUTO_FREE char *text = allocated(json_dumps(report, JSON_COMPACT));
    return write_all(job->output, text, strlen(text)) < 0 ? fail_errno("cannot report a scan") : 0;
}

int scan_in_child(struct sides *sides, struct side_state *side, scan_function *scan,
                  struct changes *updates, json_t **report)
{
    AUTO_FD int output = memory_file("", 0);
    bool is_host = side == &sides->host;

    if (output < 0)
        return fail_errno("cannot scan the workspace");
    if (spawn_call(&(struct spawn){
            .function = scan_and_report,
            .context = &(struct scan_job){sides, side, scan, output},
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
    return 0;
}

#include "box/identity.h"
#include "box/mount_plan.h"
#include "lib/base/alloc.h"
#include "lib/base/text.h"
#include "unit.h"

/* The settled view, as "path:letter" for each node. */
static char *settled(struct view *view)
{
    static const char letters[] = {
        [NODE_MASK] = 'm',    [NODE_OVERLAY] = 'o', [NODE_GRANT] = 'g', [NODE_FROZEN] = 'f',
        [NODE_SCRATCH] = 's', [NODE_SYSTEM] = 'y',  [NODE_LINK] = 'l',  [NODE_PIN] = 'p',
    };
    AUTO_STRV struct strv words = {0};

    assert_int_equal(view_settle(view), 0);
    for (size_t i = 0; i < view->count; i++)
        strv_take(&words, xformat("%s:%c%s", view->nodes[i].path, letters[view->nodes[i].kind],
                                  view->nodes[i].writable ? "w" : ""));
    return strv_join(&words, " ");
}

static void ask(struct view *view, enum node_kind kind, const char *path, bool writable)
{
    struct node *node = view_add(view, kind, path, NULL);

    node->asked = true;
    node->writable = writable;
}

TEST(a_grant_displaces_the_defaults_beneath_it)
{
    SCOPED(view_free) struct view view = {0};

    view_add(&view, NODE_SCRATCH, "/var/tmp", NULL);
    view_add(&view, NODE_LINK, "/var/run", "/run");
    view_add(&view, NODE_SCRATCH, "/var-other", NULL);
    ask(&view, NODE_SCRATCH, "/var/cache", false);
    ask(&view, NODE_GRANT, "/var", false);
    assert_made(settled(&view), "/var:g /var/cache:s /var-other:s");
    assert_true(view_shows(&view, "/var/tmp/x"));
    assert_false(view_shows(&view, "/var/cache/x"));
    assert_false(view_writes_host(&view));
}

TEST(on_one_path_writing_beats_reading_and_hiding_beats_both)
{
    SCOPED(view_free) struct view view = {0};

    ask(&view, NODE_GRANT, "/a", false);
    ask(&view, NODE_GRANT, "/a", true);
    ask(&view, NODE_GRANT, "/a/secret", true);
    ask(&view, NODE_GRANT, "/a/secret/deeper", false);
    view_add(&view, NODE_MASK, "/a/secret", NULL);
    assert_made(settled(&view), "/a:gw /a/secret:m");
    assert_false(view_shows(&view, "/a/secret/deeper"));
}

TEST(the_way_to_a_guarded_path_is_pinned_where_it_could_move)
{
    SCOPED(view_free) struct view view = {0};

    ask(&view, NODE_GRANT, "/live", true);
    view_add(&view, NODE_FROZEN, "/live/sub/.git/config", NULL);
    view_add(&view, NODE_FROZEN, "/live/sub/.git/hooks", NULL);
    ask(&view, NODE_GRANT, "/read", false);
    view_add(&view, NODE_MASK, "/read/sub/key", NULL);
    assert_made(settled(&view), "/live:gw /live/sub:p /live/sub/.git:p /live/sub/.git/config:f "
                                "/live/sub/.git/hooks:f /read:g /read/sub/key:m");
}

TEST(a_mask_keeps_a_grant_out_with_nothing_around_it)
{
    SCOPED(view_free) struct view view = {0};

    ask(&view, NODE_GRANT, "/key", false);
    view_add(&view, NODE_MASK, "/key", NULL);
    assert_made(settled(&view), "/key:m");
}

TEST(ubuntus_restriction_is_answered_with_the_apparmor_profile)
{
    static const char setting[] = "apparmor_restrict_unprivileged_userns";
    AUTO_SCRATCH struct scratch root = scratch_make();
    AUTO_FD int kernel = make_beneath(root.fd, "proc/sys/kernel", 0700);

    assert_int_equal(replace_file(kernel, setting, "0\n", 2), 0);
    assert_null(strstr(namespace_mend(root.fd), "apparmor_parser"));
    assert_int_equal(replace_file(kernel, setting, "1\n", 2), 0);
    assert_non_null(strstr(namespace_mend(root.fd), "/apparmor/motte /etc/apparmor.d/"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_grant_displaces_the_defaults_beneath_it),
        cmocka_unit_test(on_one_path_writing_beats_reading_and_hiding_beats_both),
        cmocka_unit_test(the_way_to_a_guarded_path_is_pinned_where_it_could_move),
        cmocka_unit_test(a_mask_keeps_a_grant_out_with_nothing_around_it),
        cmocka_unit_test(ubuntus_restriction_is_answered_with_the_apparmor_profile),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}

#include "box/identity.h"
#include "box/mount_plan.h"
#include "lib/base/alloc.h"
#include "lib/base/text.h"
#include "unit.h"

/* The settled view, as "path:letter" for each mount. */
static char *settled(struct mount_plan *mounts)
{
    static const char letters[] = {
        [MOUNT_MASK] = 'm',   [MOUNT_OVERLAY] = 'o', [MOUNT_GRANT] = 'g', [MOUNT_SCRATCH] = 's',
        [MOUNT_SYSTEM] = 'y', [MOUNT_LINK] = 'l',    [MOUNT_PIN] = 'p',
    };
    AUTO_STRV struct strv words = {0};

    assert_int_equal(mount_plan_settle(mounts), 0);
    for (size_t i = 0; i < mounts->count; i++)
        strv_take(&words, xformat("%s:%c%s", mounts->items[i].path, letters[mounts->items[i].kind],
                                  mounts->items[i].writable ? "w" : ""));
    return strv_join(&words, " ");
}

static void ask(struct mount_plan *mounts, enum mount_kind kind, const char *path, bool writable)
{
    struct mount *mount = mount_plan_add(mounts, kind, path, NULL);

    mount->is_explicit = true;
    mount->writable = writable;
}

TEST(a_grant_displaces_the_defaults_beneath_it)
{
    SCOPED(mount_plan_free) struct mount_plan mounts = {0};

    mount_plan_add(&mounts, MOUNT_SCRATCH, "/var/tmp", NULL);
    mount_plan_add(&mounts, MOUNT_LINK, "/var/run", "/run");
    mount_plan_add(&mounts, MOUNT_SCRATCH, "/var-other", NULL);
    ask(&mounts, MOUNT_SCRATCH, "/var/cache", false);
    ask(&mounts, MOUNT_GRANT, "/var", false);
    assert_made(settled(&mounts), "/var:g /var/cache:s /var-other:s");
    assert_true(mount_plan_shows(&mounts, "/var/tmp/x"));
    assert_false(mount_plan_shows(&mounts, "/var/cache/x"));
    assert_false(mount_plan_writes_host(&mounts));
}

TEST(on_one_path_writing_beats_reading_and_hiding_beats_both)
{
    SCOPED(mount_plan_free) struct mount_plan mounts = {0};

    ask(&mounts, MOUNT_GRANT, "/a", false);
    ask(&mounts, MOUNT_GRANT, "/a", true);
    ask(&mounts, MOUNT_GRANT, "/a/secret", true);
    ask(&mounts, MOUNT_GRANT, "/a/secret/deeper", false);
    mount_plan_add(&mounts, MOUNT_MASK, "/a/secret", NULL);
    assert_made(settled(&mounts), "/a:gw /a/secret:m");
    assert_false(mount_plan_shows(&mounts, "/a/secret/deeper"));
}

TEST(the_way_to_a_hidden_path_is_pinned_where_it_could_move)
{
    SCOPED(mount_plan_free) struct mount_plan mounts = {0};

    ask(&mounts, MOUNT_GRANT, "/out", true);
    mount_plan_add(&mounts, MOUNT_MASK, "/out/sub/deep/keys", NULL);
    mount_plan_add(&mounts, MOUNT_MASK, "/out/sub/deep/more", NULL);
    ask(&mounts, MOUNT_GRANT, "/read", false);
    mount_plan_add(&mounts, MOUNT_MASK, "/read/sub/key", NULL);
    assert_made(settled(&mounts), "/out:gw /out/sub:p /out/sub/deep:p /out/sub/deep/keys:m "
                                  "/out/sub/deep/more:m /read:g /read/sub/key:m");
}

TEST(a_mask_keeps_a_grant_out_with_nothing_around_it)
{
    SCOPED(mount_plan_free) struct mount_plan mounts = {0};

    ask(&mounts, MOUNT_GRANT, "/key", false);
    mount_plan_add(&mounts, MOUNT_MASK, "/key", NULL);
    assert_made(settled(&mounts), "/key:m");
}

TEST(ubuntus_restriction_is_answered_with_the_apparmor_profile)
{
    static const char setting[] = "apparmor_restrict_unprivileged_userns";
    AUTO_SCRATCH struct scratch root = scratch_make();
    AUTO_FD int kernel = make_beneath(root.fd, "proc/sys/kernel", 0700);

    assert_int_equal(replace_file(kernel, setting, "0\n", 2), 0);
    assert_null(strstr(identity_namespace_hint(root.fd), "apparmor_parser"));
    assert_int_equal(replace_file(kernel, setting, "1\n", 2), 0);
    assert_non_null(strstr(identity_namespace_hint(root.fd), "/apparmor/motte /etc/apparmor.d/"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_grant_displaces_the_defaults_beneath_it),
        cmocka_unit_test(on_one_path_writing_beats_reading_and_hiding_beats_both),
        cmocka_unit_test(the_way_to_a_hidden_path_is_pinned_where_it_could_move),
        cmocka_unit_test(a_mask_keeps_a_grant_out_with_nothing_around_it),
        cmocka_unit_test(ubuntus_restriction_is_answered_with_the_apparmor_profile),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}

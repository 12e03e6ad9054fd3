#include "boundary/container/refusal.h"
#include "box/mount_plan.h"
#include "lib/base/alloc.h"
#include "lib/base/path.h"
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

static void put(int root, const char *path, const char *text)
{
    AUTO_FREE char *parent = path_parent(path);
    AUTO_FD int dir = make_beneath(root, parent + 1, 0700);

    assert_int_equal(replace_file(dir, path_name(path), text, strlen(text)), 0);
}

static bool remedy_has(int root, int reason, const char *words)
{
    AUTO_FREE char *remedy = refusal_remedy(root, reason);

    return remedy && strstr(remedy, words);
}

TEST(ubuntus_restriction_is_answered_with_the_apparmor_profile)
{
    static const char setting[] = "/proc/sys/kernel/apparmor_restrict_unprivileged_userns";
    AUTO_SCRATCH struct scratch root = scratch_make();

    put(root.fd, setting, "0\n");
    assert_false(remedy_has(root.fd, EPERM, "apparmor_parser"));
    put(root.fd, setting, "1\n");
    assert_true(remedy_has(root.fd, EPERM, "/apparmor/motte /etc/apparmor.d/"));
    put(root.fd, "/proc/self/attr/apparmor/current", "motte (unconfined)\n");
    assert_null(refusal_remedy(root.fd, EACCES));
    put(root.fd, "/proc/self/attr/apparmor/current", "unconfined\n");
    put(root.fd, "/etc/hosts", "# Kubernetes-managed hosts file.\n");
    assert_true(remedy_has(root.fd, EPERM, "appArmorProfile"));
    assert_false(remedy_has(root.fd, EPERM, "apparmor_parser"));
}

TEST(a_remedy_names_what_is_in_the_way_in_the_words_of_the_place)
{
    AUTO_SCRATCH struct scratch root = scratch_make();

    put(root.fd, "/proc/self/status", "Name:\tmotte\nSeccomp:\t2\n");
    assert_true(remedy_has(root.fd, EPERM, "RestrictNamespaces="));
    assert_null(refusal_remedy(root.fd, EACCES));
    assert_null(refusal_remedy(root.fd, ENOENT));
    put(root.fd, "/.dockerenv", "");
    assert_true(remedy_has(root.fd, EPERM, "seccomp=unconfined"));
    assert_false(remedy_has(root.fd, EPERM, "systempaths"));
    put(root.fd, "/proc/self/mountinfo", "9 8 0:6 /null /proc/kcore rw - tmpfs tmpfs rw\n");
    assert_true(remedy_has(root.fd, EPERM, "systempaths"));
    put(root.fd, "/run/.containerenv", "");
    assert_true(remedy_has(root.fd, ENOSYS, "unmask=ALL"));
    put(root.fd, "/etc/hosts", "# Kubernetes-managed hosts file.\n");
    assert_true(remedy_has(root.fd, EPERM, "mounts and `procMount: Unmasked`"));
    assert_false(remedy_has(root.fd, EPERM, "--security-opt"));
    assert_false(remedy_has(root.fd, EPERM, "appArmorProfile"));
    put(root.fd, "/proc/self/attr/apparmor/current", "cri-containerd.apparmor.d (enforce)\n");
    assert_true(remedy_has(root.fd, EACCES, "as `cri-containerd.apparmor.d`"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_grant_displaces_the_defaults_beneath_it),
        cmocka_unit_test(on_one_path_writing_beats_reading_and_hiding_beats_both),
        cmocka_unit_test(the_way_to_a_hidden_path_is_pinned_where_it_could_move),
        cmocka_unit_test(a_mask_keeps_a_grant_out_with_nothing_around_it),
        cmocka_unit_test(ubuntus_restriction_is_answered_with_the_apparmor_profile),
        cmocka_unit_test(a_remedy_names_what_is_in_the_way_in_the_words_of_the_place),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}

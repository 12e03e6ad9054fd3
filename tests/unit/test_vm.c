#include "unit.h"

#include "boundary/vm/disk.h"
#include "guest/vm/keyboard.h"

/* Bytes at a place in a disk that is otherwise blank. */
struct patch {
    size_t at;
    const char *bytes;
};

enum { PATCHES_MAX = 3 };

static const char *format_of(const struct patch patches[PATCHES_MAX])
{
    unsigned char head[DISK_HEAD_SIZE] = {0};

    for (size_t i = 0; i < PATCHES_MAX && patches[i].bytes; i++)
        memcpy(head + patches[i].at, patches[i].bytes, strlen(patches[i].bytes));
    return disk_format(head);
}

TEST(a_disk_that_boots_has_a_format)
{
    static const struct {
        const char *format;
        struct patch patches[PATCHES_MAX];
    } disks[] = {
        {"raw", {{0, "\xfa\xf4"}, {510, "\x55\xaa"}}},
        {"raw", {{439, "\xf4"}, {510, "\x55\xaa"}, {512, "EFI PART"}}},
        {"qcow2", {{0, "QFI\xfb"}, {7, "\3"}}},
        {"qcow2", {{0, "QFI\xfb"}, {7, "\2"}, {79, "\4"}}}, /* version 2 has no features */
    };

    for (size_t i = 0; i < COUNT(disks); i++)
        assert_string_equal(format_of(disks[i].patches) ?: error_text(), disks[i].format);
}

TEST(any_other_disk_is_refused_with_the_reason)
{
    static const struct {
        const char *reason;
        struct patch patches[PATCHES_MAX];
    } disks[] = {
        {"neither", {{0, "\xfa\xf4"}}},
        {"neither", {{510, "\x55\xaa"}}},
        {"UEFI", {{510, "\x55\xaa"}, {512, "EFI PART"}}},
        {"VMDK", {{0, "KDMV"}, {510, "\x55\xaa"}}},
        {"ISO", {{0, "\xfa\xf4"}, {510, "\x55\xaa"}, {0x8001, "CD001"}}},
        {"version 1", {{0, "QFI\xfb"}, {7, "\1"}}},
        {"backing file", {{0, "QFI\xfb"}, {7, "\3"}, {8, "\1"}}},
        {"backing file", {{0, "QFI\xfb"}, {7, "\3"}, {15, "\1"}}},
        {"another file", {{0, "QFI\xfb"}, {7, "\3"}, {79, "\4"}}},
        {"encrypted", {{0, "QFI\xfb"}, {7, "\3"}, {35, "\2"}}},
    };

    for (size_t i = 0; i < COUNT(disks); i++) {
        assert_null(format_of(disks[i].patches));
        assert_error_has(disks[i].reason);
    }
}

TEST(each_printable_character_has_a_keystroke_of_its_own)
{
    for (uint32_t one = ' '; one <= '~'; one++) {
        struct qemu_key cap = qemu_key_of(one);

        assert_string_not_equal(cap.name, "");
        for (uint32_t other = ' '; other < one; other++)
            if (qemu_key_of(other).needs_shift == cap.needs_shift)
                assert_string_not_equal(qemu_key_of(other).name, cap.name);
    }
}

TEST(keys_have_qemus_names)
{
    static const struct {
        uint32_t keysym;
        struct qemu_key cap;
    } keys[] = {
        {'a', {"a"}},       {'A', {"a", true}}, {')', {"0", true}}, {'?', {"slash", true}},
        {0xffbe, {"f1"}},   {0xffc9, {"f12"}},  {0xffca, {""}},     {0xffb0, {"kp_0"}},
        {0xffb9, {"kp_9"}}, {0xe9, {""}},       {0, {""}},
    };

    for (size_t i = 0; i < COUNT(keys); i++) {
        struct qemu_key cap = qemu_key_of(keys[i].keysym);

        assert_string_equal(cap.name, keys[i].cap.name);
        assert_int_equal(cap.needs_shift, keys[i].cap.needs_shift);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_disk_that_boots_has_a_format),
        cmocka_unit_test(any_other_disk_is_refused_with_the_reason),
        cmocka_unit_test(each_printable_character_has_a_keystroke_of_its_own),
        cmocka_unit_test(keys_have_qemus_names),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}

#include "frontends/desktop/input.h"
#include "lib/base/alloc.h"
#include "lib/base/text.h"
#include "unit.h"

static struct key_combo key_combo_of(const char *text)
{
    struct key_combo key_combo;

    assert_int_equal(key_combo_parse(text, &key_combo), 0);
    return key_combo;
}

TEST(a_key_has_one_spelling)
{
    static const char *const spellings[][2] = {{"ENTER", "Return"},
                                               {"Shift+Control+S", "ctrl+shift+s"},
                                               {"S", "S"},
                                               {"+", "plus"},
                                               {"ctrl++", "ctrl+plus"},
                                               {" ", "space"},
                                               {"cmd+f12", "super+F12"}};
    static const char *const wrong[] = {"",  "ctrl+", "+a", "a+b",       "Tab+a",
                                        "é", "\n",    "ab", "Caps_Lock", "ctrl+ s"};

    for (size_t i = 0; i < COUNT(spellings); i++) {
        AUTO_FREE char *text = key_combo_text(key_combo_of(spellings[i][0]));

        assert_string_equal(text, spellings[i][1]);
    }
    for (size_t i = 0; i < COUNT(wrong); i++)
        assert_int_equal(key_combo_parse(wrong[i], &(struct key_combo){0}), -1);
}

TEST(a_mark_covers_what_a_program_may_take_for_it)
{
    static const struct {
        const char *mark, *pressed;
        bool covers;
    } cases[] = {
        {"Return", "KP_Enter", true},
        {"KP_Enter", "Return", true},
        {"Return", "ctrl+m", true},
        {"Return", "ctrl+shift+J", true},
        {"Return", "alt+Return", true},
        {"Return", "m", false},
        {"ctrl+Return", "Return", false},
        {"Tab", "ctrl+i", true},
        {"Escape", "ctrl+[", true},
        {"BackSpace", "ctrl+h", true},
        {"ctrl+S", "ctrl+s", true},
        {"ctrl+s", "shift+ctrl+s", true},
        {"ctrl+s", "s", false},
        {"ctrl+s", "alt+s", false},
        {"y", "Y", true},
        {"Y", "shift+y", true},
        {"ctrl+!", "ctrl+shift+1", true},
        {"ctrl+shift+1", "ctrl+!", true},
        {"ctrl+!", "ctrl+1", false},
        {"alt", "alt+f", true},
        {"F1", "F2", false},
    };

    for (size_t i = 0; i < COUNT(cases); i++)
        if (key_combo_covers(key_combo_of(cases[i].mark), key_combo_of(cases[i].pressed)) !=
            cases[i].covers)
            fail_msg("%s, %s", cases[i].mark, cases[i].pressed);
}

TEST(a_mark_covers_the_keys_that_are_held_for_a_click)
{
    static const char *const cases[][3] = {{"alt", "shift+ALT", "alt+shift+double click"},
                                           {"shift+ctrl", "ctrl+shift", "ctrl+shift+double click"},
                                           {"shift+ctrl", "ctrl", NULL},
                                           {"ctrl+s", "ctrl", NULL},
                                           {"Return", "ctrl", NULL}};

    for (size_t i = 0; i < COUNT(cases); i++) {
        json_auto_t *arguments = json_pack("{ss si}", "hold", cases[i][1], "count", 2);
        struct desktop policy = {0};
        struct screen_input click;

        strv_add(&policy.keys, cases[i][0]);
        assert_int_equal(input_parse(VERB_CLICK, arguments, &click), 0);

        AUTO_FREE char *question = input_question(&click, &policy);
        assert_string_equal(question ?: "", cases[i][2] ?: "");
        desktop_free(&policy);
    }
}

TEST(a_text_is_cut_at_each_marked_key)
{
    struct desktop policy = {0};
    json_auto_t *arguments = json_pack("{ss}", "text", "\né\ta\r\n\rb c");
    AUTO_STRV struct strv parts = {0};
    struct screen_input typing;

    strv_split(&policy.keys, "Return space", " ");
    assert_int_equal(input_parse(VERB_TYPE, arguments, &typing), 0);
    while (typing.length) {
        struct screen_input part = input_next_part(&typing, &policy);

        strv_take(&parts, input_text(&part));
    }

    AUTO_FREE char *all = strv_join(&parts, "|");
    assert_string_equal(all, "press Return|type \"é\ta\"|press Return|press Return|type \"b\"|"
                             "press space|type \"c\"");
    desktop_free(&policy);
}

static struct picture blank(int width, int height)
{
    return (struct picture){width, height, xalloc(picture_size(&(struct picture){width, height}))};
}

static uint8_t *pixel(struct picture *picture, ptrdiff_t x, ptrdiff_t y)
{
    return picture->pixels + 3 * (y * picture->width + x);
}

static bool is_within(const struct areas *areas, int x, int y)
{
    for (size_t i = 0; i < areas->count; i++)
        if (area_holds(areas->items[i], (struct area){x, y, 1, 1}))
            return true;
    return false;
}

TEST(changes_are_tight_and_none_is_left_out)
{
    AUTO_PICTURE struct picture before = blank(300, 200), after = blank(300, 200);

    assert_int_equal(picture_changes(&before, &after).count, 0);
    pixel(&after, 10, 20)[2] = pixel(&after, 14, 25)[0] = pixel(&after, 299, 199)[1] = 1;

    struct areas areas = picture_changes(&before, &after);
    assert_int_equal(areas.count, 2);
    assert_memory_equal(areas.items, ((struct area[]){{10, 20, 5, 6}, {299, 199, 1, 1}}),
                        2 * sizeof *areas.items);

    for (int i = 0; i < 70; i++) /* more than there is room for */
        *pixel(&after, i % 10 * 30, i / 10 * 30) = 1;
    areas = picture_changes(&before, &after);
    for (int i = 0; i < 70; i++)
        assert_true(is_within(&areas, i % 10 * 30, i / 10 * 30));
}

TEST(marks_stay_in_the_picture_and_off_their_target)
{
    AUTO_PICTURE struct picture picture = blank(64, 64);

    picture_crosshair(&picture, (struct point){0, 63}, (struct area){0, 63, 1, 1});
    assert_int_equal(*pixel(&picture, 0, 63), 0);
    assert_int_equal(*pixel(&picture, 15, 63), 0xff);
    picture_outline(&picture, (struct area){0, 0, 4096, 4096}, COLOUR_TARGET);
    assert_memory_equal(pixel(&picture, 63, 30), "\xff\0\0", 3);
    assert_int_equal(*pixel(&picture, 30, 30), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_key_has_one_spelling),
        cmocka_unit_test(a_mark_covers_what_a_program_may_take_for_it),
        cmocka_unit_test(a_mark_covers_the_keys_that_are_held_for_a_click),
        cmocka_unit_test(a_text_is_cut_at_each_marked_key),
        cmocka_unit_test(changes_are_tight_and_none_is_left_out),
        cmocka_unit_test(marks_stay_in_the_picture_and_off_their_target),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}

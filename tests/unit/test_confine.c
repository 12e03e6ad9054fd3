#include "lib/os/confine.h"
#include "lib/os/spawn.h"
#include "unit.h"

#include <sys/prctl.h>
#include <sys/socket.h>

enum { WRITES_GRANTED = 1, READS_OTHER = 2, MAKES_SOCKET = 4, IS_DUMPABLE = 8, CAN_ALL = 15 };

struct trial {
    const struct path_rule *rules; /* NULL for the control, which is not confined */
    int granted, other;
};

static int try_all(void *context)
{
    const struct trial *trial = context;

    if (trial->rules && confine_self(PROFILE_COPY_OUT, trial->rules) < 0)
        return -1;
    return (openat(trial->granted, "new", O_WRONLY | O_CREAT, 0600) >= 0 ? WRITES_GRANTED : 0) |
           (openat(trial->other, "file", O_RDONLY) >= 0 ? READS_OTHER : 0) |
           (socket(AF_UNIX, SOCK_STREAM, 0) >= 0 ? MAKES_SOCKET : 0) |
           (prctl(PR_GET_DUMPABLE) ? IS_DUMPABLE : 0);
}

TEST(a_profile_denies_all_but_what_is_granted)
{
    enum { CHANGE = LANDLOCK_READ | LANDLOCK_WRITE };
    AUTO_SCRATCH struct scratch granted = scratch_make(), other = scratch_make();
    struct trial trial = {NULL, granted.fd, other.fd};
    struct spawn child = {.function = try_all, .context = &trial, .keeps_all = true};

    assert_int_equal(replace_file(other.fd, "file", "", 0), 0);
    assert_int_equal(spawn_run(&child), CAN_ALL);
    trial.rules = PATH_RULES({CHANGE, .fd = &granted.fd});
    assert_int_equal(spawn_run(&child), WRITES_GRANTED);
    trial.rules =
        PATH_RULES({LANDLOCK_READ, other.path}, {CHANGE | PATH_OPTIONAL, "/no/such/path"});
    assert_int_equal(spawn_run(&child), READS_OTHER);
    trial.rules = PATH_RULES({CHANGE, .paths = (char *[]){granted.path, other.path, NULL}});
    assert_int_equal(spawn_run(&child), WRITES_GRANTED | READS_OTHER);
}

TEST(a_rule_that_cannot_be_made_is_a_failure)
{
    struct trial trial = {PATH_RULES({LANDLOCK_READ, "/no/such/path"})};

    assert_int_equal(spawn_call(&(struct spawn){.function = try_all, .context = &trial}), -1);
    assert_error_has("/no/such/path");
}

TEST(every_profile_is_described)
{
    AUTO_FREE char *table = NULL;
    size_t length, lines = 0;
    FILE *out = open_memstream(&table, &length);

    confine_print_table(out);
    fclose(out);
    for (size_t i = 0; i < length; i++)
        lines += table[i] == '\n';
    assert_int_equal(lines, 2 + PROFILE_COUNT);
    assert_null(strstr(table, "(null)"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_profile_denies_all_but_what_is_granted),
        cmocka_unit_test(a_rule_that_cannot_be_made_is_a_failure),
        cmocka_unit_test(every_profile_is_described),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}

#include "lib/os/spawn.h"
#include "unit.h"

#include <poll.h>
#include <signal.h>
#include <sys/pidfd.h>
#include <sys/prctl.h>

#define ARGV(...) ((char *const *)(const char *const[]){__VA_ARGS__, NULL})
#define SHELL(script) ARGV("/bin/sh", "-c", script)
#define CAPTURING FDS(SPAWN_NULL, SPAWN_CAPTURED, SPAWN_NULL)

static char *output_of(struct spawn spec)
{
    char *output = NULL;

    assert_int_equal(spawn_capture(&spec, 4096, &output, NULL), 0);
    return output;
}

static int refuse(void *context)
{
    errno = EDOM;
    return fail_errno("%s", (char *)context);
}

/* Each of 3 to 6 gets a file that holds its number, and 40 is a copy that no child should have. */
static int shuffle(void *context __attribute__((unused)))
{
    AUTO_FREE char *output = NULL;

    for (int fd = 3; fd <= 6; fd++)
        dup2(memory_file(&(char){(char)('0' + fd)}, 1), fd);
    dup2(3, 40);

    struct spawn spec = {SHELL("cd /proc/$$/fd; cat 3 4 5 6 7; ls"),
                         .fds = FDS(SPAWN_NULL, SPAWN_CAPTURED, SPAWN_NULL, 4, 3, 5, 3, 6)};
    if (spawn_capture(&spec, 4096, &output, NULL) < 0)
        return -1;
    return strcmp(output, "435360\n1\n2\n3\n4\n5\n6\n7\n")
               ? (error_set(ERROR_PLAIN, "%s", output), -1)
               : 0;
}

TEST(descriptors_are_mapped_and_the_rest_closed)
{
    if (spawn_call(&(struct spawn){.function = shuffle, .fds = FDS_STANDARD}) < 0)
        fail_msg("%s", error_text());
}

static int count_open(void *context __attribute__((unused)))
{
    int count = 0;

    for (int fd = 0; fd < 100; fd++)
        count += fcntl(fd, F_GETFD) >= 0;
    return count;
}

TEST(a_function_has_only_what_it_keeps)
{
    AUTO_FD int low = memory_file("", 0), high = fcntl(low, F_DUPFD, 50);

    assert_int_equal(spawn_run(&(struct spawn){.function = count_open}), 0);
    assert_int_equal(
        spawn_run(&(struct spawn){.function = count_open, .fds = FDS_NULL, .keep = FDS(high, -1)}),
        4);
    assert_int_equal(spawn_run(&(struct spawn){.function = count_open, .keeps_all = true}),
                     count_open(NULL));
    assert_int_equal(
        spawn_call(&(struct spawn){.function = count_open, .fds = FDS_NULL, .keep = FDS(1)}), -1);
    assert_error_has("cannot keep descriptor 1");
}

TEST(a_failed_start_is_an_ordinary_error)
{
    AUTO_FREE char *words = NULL;

    assert_int_equal(spawn(&(struct spawn){ARGV("/no/such/program")}, NULL), -1);
    assert_int_equal(errno, ENOENT);
    assert_error_has("cannot start /no/such/program: No such file");
    assert_int_equal(spawn(&(struct spawn){SHELL(""), .dir = "/no/such/folder"}, NULL), -1);
    assert_error_has("in /no/such/folder");
    assert_int_equal(spawn(&(struct spawn){SHELL(""), .fds = FDS(-1)}, NULL), -1);
    assert_int_equal(errno, EBADF);
    assert_int_equal(
        spawn(&(struct spawn){SHELL(""), .prepare = refuse, .context = (char[]){"not ready"}},
              NULL),
        -1);
    assert_int_equal(errno, EDOM);
    assert_error_has("not ready");

    struct spawn unawaited = {ARGV("/no/such/program"), .no_wait = true,
                              .fds = FDS(SPAWN_NULL, SPAWN_NULL, SPAWN_CAPTURED)};
    assert_int_equal(spawn_capture(&unawaited, 4096, &words, NULL), EXIT_NOT_FOUND);
    assert_non_null(strstr(words, "cannot start /no/such/program"));
}

static int sleep_long(void *context __attribute__((unused)))
{
    return (int)sleep(30);
}

static int die(void *context __attribute__((unused)))
{
    return raise(SIGKILL);
}

TEST(a_call_gives_the_error_or_the_signal)
{
    assert_int_equal(
        spawn_call(&(struct spawn){.function = refuse, .context = (char[]){"no good"}}), -1);
    assert_error_has("no good");
    assert_int_equal(spawn_call(&(struct spawn){.function = die}), -1);
    assert_error_has("SIGKILL");
}

static int start_and_leave(void *outlives)
{
    return dprintf(STDOUT_FILENO, "%d",
                   spawn(&(struct spawn){ARGV("/bin/sleep", "30"), .outlives_parent = outlives},
                         NULL)) < 0;
}

static bool ends_with_parent(bool outlives)
{
    AUTO_FREE char *text = output_of((struct spawn){
        .function = start_and_leave, .context = outlives ? &outlives : NULL, .fds = CAPTURING});
    pid_t pid = (pid_t)strtol(text, NULL, 10);
    AUTO_FD int pidfd = pidfd_open(pid, 0);

    assert_true(pidfd >= 0);

    bool ended = poll(&(struct pollfd){pidfd, POLLIN}, 1, outlives ? 200 : 10000) > 0;
    spawn_kill(pid, SIGKILL);
    return ended;
}

TEST(a_child_ends_with_its_parent)
{
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    assert_true(ends_with_parent(false));
    assert_false(ends_with_parent(true));
}

TEST(the_pidfd_tells_of_the_end)
{
    AUTO_FD int pidfd = -1;
    pid_t pid = spawn(&(struct spawn){.function = sleep_long, .group = GROUP_NEW}, &pidfd);

    assert_int_equal(getpgid(pid), pid);
    assert_int_equal(poll(&(struct pollfd){pidfd, POLLIN}, 1, 0), 0);
    assert_int_equal(pidfd_send_signal(pidfd, SIGKILL, NULL, 0), 0);
    assert_int_equal(spawn_wait(pid), EXIT_SIGNAL_BASE + SIGKILL);
}

TEST(signals_are_inherited_unless_reset)
{
    struct spawn spec = {SHELL("kill -USR1 $$")};

    signal(SIGUSR1, SIG_IGN);
    assert_int_equal(spawn_run(&spec), 0);
    spec.signals = SIGNALS_RESET;
    assert_int_equal(spawn_run(&spec), EXIT_SIGNAL_BASE + SIGUSR1);
    signal(SIGUSR1, SIG_DFL);
}

TEST(a_capture_is_bounded)
{
    char *output = NULL;

    assert_made(
        output_of((struct spawn){SHELL("echo $PWD $A"), ARGV("A=b"), .fds = CAPTURING, .dir = "/"}),
        "/ b\n");
    assert_int_equal(
        spawn_capture(&(struct spawn){SHELL("echo 12345; exec sleep 99"), .fds = CAPTURING}, 4,
                      &output, NULL),
        -1);
    assert_int_equal(errno, EFBIG);
    assert_null(output);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(descriptors_are_mapped_and_the_rest_closed),
        cmocka_unit_test(a_function_has_only_what_it_keeps),
        cmocka_unit_test(a_failed_start_is_an_ordinary_error),
        cmocka_unit_test(a_call_gives_the_error_or_the_signal),
        cmocka_unit_test(a_child_ends_with_its_parent),
        cmocka_unit_test(the_pidfd_tells_of_the_end),
        cmocka_unit_test(signals_are_inherited_unless_reset),
        cmocka_unit_test(a_capture_is_bounded),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}

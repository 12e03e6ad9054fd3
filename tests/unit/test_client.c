/* A confined client of a box: what the kernel refuses it, and what its connector does. */
#include "client/connector.h"
#include "lib/base/alloc.h"
#include "lib/os/filter.h"
#include "lib/os/spawn.h"
#include "state/control.h"
#include "unit.h"

#include <signal.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/un.h>

#define OWN_RUN "0123456789ab"
#define OTHER_RUN "ba9876543210"

/* A run's folder in a runs/ of the test's own, with the sockets that a real one has. */
struct fake_run {
    int fd, control, client, calls;
};

static struct fake_run fake_run_make(int state, const char *id, const char *box)
{
    AUTO_FREE char *path = xformat("runs/%s", id);
    json_auto_t *info =
        json_pack("{si ss ss}", "version", RUN_FORMAT, "workspace", "/", "box", box);
    int fd = make_beneath(state, path, 0700);

    assert_int_equal(json_write_at(fd, "run.json", info) | arriving_begin(fd, NULL), 0);
    return (struct fake_run){fd, socket_listen_at(fd, RUN_CONTROL, SOCK_SEQPACKET),
                             socket_listen_at(fd, RUN_CLIENT, SOCK_SEQPACKET),
                             socket_listen_at(fd, RUN_CALLS, SOCK_STREAM)};
}

static bool was_connected_to(int listener)
{
    AUTO_FD int connection = accept(listener, NULL, NULL);

    return connection >= 0;
}

/* The kernel */

static const struct {
    enum profile profile;
    enum filter filter;
} confined[] = {
    {PROFILE_SERVE, FILTER_LISTENER},         {PROFILE_BROWSER, FILTER_LISTENER},
    {PROFILE_SCREEN_SERVER, FILTER_LISTENER}, {PROFILE_CLIENT, FILTER_CLIENT},
    {PROFILE_EXEC, FILTER_STDIO_CLIENT},
};

struct trial {
    enum { UNCONFINED, BY_PROFILE, BY_FILTER_ALONE } how;
    size_t row;
    struct fake_run run;
};

static int enter(const struct trial *trial)
{
    if (trial->how == BY_PROFILE)
        return confine_self(confined[trial->row].profile, NULL);
    return trial->how == UNCONFINED ? 0 : prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) ?: filter_load(confined[trial->row].filter);
}

enum { ATTEMPTS = 14 };

/* Only seccomp answers ENOSYS. Landlock would answer EACCES. */
static int went_as_expected(const struct trial *trial, int result)
{
    return trial->how == UNCONFINED ? result >= 0 : result < 0 && errno == ENOSYS;
}

/* It already has the folder and a socket, which is more than a real client has. */
static int attempt_all(void *context)
{
    const struct trial *trial = context;
    int dir = trial->run.fd, spare = socket(AF_UNIX, SOCK_SEQPACKET, 0), pair[2], count = 0;
    int unbound = socket(AF_UNIX, SOCK_STREAM, 0);
    struct sockaddr_un control = {AF_UNIX}, fresh = {AF_UNIX};

    snprintf(control.sun_path, sizeof control.sun_path, "%s/" RUN_CONTROL, fd_path(dir).text);
    snprintf(fresh.sun_path, sizeof fresh.sun_path, "%s/fresh", fd_path(dir).text);
    if (enter(trial) < 0)
        return -1;
    count += went_as_expected(trial, socket(AF_UNIX, SOCK_SEQPACKET, 0));
    count += went_as_expected(trial, socket(AF_INET, SOCK_STREAM, 0));
    count += went_as_expected(trial, socketpair(AF_UNIX, SOCK_DGRAM, 0, pair));
    count += went_as_expected(trial, connect(spare, (struct sockaddr *)&control, sizeof control));
    count += went_as_expected(trial, bind(unbound, (struct sockaddr *)&fresh, sizeof fresh));
    count += went_as_expected(trial, openat(dir, "run.json", O_RDONLY));
    count += went_as_expected(trial, openat(dir, "run.json", O_WRONLY | O_TRUNC));
    count += went_as_expected(trial, openat(dir, "arriving/new", O_WRONLY | O_CREAT, 0600));
    count += went_as_expected(trial, mkdirat(dir, "folder", 0700));
    count += went_as_expected(trial, fchmodat(dir, "run.json", 0644, 0));
    count += went_as_expected(trial, linkat(dir, RUN_CONTROL, dir, "link", 0));
    count += went_as_expected(trial, symlinkat(RUN_CONTROL, dir, "symlink"));
    count += went_as_expected(trial, renameat(dir, RUN_CONTROL, dir, RUN_CLIENT));
    return count + went_as_expected(trial, unlinkat(dir, "run.json", 0));
}

/* With the filter alone there is no Landlock at all, which is less than its oldest version. */
TEST(a_client_can_use_no_socket_and_no_file_of_a_run)
{
    AUTO_SCRATCH struct scratch scratch = scratch_make();
    struct trial trial = {.run = fake_run_make(scratch.fd, OWN_RUN, "box")};
    struct spawn child = {.function = attempt_all, .context = &trial, .keeps_all = true};

    for (trial.row = 0; trial.row < COUNT(confined); trial.row++)
        for (trial.how = BY_PROFILE; trial.how <= BY_FILTER_ALONE; trial.how++)
            assert_int_equal(spawn_run(&child), ATTEMPTS);
    assert_false(was_connected_to(trial.run.control));
    trial.how = UNCONFINED;
    assert_int_equal(spawn_run(&child), ATTEMPTS);
    assert_true(was_connected_to(trial.run.control));
}

static int accept_one(void *context)
{
    const struct trial *trial = context;

    return enter(trial) < 0 || getenv("SECRET") || accept4(trial->run.calls, NULL, NULL, 0) < 0;
}

TEST(a_frontend_accepts_on_its_listener_and_has_no_environment)
{
    AUTO_SCRATCH struct scratch scratch = scratch_make();
    struct trial trial = {BY_PROFILE, .run = fake_run_make(scratch.fd, OWN_RUN, "box")};

    setenv("SECRET", "made-up", true);
    for (; confined[trial.row].filter == FILTER_LISTENER; trial.row++) {
        AUTO_FD int connection = socket_connect_at(trial.run.fd, RUN_CALLS, SOCK_STREAM);

        assert_int_equal(spawn_run(&(struct spawn){
                             .function = accept_one, .context = &trial, .keeps_all = true}),
                         0);
    }
}

/* The connector */

static int be_connector(void *connector)
{
    return (int)connector_serve(connector, -1, -1);
}

static void check_connector(struct connector connector, struct fake_run own, struct fake_run other)
{
    static const char *const bad_names[] = {"", "../control", OWN_RUN "./../../x", "x.stdout"};
    AUTO_FD int channel = -1;
    struct arriving_public key;

    assert_int_equal(channel_pair(&channel, &connector.channel), 0);

    pid_t pid = spawn(
        &(struct spawn){.function = be_connector, .context = &connector, .keeps_all = true}, NULL);
    struct client client = client_via_connector(channel, OWN_RUN, "test");
    struct client stray = client_via_connector(channel, OTHER_RUN, "test");
    close(connector.channel);

    assert_true(client_is_running(&client));
    assert_true(was_connected_to(own.calls) && was_connected_to(own.client));
    assert_int_equal(close(client_open_arriving(&client, OWN_RUN ".stdout", &key)), 0);
    assert_int_equal(unlinkat(own.fd, "arriving/" OWN_RUN ".stdout", 0), 0);
    for (size_t i = 0; i < COUNT(bad_names); i++)
        assert_true(client_open_arriving(&client, bad_names[i], &key) < 0 && errno == EACCES);
    for (int type = -1; type <= CONNECTOR_CUSTOM; type++) {
        assert_true(connector_ask(&stray, type, 0, OWN_RUN ".stdout", NULL) < 0 && errno == EACCES);
        connector_ask(&client, type, 0, RUN_CONTROL, NULL);
    }
    assert_false(was_connected_to(own.control) || was_connected_to(other.control) ||
                 was_connected_to(other.client) || was_connected_to(other.calls));
    spawn_kill(pid, SIGKILL);
}

TEST(a_connector_serves_only_its_own_runs_and_never_their_control_sockets)
{
    AUTO_SCRATCH struct scratch scratch = scratch_make();
    struct fake_run own = fake_run_make(scratch.fd, OWN_RUN, "served-1");
    struct fake_run other = fake_run_make(scratch.fd, OTHER_RUN, "dev");
    struct client only = client_via_connector(-1, OWN_RUN, "test");

    only.run.fd = own.fd;
    check_connector((struct connector){.client = &only}, own, other);
    check_connector((struct connector){.state = &(struct state){scratch.path, scratch.fd},
                                       .box_prefix = "served-"},
                    own, other);
}

TEST(a_pipe_is_not_read_as_a_request)
{
    AUTO_FD int one = -1, other = -1;
    int ends[2];

    assert_int_equal(channel_pair(&one, &other) | pipe(ends), 0);
    assert_int_equal(control_put(one, json_object()), 0);

    json_auto_t *request = control_receive(other, 1);
    assert_non_null(request);
    assert_int_equal(channel_send(one, &(struct message){0}, ends, 1), 0);
    assert_null(control_receive(other, 1));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_client_can_use_no_socket_and_no_file_of_a_run),
        cmocka_unit_test(a_frontend_accepts_on_its_listener_and_has_no_environment),
        cmocka_unit_test(a_connector_serves_only_its_own_runs_and_never_their_control_sockets),
        cmocka_unit_test(a_pipe_is_not_read_as_a_request),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}

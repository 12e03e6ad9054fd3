/* The client of a mux, against a server that sends what it likes. */
#include "lib/base/error.h"
#include "lib/base/fs.h"
#include "lib/mux/client.h"
#include "lib/mux/request.h"
#include "lib/mux/streams.h"
#include "unit.h"

#include <sys/mman.h>
#include <sys/wait.h>

enum { REFUSED = 99, WINDOW_FRAMES = 4 };

static void add_frame(struct buffer *script, struct frame frame, const void *body)
{
    buffer_add(script, &frame, sizeof frame);
    buffer_add(script, body, frame.length);
}

/* Plays `script` to a client in a child. Returns its exit status; frees the script. */
static int play(struct buffer *script, int out)
{
    AUTO_FD int from = memory_file(script->data, script->end);
    AUTO_FD int null = open("/dev/null", O_RDWR);
    pid_t pid = fork();
    int status;

    if (pid == 0) {
        struct exec_spec request = exec_spec_inherit((char *[]){(char[]){"true"}, NULL});

        setsid();
        dup2(null, STDIN_FILENO);
        dup2(out < 0 ? null : out, STDOUT_FILENO);
        dup2(open("/dev/zero", O_WRONLY), STDERR_FILENO);
        status = mux_client_run(from, null, &request, &(struct mux_command){0});
        _exit(status < 0 ? REFUSED : 0);
    }
    buffer_free(script);
    assert_int_equal(waitpid(pid, &status, 0), pid);
    assert_true(WIFEXITED(status));
    return WEXITSTATUS(status);
}

static int play_between_start_and_exit(struct frame frame, const void *body, int out)
{
    struct buffer script = {0};

    add_frame(&script, (struct frame){FRAME_STARTED, .value = 2}, "");
    add_frame(&script, frame, body);
    add_frame(&script, (struct frame){FRAME_EXITED}, "");
    return play(&script, out);
}

TEST(output_arrives_and_frames_out_of_turn_end_the_link)
{
    static const struct frame refused[] = {
        {0},
        {FRAME_REQUEST},
        {FRAME_STARTED},
        {FRAME_CONNECT}, /* only a launcher takes those */
        {FRAME_DATA, STDIN_FILENO, 2},
        {FRAME_DATA, STREAM_SCREEN, 2},
        {FRAME_DATA, STREAM_CONNECTIONS, 2},
        {FRAME_DATA, STREAM_COUNT, 2},
        {FRAME_END, UINT8_MAX},
        {FRAME_SHUT, STDOUT_FILENO},
        {FRAME_CREDIT, STDIN_FILENO, 0, -1},
        {FRAME_CREDIT, STDIN_FILENO, 0, INT32_MAX},
    };
    AUTO_FD int out = memfd_create("out", 0);
    char got[8] = "";

    assert_int_equal(play_between_start_and_exit((struct frame){FRAME_DATA, 1, 2}, "hi", out), 0);
    for (size_t i = 0; i < COUNT(refused); i++)
        assert_int_equal(play_between_start_and_exit(refused[i], "no", out), REFUSED);
    assert_int_equal(pread(out, got, sizeof got - 1, 0), 2);
    assert_string_equal(got, "hi");
}

TEST(a_sink_holds_no_more_than_it_gave_credit_for)
{
    static const char body[FRAME_BODY_MAX];
    struct mux mux = {0};
    struct frame frame = {FRAME_DATA, STDOUT_FILENO, FRAME_BODY_MAX};

    stream_open_sink(&mux, STDOUT_FILENO, open("/dev/null", O_WRONLY));
    for (int i = 0; i < WINDOW_FRAMES; i++)
        assert_int_equal(mux_receive(&mux, &frame, body), 0);
    assert_int_equal(mux_receive(&mux, &frame, body), -1);
    mux_close(&mux);
}

TEST(a_stream_that_ends_anywhere_early_is_an_error)
{
    enum { WHOLE = 3 * sizeof(struct frame) + 2 };

    for (size_t length = 1; length <= WHOLE; length++) {
        struct buffer script = {0};

        add_frame(&script, (struct frame){FRAME_STARTED}, "");
        add_frame(&script, (struct frame){FRAME_DATA, STDOUT_FILENO, 2}, "hi");
        add_frame(&script, (struct frame){FRAME_EXITED}, "");
        script.end = length;
        assert_int_equal(play(&script, -1), length == WHOLE ? 0 : REFUSED);
    }
}

TEST(an_order_is_whole_and_bounded_or_refused)
{
    static const char piece[FRAME_BODY_MAX];
    struct transport transport = {0};
    struct exec_request request = {0};
    struct exec_spec sent = {(char *[]){(char[]){"a"}, (char[]){""}, NULL},
                             (char *[]){(char[]){"B=c"}, NULL}, "/d"};
    struct frame frame;
    int result = 0;

    exec_request_send(&transport, &sent, &(struct stdio_info){0});
    transport.in = transport.out;

    const char *body = transport_next(&transport, &frame);
    assert_int_equal(exec_request_receive(&request, &frame, body), 1);
    assert_string_equal(request.directory, "/d");
    assert_made(strv_join(&request.argv, ","), "a,");
    assert_made(strv_join(&request.env, ","), "B=c");
    assert_int_equal(exec_request_receive(&request, &frame, body), -1);
    for (frame.length--; frame.length; frame.length--) {
        exec_request_free(&request);
        request = (struct exec_request){0};
        assert_true(exec_request_receive(&request, &frame, body) < 0 || !body[frame.length - 1]);
    }
    for (int i = 0; i < 200 && result == 0; i++)
        result = exec_request_receive(&request, &(struct frame){FRAME_REQUEST, 0, FRAME_BODY_MAX},
                                      piece);
    assert_int_equal(result, -1);
    exec_request_free(&request);
    free(transport.out.data);
}

int main(void)
{
    static const struct CMUnitTest tests[] = {
        cmocka_unit_test(output_arrives_and_frames_out_of_turn_end_the_link),
        cmocka_unit_test(a_sink_holds_no_more_than_it_gave_credit_for),
        cmocka_unit_test(a_stream_that_ends_anywhere_early_is_an_error),
        cmocka_unit_test(an_order_is_whole_and_bounded_or_refused),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}

"""What motte tells the person while a box runs, and what it asks them the next morning."""
import os
import re
import signal

import pytest

import microvm
from conftest import need, wait_for
from folders import pending
from test_terminal import terminal  # noqa: F401

HOST = "api.example.com"
UNKNOWN_ROOT = r"motte: api.example.com:443: its certificate is refused[^!]*network.ca"
FETCH = f"curl -s https://{HOST}/typed-by-the-box"
VIM = "vim -u NONE -N -n -c 'set ruler' text"


@pytest.fixture
def inspected(user, internet):
    """Flags under which the gateway itself checks the host's certificate, and knows no root."""
    internet.web(HOST)
    user.write("text", "".join(f"line {number}\n" for number in range(1, 200)))
    return " ".join(map(str, user.policy(network={"allow": [{"host": HOST, "methods": ["GET"]}]})))


def rows(terminal):  # noqa: F811
    return [row.rstrip() for row in terminal.tmux("capture-pane", "-p").split("\n")[:-1]]


def shows_lines(terminal, last):  # noqa: F811
    """Waits until vim has the lines up to `last` in the 38 rows above a notice."""
    def is_so():
        now = rows(terminal)
        return (now[:37] == [f"line {number}" for number in range(last - 36, last + 1)]
                and re.fullmatch(UNKNOWN_ROOT, " ".join(now[38:])))

    try:
        wait_for(is_so)
    except AssertionError:
        pytest.fail(terminal.screen())


@pytest.mark.parametrize("how", ["container", "gvisor", "microvm", "exec"])
def test_an_unknown_root_is_shown_under_vim(user, inspected, terminal, how):  # noqa: F811
    need("vim")
    if how == "gvisor":
        need("runsc")
    if how == "exec":
        user.box(*inspected.split())
        terminal.type(f"motte exec dev -- {VIM}")
    else:
        flags = microvm.make_ready(user) if how == "microvm" else ["--boundary", how]
        terminal.type(f"motte run {inspected} {' '.join(flags)} -- {VIM}")
    terminal.expect("^line 39")
    terminal.type(f":silent !({FETCH}; {FETCH}) >/dev/null &")
    terminal.press("C-l")
    shows_lines(terminal, 37)
    # It scrolls, clears its screen and gets every key, and the notice stays.
    terminal.press(*["C-e"] * 5)
    shows_lines(terminal, 42)
    terminal.press("G", "C-l")
    shows_lines(terminal, 199)
    assert "typed-by-the-box" not in terminal.screen()
    # Another terminal can read it meanwhile.
    assert user.motte("log", "last", "--notices").stdout.count("certificate is refused") == 1
    terminal.type(":q")
    terminal.expect(r"^  .*api.example.com:443.*its certificate is refused")
    terminal.assert_restored()
    assert not re.search(UNKNOWN_ROOT, terminal.screen())
    terminal.type("clear; seq 100")
    wait_for(lambda: rows(terminal)[38:] == ["100", "out>"])


def test_a_trusted_root_or_a_plain_denial_gives_no_notice(user, internet):
    internet.web(HOST)
    flags = user.policy(network={"allow": [{"host": HOST, "methods": ["GET"]}],
                                 "ca": [str(internet.ca)]})
    user.sh(f"{FETCH}; curl -s https://other.example.com; true", *flags)
    assert user.events("http") and user.events("notice") == []


def test_a_flood_of_failures_is_only_counted(user, internet):
    internet.name("closed.example.com")
    ports = range(7001, 7021)
    done = user.sh(f"curl -s 'http://closed.example.com:[{ports[0]}-{ports[-1]}]'; true",
                   *(f"--allow=closed.example.com:{port}" for port in ports))
    *given, rest = user.events("notice")
    assert 8 <= len(given) < 20 and len(given) + rest["omitted"] == 20
    assert done.stderr.count("motte: ") == 1 and "allowed, but failed" in done.stderr


def test_a_limit_and_a_request_are_shown_under_exec(user, internet, terminal):  # noqa: F811
    internet.web(HOST, tls=False, port=80)
    user.box(*user.policy(network={"egress": "ask"}, limits={"upload_mb": 1}))
    terminal.type(f"motte exec dev -- sh -c 'head -c 3M /dev/zero | curl -sT- {HOST}; read _'")
    request = wait_for(lambda: re.search(r"waiting for approval to .*`motte approve +(\S+)`",
                                         " ".join(rows(terminal)[38:])))[1]
    user.motte("approve", request)
    wait_for(lambda: "upload_mb: 1" in user.motte("log", "last", "--notices").stdout)
    terminal.press("Enter")
    terminal.expect(r"^motte: notices from during the command:\n(  .*\n)*  .*\(upload_mb: 1\)")


def test_the_line_is_printed_if_there_can_be_no_status_line(user, inspected,
                                                            terminal):  # noqa: F811
    for setting, flag, tail in ("TERM=dumb", "", ""), ("", "", "| cat"), ("", "-q", ""):
        terminal.type(f"clear; {setting} motte run {flag} {inspected} sh -c "
                      f"'{FETCH} >/dev/null; echo fetched; read _' {tail}")
        terminal.expect("^fetched")
        wait_for(lambda: user.events("notice"))
        if not flag:
            terminal.expect("^" + UNKNOWN_ROOT)
        assert rows(terminal)[39] == ""
        terminal.press("Enter")
        terminal.assert_restored()
    assert "certificate" not in terminal.screen()


def test_a_warning_that_is_wiped_at_once_comes_back_until_a_key(user, terminal):  # noqa: F811
    user.write("text", "".join(f"line {number}\n" for number in range(1, 200)))
    warning = r"motte: nothing was hidden by 'a\x1b[2J'; if something should be, check the pattern"
    terminal.type(r"motte run --hide $'a\e[2J' -- cat text")
    terminal.expect("^line 199")
    terminal.assert_restored()
    assert user.events("notice") == []
    terminal.type(rf"clear; motte run --hide $'a\e[2J' -- {need('less')} text")
    wait_for(lambda: rows(terminal)[37::2] == ["line 38", warning])
    wait_for(lambda: terminal.press("g") or rows(terminal)[38] == "line 39")
    assert "motte" not in terminal.screen() and rows(terminal)[0] == "line 1"
    terminal.press("q")
    terminal.expect("^motte: notices from during the run:\n  nothing was hidden")


@pytest.mark.parametrize("before", ["", r"\033[r", r"\033c", r"\033]0;", r"\0337", r"\033[?1049h"])
def test_lines_scroll_above_it_whatever_the_box_writes(user, inspected, terminal,  # noqa: F811
                                                       before):
    # An unfinished sequence and a saved cursor leave no moment that suits a notice.
    is_first = before in (r"\033]0;", r"\0337")
    user.write("script", f"seq 100; {f'printf {before!r};' * is_first} {FETCH} >/dev/null; read _;"
                         f"{f'printf {before!r};' * (not is_first)} seq 200 300; stty size; read _")
    terminal.type(f"motte run {inspected} sh script")
    terminal.expect(UNKNOWN_ROOT)
    terminal.press("Enter")
    wait_for(lambda: rows(terminal)[:38] == [*map(str, range(265, 301)), "38 100", ""]
             and re.fullmatch(UNKNOWN_ROOT, " ".join(rows(terminal)[38:])))


def test_the_rows_come_back_after_a_stop_a_resize_and_a_kill(user, inspected,
                                                             terminal):  # noqa: F811
    def is_whole(count):
        terminal.type("clear; seq 100")
        wait_for(lambda: rows(terminal)[count - 2:] == ["100", "out>"])

    terminal.type(f"motte run {inspected} sh -c '{FETCH} >/dev/null; while read _; do stty size;"
                  " done'")
    terminal.expect(UNKNOWN_ROOT)
    terminal.press("C-z")
    terminal.expect("Stopped")
    assert not re.search(UNKNOWN_ROOT, terminal.screen())
    is_whole(40)
    pid = terminal.ask("jobs -p")
    terminal.type("fg")
    terminal.expect(UNKNOWN_ROOT)
    terminal.tmux("resize-window", "-x", "60", "-y", "20")
    wait_for(lambda: terminal.press("Enter") or "17 60" in terminal.screen())
    wait_for(lambda: re.fullmatch(UNKNOWN_ROOT, " ".join(rows(terminal)[17:])))
    os.kill(int(pid), signal.SIGKILL)
    wait_for(lambda: not re.search(UNKNOWN_ROOT, terminal.screen()))
    is_whole(20)


def test_it_waits_for_the_foreground_and_gives_way_to_a_prompt(user, inspected,
                                                               terminal):  # noqa: F811
    terminal.type(f"motte run {inspected} sh -c '{FETCH} >/dev/null; read _;"
                  " motte-ask --allow other.example.com why; read _' &")
    wait_for(lambda: user.runs() and user.events("notice"))
    assert terminal.ask("echo idle") and "certificate" not in terminal.screen()
    terminal.type("fg")
    terminal.expect(UNKNOWN_ROOT)
    terminal.press("Enter")
    terminal.expect("Allow\\? Type")
    assert "certificate" not in terminal.screen()
    terminal.type("n")
    wait_for(lambda: re.fullmatch(UNKNOWN_ROOT, " ".join(rows(terminal)[38:])))


# The next morning


def leave_work(user):
    flags = user.policy(filesystem={"home": "agent"})
    user.sh("echo remembered > ~/talk; echo worked > file", *flags)
    return flags, user.runs()[0]["id"]


@pytest.mark.parametrize("keys, flag, seen", [("", "", "worked"), ("what\nn", "", "cat: file"),
                                              ("", "--apply", "cat: file")])
def test_a_person_is_asked_before_the_start(user, terminal, keys, flag, seen):  # noqa: F811
    flags, earlier = leave_work(user)
    terminal.type(f"motte run {flags[0]} {flags[1]} {flag} sh -c 'cat ~/talk file'")
    for count, line in enumerate(keys.split("\n"), 1):
        wait_for(lambda: terminal.screen().count("start from those changes") == count)
        assert f"remembers run {earlier}" in terminal.screen() and len(user.runs()) == 1
        terminal.type(line)
    terminal.expect(f"^remembered\n{seen}")


def test_no_answer_starts_nothing(user, terminal):  # noqa: F811
    flags, _ = leave_work(user)
    terminal.type(f"motte run {flags[0]} {flags[1]} true")
    terminal.expect("start from those changes")
    terminal.press("C-d")
    assert terminal.ask("echo $?") == "125" and len(user.runs()) == 1


def test_a_script_is_told_and_can_answer_in_advance(user):
    flags, earlier = leave_work(user)
    user.sh("echo other > file")
    done = user.sh("cat file", *flags, input="y\n", status=1)
    assert f"remembers run {earlier}" in done.stderr and "cannot ask" in done.stderr
    assert "motte:" not in user.sh("cat file", *flags, "--no-continue", status=1).stderr
    assert user.sh("cat file", "--continue").stdout == "other\n"
    user.box(*flags, "--continue")
    assert user.exec("cat file").stdout == "worked\n"
    user.motte("stop", "dev")
    for more in "--no-continue", "--from=last", "--inputs=direct":
        assert "--continue" in user.sh("true", "--continue", more, status=125).stderr


def test_there_is_no_question_without_both_the_home_and_its_changes(user):
    flags, _ = leave_work(user)
    assert "remembers" in user.sh("true", *flags).stderr
    said = user.sh("true", *user.policy(filesystem={"home": "another"})).stderr
    assert "has pending changes" in said and "remembers" not in said
    flags = user.policy(filesystem={"home": "agent"})
    user.motte("homes", "reset", "agent")
    assert "remembers" not in user.sh("true", *flags).stderr
    user.motte("discard", "--all")
    assert user.sh("true", *flags, "--continue").stderr == "" and not any(pending(user))

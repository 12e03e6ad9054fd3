"""A person at a terminal: tmux, with an interactive bash in it."""
import os
import re
import signal

import pytest

from conftest import MOTTE, need, wait_for


class Terminal:
    def __init__(self, user):
        self.user = user
        self.tmux("new-session", "-d", "-x", "100", "-y", "40", "-c", user.work, "env", "PS1=out> ",
                  f"PATH={os.path.dirname(MOTTE)}:/usr/bin:/bin", "bash", "--norc")
        self.expect("^out>")
        self.modes = self.ask("stty -g | md5sum")

    def tmux(self, *words):
        return self.user.host(need("tmux"), "-f/dev/null", "-S", self.user.top / "tmux", *words,
                              env={"SHELL": "/bin/sh"}).stdout

    def screen(self):
        return self.tmux("capture-pane", "-pJ")

    def press(self, *keys):
        self.tmux("send-keys", *keys)

    def type(self, line):
        self.tmux("send-keys", "-l", line + "\n")

    def expect(self, pattern):
        try:
            return wait_for(lambda: re.search(pattern, self.screen(), re.M))
        except AssertionError:
            pytest.fail(f"no {pattern!r} in:\n{self.screen()}")

    def ask(self, command, prompt="out"):
        """Waits for the prompt, and returns one line of the command's output."""
        self.expect(rf"{prompt}> *\n*\Z")
        tag = os.urandom(3).hex()
        self.type(f'echo "{tag}:$({command}):"')
        return self.expect(rf"^{tag}:(.*):")[1]

    def assert_restored(self):
        assert self.ask("stty -g | md5sum") == self.modes

    def open_shell(self):
        self.type("motte run --env 'PS1=box> ' bash --norc")


@pytest.fixture
def terminal(user):
    opened = Terminal(user)
    yield opened
    opened.tmux("kill-server")


def test_the_box_has_a_pty_of_its_own(terminal):
    where = "stat -Lc %d /proc/self/fd/0 /proc/self/fd/2 | sort -u | xargs"
    outside = terminal.ask(where)
    terminal.open_shell()
    assert terminal.ask(where, "box") not in (outside, "")
    assert terminal.ask("tty; ls /dev/pts | xargs >&2", "box") == "/dev/pts/0"
    terminal.press("C-d")
    terminal.assert_restored()


def test_ctrl_c_ends_the_command_and_the_loop_around_it(terminal):
    terminal.type("for i in 1 2; do motte run sh -c 'echo waiting $0; exec sleep 100' $i; done")
    terminal.expect("^waiting 1")
    terminal.press("C-c")
    assert terminal.ask("echo $?") == "130" and "waiting 2" not in terminal.screen()
    assert [run["status"] for run in terminal.user.runs()] == [130]
    terminal.assert_restored()


@pytest.mark.parametrize("tail", ["", "| cat"])
def test_ctrl_z_and_fg(terminal, tail):
    terminal.type(f"motte run sh -c 'echo ready; read a; echo got $a' {tail}")
    terminal.expect("^ready")
    terminal.press("C-z")
    terminal.expect("Stopped")
    terminal.assert_restored()
    terminal.type("fg")
    terminal.expect(r"^motte run")
    terminal.type("word")
    terminal.expect("^got word")
    terminal.assert_restored()


def test_only_ctrl_z_stops_the_script_around_motte(terminal):
    terminal.user.write("script", "motte run --timeout $1 sh -c 'echo ready; $0' \"$2\"; echo over")
    terminal.type("sh script 0.5 'kill -TSTP 0'")
    terminal.expect("^over")
    assert "Stopped" not in terminal.screen()
    terminal.type("clear; sh script 100 'exec cat'")
    terminal.expect(r"\Aready")
    terminal.press("C-z")
    terminal.expect("Stopped")


def test_a_job_started_in_the_background(terminal):
    terminal.type("motte run sh -c 'echo rea\"\"dy; read a; echo got $a' &")
    terminal.expect("ready")
    terminal.press("Enter")
    terminal.assert_restored()
    terminal.type("fg")
    terminal.expect(r"^motte run")
    terminal.type("word")
    terminal.expect("^got word")


def test_job_control_inside(terminal):
    terminal.open_shell()
    terminal.expect("^box>")
    terminal.type("sh -c 'echo ready; exec sleep 100'")
    terminal.expect("^ready")
    terminal.press("C-z")
    assert "Stopped" in terminal.ask("jobs", "box")
    terminal.type("kill %1; exit; exit 5")
    assert "no job control" not in terminal.screen()


def test_resizing(terminal):
    terminal.type("motte run sh -c 'trap \"stty size\" WINCH; stty size; "
                  "while sleep .05; do :; done'")
    terminal.expect("^40 100")
    terminal.tmux("resize-window", "-x", "90", "-y", "30")
    terminal.expect("^30 90")


def test_an_editor_and_the_offer_to_apply(terminal):
    path = terminal.user.write("notes", "old\n")
    terminal.type(f"motte run {need('vim.tiny')} notes")
    terminal.expect('"notes"')
    terminal.press("cw", "new", "Escape", ":wq", "Enter")
    terminal.expect(r"\[a\]pply")
    terminal.type("s")
    terminal.expect(r"^\+new[^$]*\[a\]pply")
    assert path.read_text() == "old\n"
    terminal.type("a")
    terminal.assert_restored()
    assert path.read_text() == "new\n"


@pytest.mark.parametrize("setting", ["", "PAGER=no-such-pager"])
def test_a_long_diff_is_paged_and_ends_with_what_is_sensitive(terminal, setting):
    need("less")
    terminal.type(f"{setting} motte run sh -c 'touch .envrc; seq 500 > long'")
    terminal.expect(r"\[a\]pply")
    terminal.type("s")
    if not setting:
        terminal.expect(r"^\+20\n[^$]*^:")
        terminal.press("C-c")  # which makes less drop a key that follows at once
        wait_for(lambda: terminal.press("G") or "END" in terminal.screen())
        terminal.press("q")
    terminal.expect(r"^\+500\n.*\.envrc +\[sensitive.*\n.*\[a\]pply")
    terminal.type("d")
    terminal.assert_restored()


def test_keys_typed_for_the_box_do_not_answer_the_offer(terminal):
    # The box asks the terminal a question, whose reply comes as input.
    terminal.type(r"""motte run sh -c 'touch new; read a; printf "\033[6n"'""")
    terminal.type("a\na")
    terminal.expect(r"\[a\]pply")
    terminal.press("Enter")
    terminal.expect("motte apply")
    assert os.listdir(terminal.user.work) == []


@pytest.mark.parametrize("victim", ["the program", "motte"])
def test_the_terminal_is_restored_after_a_crash(terminal, victim):
    # Under sh, which unlike bash does not repair the terminal by itself.
    terminal.type("PS1='out> ' sh -i")
    terminal.expect(r"sh -i\s+out>")
    terminal.type("motte run sh -c 'tput smcup; stty raw; echo full\"\"screen; "
                  "head -c1; kill -9 $$'")
    terminal.expect("fullscreen")
    assert terminal.tmux("display", "-p", "#{alternate_on}") == "1\n"
    if victim == "motte":
        tty = terminal.tmux("display", "-p", "#{pane_tty}").strip().removeprefix("/dev/")
        os.kill(int(terminal.user.host("pgrep", "-xt", tty, "motte").stdout), signal.SIGKILL)
    else:
        terminal.press("x")
    wait_for(lambda: terminal.tmux("display", "-p", "#{alternate_on}") == "0\n")
    terminal.press("Enter")
    terminal.assert_restored()


def test_a_pager_after_motte_keeps_the_keyboard(terminal):
    terminal.type(f"motte run sh -c 'seq 200; sleep 100' | {need('less')}")
    terminal.expect("^39")
    for page in ("^78", "^117", "^156"):
        terminal.press("Space")
        terminal.expect(page)


def test_typing_into_a_pipeline(terminal):
    terminal.type("motte run sh -c 'echo ready >&2; cat' | tr a-z A-Z")
    terminal.expect("^ready")
    terminal.type("one\ntwo")
    terminal.press("C-d")
    terminal.expect("^one *\ntwo *\nONE *\nTWO *\n")
    terminal.assert_restored()


def test_a_password_prompt_with_redirected_streams(terminal):
    terminal.type("echo | motte run python3 -c 'import getpass as g; print(len(g.getpass()))'|cat")
    terminal.expect("^Password:")
    terminal.type("made-up")
    terminal.expect("Password:\\s+7")
    assert "made-up" not in terminal.screen()
    terminal.assert_restored()


def test_no_output_is_lost_at_the_end(terminal):
    terminal.type("motte run seq 50000")
    terminal.expect(r"^49999 *\n50000 *\nout>")


@pytest.mark.parametrize("boundary", ["container", "process"])
def test_closing_the_terminal_ends_a_shell_that_has_a_job(terminal, boundary):
    terminal.tmux("new-session", "-d", "-s", "other", "sleep 100")
    terminal.tmux("send-keys", "-t0:", f"motte run --boundary {boundary} --env 'PS1=box> ' "
                  "bash --norc", "Enter", "echo rea''dy; sleep 100", "Enter")
    wait_for(lambda: "ready" in terminal.tmux("capture-pane", "-p", "-t0:"))
    terminal.tmux("kill-session", "-t0:")
    assert wait_for(lambda: terminal.user.runs()[0]["status"]) == 129

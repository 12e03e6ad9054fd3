"""The copy of a large workspace: the threads that make it, and the progress that it shows."""
import os
import pty
import re
import signal
import subprocess

import pytest

from conftest import wait_for
from test_workspace import LIST, settle

SLOW_BYTES = 450 << 20  # motte expects a file of this size to be slow
SECRET = "hunter2-made-up-9f8e7d6c5b4a"


def write_slow_file(user):
    os.truncate(user.write("a-large"), SLOW_BYTES)


def shown_on_terminal(user, *flags, term="xterm"):
    ours, theirs = pty.openpty()
    with open(ours, "rb", buffering=0) as screen:
        with open(theirs, "wb", buffering=0) as stderr:
            user.sh("true", *flags, stderr=stderr, env={"TERM": term})
            stderr.write(b"<end>")
            shown = b""
            while not shown.endswith(b"<end>"):
                shown += screen.read(4096)
    return shown.decode()


def test_a_slow_copy_shows_a_bar_and_erases_it(user):
    for number in range(8):
        user.write(f"{number}", "small")
    write_slow_file(user)
    settle()
    shown = shown_on_terminal(user)
    assert re.search(r"\rmotte: copying the workspace \[#{16} {4}\] 80%  8 files, ", shown)
    drawn, erased, rest = shown.rpartition("\r\x1b[K")
    assert erased and "\n" not in drawn and "copying" not in rest
    assert "\x1b[K" not in shown_on_terminal(user)  # nothing is left to copy


@pytest.mark.parametrize("case", ["quiet", "dumb", "pipe"])
def test_the_bar_is_only_for_a_terminal(user, case):
    write_slow_file(user)
    shown = (user.sh("true", env={"TERM": "xterm"}).stderr if case == "pipe"
             else shown_on_terminal(user, term="dumb") if case == "dumb"
             else shown_on_terminal(user, "-q"))
    assert "\x1b[K" not in shown and "%" not in shown


def test_many_folders_are_copied_and_updated_exactly(user):
    look = f"{LIST} | sha256sum; find . -type f -printf '%p %T@\\n' | sort"
    for number in range(900):
        path = f"d{number % 150}/e{number % 4}/{number}"
        user.write(path, "x" * (number * 41), 0o600 + number % 64)
    for number in range(300):
        user.write(f"flat/{number}", f"{number}")
    (user.work / "d7/e3").chmod(0o555)
    settle()
    folders = f"{look}; find . -mindepth 1 -type d -printf '%p %T@\\n' | sort"
    assert user.sh(folders).stdout == user.host("sh", "-c", folders).stdout
    user.host("sh", "-ec", "rm -r d1?; echo new > d149/e1/149; mv d2 flat/299x; ln -s d3 d2")
    assert user.sh(look).stdout == user.host("sh", "-c", look).stdout


def test_a_secret_that_is_written_during_the_copy_stays_out(user):
    write_slow_file(user)
    settings = user.write("later.env")
    run = subprocess.Popen([user.program, "run", "cat", "later.env"], **user.options())
    user.started.append(run)
    wait_for(lambda: list(user.state.glob("workspaces/*/mirrors/*/tree/a-large")))
    run.send_signal(signal.SIGSTOP)
    was_in_time = not list(user.state.glob("workspaces/*/mirrors/*/tree/later.env"))
    settings.write_text(f"DB_PASSWORD={SECRET}\n")
    run.send_signal(signal.SIGCONT)
    seen = run.communicate()[0]
    assert SECRET not in seen and (seen.startswith("DB_PASSWORD=") or not was_in_time)
    assert SECRET in user.sh("cat later.env", "--show", "later.env").stdout

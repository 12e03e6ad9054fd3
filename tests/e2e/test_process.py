"""Pipes, signals and exit codes behave as without motte."""
import json
import os
import signal
from pathlib import Path

import pytest

from conftest import MOTTE, wait_for


@pytest.mark.parametrize("script, status", [("exit 0", 0), ("exit 7", 7), ("exit 255", 255),
                                            ("kill -TERM $$", 143), ("kill -KILL $$", 137)])
def test_exit_status(user, script, status):
    done = user.sh(script, status=status)
    assert (done.stdout, done.stderr) == ("", "")
    assert user.runs()[0]["status"] == status


def test_126_and_127(user):
    user.write("plain", "echo ran")
    assert "not found" in user.motte("run", "-q", "no-such-program", status=127).stderr
    assert "Permission denied" in user.motte("run", "./plain", status=126).stderr
    (user.work / "plain").chmod(0o755)
    assert user.motte("run", "./plain").stdout == "ran\n"


def test_arguments_arrive_as_they_are(user):
    words = ["", "-q", "--", "a b\n", "$HOME", os.fsdecode(b"\xff"), "x" * 100_000]
    assert user.motte("run", "printf", "%s|", *words).stdout == "".join(w + "|" for w in words)


def test_bytes_pass_through_pipes_unchanged(user):
    data = os.urandom(4 << 20)
    done = user.sh("cat; echo problem >&2", input=data, errors=None)
    assert (done.stdout, done.stderr) == (data, b"problem\n")


def test_a_closed_pipe_ends_the_writer(user):
    script = f"{MOTTE} run yes | {MOTTE} run head -1; echo ${{PIPESTATUS[@]}}"
    assert user.host("bash", "-c", script).stdout == "y\n141 0\n"


def test_closing_stdout_reaches_the_reader(user):
    box = user.start("echo; exec >&-; read line")
    assert box.stdout.read() == "" and box.poll() is None
    box.communicate("\n")
    assert box.returncode == 0


def test_input_that_the_command_leaves_is_left(user):
    user.write("lines", "1\n2\n3\n")
    script = f"{{ {MOTTE} run sh -c 'read a; echo box $a'; cat; }}"
    for feed in (f"{script} < lines", f"cat lines | {script}"):
        assert user.host("sh", "-c", feed).stdout == "box 1\n2\n3\n"


def test_redirection_to_files_and_dev_stdout(user):
    log = user.write(user.top / "log", "0\n")
    inner = "echo 1; echo 2 >&2; echo 3 >> /dev/stdout; echo 4 >> /dev/stderr"
    user.host("sh", "-c", f"{MOTTE} run sh -c '{inner}' >> {log} 2>&1")
    assert log.read_text() == "0\n1\n2\n3\n4\n"
    done = user.sh("cat /dev/stdin > /dev/stdout; echo e > /dev/stderr", input="piped")
    assert (done.stdout, done.stderr) == ("piped", "e\n")


def test_closed_streams(user):
    user.host("sh", "-c", f"{MOTTE} run sh -c 'echo x; echo y >&2; exit 3' <&- >&- 2>&-", status=3)
    user.motte("verify", "last")


@pytest.mark.parametrize("name", ["TERM", "INT", "HUP", "QUIT", "USR1", "USR2", "WINCH"])
def test_signals_are_passed_on(user, name):
    box = user.start(f"trap 'echo got; exit 9' {name}; echo; sleep 100 & wait")
    box.send_signal(getattr(signal, "SIG" + name))
    assert (box.communicate(timeout=60)[0], box.returncode) == ("got\n", 9)


def test_an_ignored_signal_stays_ignored(user):
    hang_up = [MOTTE, "run", "sh", "-c", "kill -HUP $$"]
    user.host("nohup", *hang_up)
    user.host(*hang_up, status=129)


def test_the_mask_and_the_umask_are_the_callers(user):
    show = "grep -E '^(SigBlk|SigIgn|Umask)' /proc/self/status"
    assert (user.host("sh", "-c", f"umask 027; {MOTTE} run {show}").stdout ==
            user.host("sh", "-c", f"umask 027; {show}").stdout)


def test_stop_and_continue(user):
    box = user.start("echo; read line; echo $line", start_new_session=False, process_group=0)
    box.send_signal(signal.SIGTSTP)
    wait_for(lambda: Path(f"/proc/{box.pid}/stat").read_text().split()[2] == "T")
    box.send_signal(signal.SIGCONT)
    assert box.communicate("on\n", timeout=60)[0] == "on\n"


def test_quiet_leaves_only_errors(user):
    assert "new" in user.sh("touch new").stderr
    assert user.sh("touch new", "-q").stderr == ""


def test_the_result_file(user):
    user.sh("echo x > new; exit 3", "--result", user.top / "result", status=3)
    result = json.loads((user.top / "result").read_text())
    assert result["id"] == user.runs()[0]["id"]
    assert (result["status"], result["limit"], result["denials"]) == (3, None, [])
    assert [change["path"] for change in result["changes"]] == ["new"] and result["pending"] == 1
    user.motte("verify", "last", "--head", result["head"])
    assert json.loads(user.sh("true", "--result", "/dev/stdout").stdout)["status"] == 0
    assert user.sh("echo ran", "--result", "/no/such/folder/r", status=125).stdout == ""


def test_the_box_cannot_redirect_the_result(user):
    victim = user.write(user.home / "victim", "kept")
    user.sh(f"ln -s {victim} result", "--inputs", "direct", "--result", "result")
    assert victim.read_text() == "kept"
    assert json.loads((user.work / "result").read_text())["status"] == 0


def test_naming_runs(user):
    assert "nothing has run" in user.motte("log", "last", status=125).stderr
    user.sh("echo first")
    user.sh("echo elsewhere", "--inputs", "none", cwd=user.top)
    [run] = user.runs()
    for name in ("last", run["id"], run["id"][:8].upper()):
        assert user.events("run.start", name)[0]["id"] == run["id"]
    assert "no run" in user.motte("log", "../..", status=125).stderr
    assert "elsewhere" in user.motte("runs", "--all").stdout


def test_help_has_examples_and_mistakes_get_an_error(user):
    overview = user.motte("--help").stdout
    listing = overview.split("commands:\n")[1].split("\n\n")[0]
    names = [line.split()[0] for line in listing.split("\n")]
    assert {"run", "diff", "apply", "log", "doctor"} <= set(names)
    for name in names:
        assert f"  motte {name}" in user.motte(name, "--help").stdout
    for words in (["rnu"], ["run"], ["run", "--nope", "true"], ["run", "--timeout"], ["diff"]):
        assert "--help" in user.motte(*words, status=125).stderr

"""`motte exec`, `cp` and `ps` on a run that has a command of its own."""
import signal
import subprocess

import pytest

from conftest import MOTTE, wait_for
from test_boxes import assert_servers_are_closed, ps, running, unique_seconds, wall
from test_terminal import terminal  # noqa: F401

# Everything that confines a process and that it can see. gVisor leaves some of these lines out.
CONFINEMENT = """id; umask; pwd; ulimit -a; env | sort; cat /proc/self/uid_map
    cat /proc/self/cgroup /proc/self/oom_score_adj 2>/dev/null
    grep -E '^(Cap|Seccomp|NoNewPrivs|Groups)' /proc/self/status
    unshare -U true 2>&1; touch /usr/made 2>&1; true"""


def call(user, script, name="last"):
    """Starts a call, and returns it once it has printed a line."""
    process = subprocess.Popen([MOTTE, "exec", name, "--", "sh", "-c", script],
                               **user.options(stdin=subprocess.PIPE))
    user.started.append(process)
    assert process.stdout.readline(), process.stderr.read()
    return process


@pytest.mark.parametrize("boundary", ["container", "gvisor", "microvm"])
def test_a_command_joins_a_run_and_ends_with_it(user, boundary):
    user.write("confinement", CONFINEMENT)
    limits = user.policy(limits={"max_processes": 50, "disk_mb": 64})
    box = user.start("sh confinement > /tmp/own; echo; read line; exit 3", *wall(user, boundary),
                     *limits, "--env", "GIVEN=yes", umask=0o027)
    [row] = ps(user)
    run = row["run"]
    assert (row["name"], row["state"], row["boundary"]) == (None, "running", boundary)
    assert not (user.state / "runs" / run / "calls").exists()

    user.exec("sh confinement > /tmp/joined; grep -q GIVEN=yes /tmp/own && "
              "diff /tmp/own /tmp/joined", name="last")
    done = user.exec("cat; echo bad >&2; exit 7", name=run[:6], input="in\n", status=7)
    assert (done.stdout, done.stderr) == ("in\n", "bad\n")
    user.motte("cp", user.write(user.top / "sent", "there and back"), f"{run}:")
    user.motte("cp", "last:sent", user.top / "back")
    assert (user.top / "back").read_text() == "there and back"
    assert_servers_are_closed(user, run)

    cut = call(user, "echo; exec sleep 600")
    box.communicate("\n", timeout=60)
    assert (box.returncode, cut.wait(60)) == (3, 125)
    assert f"cut off, because run {run} has ended" in cut.stderr.read()
    assert "has ended" in user.exec("true", name=run, status=125).stderr and ps(user) == []
    assert ["sh", "-c", "cat; echo bad >&2; exit 7"] in [e["argv"] for e in user.events("exec")]
    actions = [(event["action"], event.get("status")) for event in user.events("action")]
    assert {("exec", 7), ("copy_in", 0), ("copy_out", 0)} <= set(actions)
    assert "+there and back" in user.motte("diff", run).stdout
    user.motte("verify", run)


def test_a_joined_command_is_held_to_landlock_and_can_rename_a_folder(user):
    user.write("old/file")
    user.start("echo; read line", *user.policy(filesystem={"execute": ["/bin/sh", "/bin/ls"]}))
    user.exec("ls", name="last")
    user.exec("cat old/file", name="last", status=126)
    user.start("echo; read line")
    user.motte("exec", "last", "python3", "-c", "import os; os.rename('old', 'new')")


def test_the_exec_server_starts_again_after_the_box_has_killed_it(user):
    box = user.start("echo; read line; kill -9 -1; echo; read line")
    cut = call(user, "echo; exec sleep 600")
    print(file=box.stdin, flush=True)
    box.stdout.readline()
    assert user.exec("echo again", name="last").stdout == "again\n"
    assert cut.wait(60) == 125 and "was killed" in cut.stderr.read() and box.poll() is None


def test_a_full_box_refuses_a_command_and_goes_on(user):
    box = user.start("echo; read line", *user.policy(limits={"max_processes": 1}))
    assert "max_processes" in user.exec("true", name="last", status=125).stderr
    box.communicate("\n", timeout=60)
    assert box.returncode == 0


def test_nothing_of_a_call_outlives_a_killed_run(user):
    box = user.start("echo; read line")
    mark = unique_seconds()
    cut = call(user, f"echo; exec sleep {mark}")
    wait_for(lambda: running(mark))
    box.send_signal(signal.SIGKILL)
    assert cut.wait(60) == 125 and "has ended" in cut.stderr.read()
    wait_for(lambda: not running(mark))


def test_a_suspended_run_says_so(terminal):  # noqa: F811
    user = terminal.user
    terminal.type("motte run sh -c 'echo ready; exec cat'")
    terminal.expect("^ready")
    waiting = call(user, "echo; read line; /bin/echo went on")
    user.exec(": < /dev/tty", name="last", status=2)  # the run's terminal is not the call's
    terminal.press("C-z")
    terminal.expect("Stopped")
    assert ps(user)[0]["state"] == "suspended"
    assert "is suspended" in user.exec("true", name="last", status=125).stderr
    assert "is suspended" in user.motte("cp", "last:.", user.top / "out", status=125).stderr
    assert "is suspended" in waiting.stderr.readline()
    terminal.type("fg")
    assert waiting.communicate("\n", timeout=60)[0] == "went on\n"
    assert len([event for event in user.events("action") if "argv" in event]) == 2


def test_which_run_is_meant(user):
    user.box()
    user.start("echo; read line", "--timeout", "1h")
    user.sh("true")
    box, run = ps(user)
    assert user.exec("echo $MOTTE_RUN", name="last").stdout == run["run"] + "\n"
    assert user.exec("echo $MOTTE_RUN", name=box["run"]).stdout == box["run"] + "\n"
    assert 3000 < run["left_s"] <= 3600 and run["command"][0] == "sh"
    assert user.motte("ps").stdout.split("\n")[2].split()[:4] == ["-", run["run"], "running",
                                                                  "container"]
    assert sorted(user.motte("--complete", "exec", "").stdout.split()) == sorted(
        ["last", "dev", box["run"], run["run"]])
    assert "motte ps" in user.exec("true", name="other", status=125).stderr
    assert "not a long-lived box" in user.motte("reset", run["run"], status=125).stderr


def test_the_process_boundary_refuses_by_name(user):
    box = user.start("echo; read line", "--boundary", "process")
    assert "the process boundary cannot" in user.exec("true", name="last", status=125).stderr
    assert box.poll() is None

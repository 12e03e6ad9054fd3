"""Seeded chance: kills at any moment, many boxes at once, and any work on files.

`make test` takes a few turns, and `make soak` the full number. $SEED picks others.
"""
import contextlib
import ctypes
import http.client
import json
import os
import shutil
import signal
import subprocess
import threading
import time
from pathlib import Path

import pytest

from conftest import MOTTE, SOAK, wait_for
from folders import snapshot
from serving import Server, output

PR_SET_CHILD_SUBREAPER = 36

# Each number that it prints is that of a file which it has finished.
WORK = """for i in 1 2 3 4 5 6; do
    echo $i > file$i; echo $i; timeout 0.3 getent hosts a.example.com >/dev/null
    (setsid sleep 600 >&- 2>&- &)
done"""
FLAGS = ["--allow", "a.example.com"]


def children(pid):
    with contextlib.suppress(OSError):
        return [int(child) for task in Path(f"/proc/{pid}/task").iterdir()
                for child in (task / "children").read_text().split()]
    return []


def kill_child(pid, name):
    for child in children(pid):
        with contextlib.suppress(OSError):
            if Path(f"/proc/{child}/comm").read_text() == name + "\n":
                os.kill(child, signal.SIGKILL)


@pytest.fixture
def assert_clean(user):
    """Every orphan comes to this process, so none can be overlooked."""
    prctl = ctypes.CDLL(None).prctl
    prctl(PR_SET_CHILD_SUBREAPER, 1)
    earlier, mounts = set(children("self")), Path("/proc/self/mountinfo").read_text()

    def orphans():
        return [pid for pid in set(children("self")) - earlier
                if not os.waitpid(pid, os.WNOHANG)[0]]

    def check(finished):
        wait_for(lambda: not orphans() and not orphans())
        runs = json.loads(user.motte("runs", "--all", "--json").stdout)
        assert Path("/proc/self/mountinfo").read_text() == mounts and (runs or not finished)
        for run in runs:
            stored = json.loads((user.state / "runs" / run["id"] / "run.json").read_text())
            assert run["state"] != "running" and not any(map(os.path.exists, stored["cgroups"]))
            user.motte("verify", run["id"])
            changes = user.motte("diff", run["id"]).stdout.splitlines()
            assert {f"+{number}" for number in finished} <= set(changes)
        user.motte("gc", "--older-than", "0", "--pending")
        return runs

    yield check
    prctl(PR_SET_CHILD_SUBREAPER, 0)


def kill_in_run(user, victim, delay):
    box = subprocess.Popen([MOTTE, "run", *FLAGS, "sh", "-c", WORK], **user.options())
    if victim == "gateway":
        box.stdout.readline()
    time.sleep(delay)
    kill_child(box.pid, "motte-gateway") if victim == "gateway" else box.kill()
    return box.communicate(timeout=60)[0].split()


def kill_in_server(user, delay):
    """Its sandbox goes on until its timeout."""
    server = Server(user, *user.policy(network={"allow": FLAGS[1:]}), "--workspace", user.work)
    timer = threading.Timer(delay, server.process.kill)
    timer.start()
    seen = b""
    with contextlib.suppress(OSError, ValueError, http.client.HTTPException):
        for event in server.create(timeout=1).start(f"cd {user.work}; {WORK}"):
            seen += output([event])
    timer.join()
    user.started.pop().communicate(timeout=60)
    return seen.decode().split()


@pytest.mark.parametrize("victim, turns", [("supervisor", 400), ("gateway", 300), ("server", 300)])
def test_a_kill_at_any_moment_leaves_nothing_and_loses_nothing(user, chance, assert_clean, victim,
                                                               turns):
    began = time.monotonic()
    user.sh(WORK, *FLAGS)
    whole = time.monotonic() - began  # so that the moments fall within a run on any machine
    assert_clean("123456")
    ends = set()
    for _ in range(turns if SOAK else 6):
        delay = chance.uniform(0, 1.2 * whole)
        finished = (kill_in_server(user, 2 * delay) if victim == "server"
                    else kill_in_run(user, victim, delay))
        assert_clean(finished)
        ends.add(len(finished))
    assert not SOAK or victim == "gateway" or len(ends) > 3


def test_many_boxes_at_once_on_one_state_folder(user):
    count = 100 if SOAK else 15
    user.write("input", "seen")
    boxes = [subprocess.Popen([MOTTE, "run", "sh", "-c",
                               f"cat input; echo; touch {i}; read _ || :"],
                              **user.options(stdin=subprocess.PIPE)) for i in range(count)]
    user.started += boxes
    assert {box.stdout.readline() for box in boxes} == {"seen\n"}
    assert [run["state"] for run in user.runs()] == ["running"] * count
    for box in boxes:
        box.stdin.close()
        box.stdin = None
    assert {box.wait(120) for box in boxes} == {0}
    for run in user.runs():
        user.motte("apply", run["id"])
    assert set(os.listdir(user.work)) == {"input", *map(str, range(count))}


def random_work(chance, steps):
    """A script of which many lines fail, in a box as outside one."""
    def path():
        return "/".join(chance.choices("abc", k=chance.randint(1, 3)))

    verbs = ["mkdir -p {0}", "mkdir -p {0}", "echo {2} > {0}", "echo {2} >> {0}", "rm -rf {0}",
             "mv -T {0} {1}", "cp -rT {0} {1}", "ln -sfT {3} {0}", "chmod 7{4} {0}", "rmdir {0}",
             "test -f {0} && : > {0}"]
    return "umask 022\n" + "\n".join(
        chance.choice(verbs).format(path(), path(), step, chance.choice("abx"),
                                    chance.choice(["00", "50", "55"]))
        for step in range(steps)) + "\ntrue"


@pytest.mark.parametrize("boundary", ["container", "process"])
def test_apply_leaves_the_tree_that_the_box_saw(user, chance, boundary):
    listing = "find . -mindepth 1 -printf '%p %y %m %l\\n' -type f -exec cksum {} ';' | sort"
    for _ in range(200 if SOAK else 5):
        before, work = random_work(chance, 25), random_work(chance, 20)
        user.host("sh", "-c", before)
        untouched = snapshot(user.work)
        seen = user.sh(f"{work}\n{listing}", "--boundary", boundary).stdout
        assert snapshot(user.work) == untouched
        user.motte("apply", "last", "--sensitive")
        assert user.host("sh", "-c", listing).stdout == seen, (before, work)
        if chance.random() < 0.3:
            shutil.rmtree(user.work)
            user.work.mkdir()


@pytest.mark.ordinary
def test_apply_on_a_disk_that_is_really_full(user):
    script = f"""set -e
        mount -t tmpfs -o size=1m disk "$PWD"; cd "$PWD"; echo old > small; echo old > large
        as_user="setpriv --inh-caps -all --ambient-caps -all"
        $as_user {MOTTE} run sh -c 'echo new > small; head -c 700000 /dev/urandom > large'
        head -c 700000 /dev/zero > filler
        $as_user {MOTTE} apply last && exit 1
        cat small large; ls -A
        rm filler; $as_user {MOTTE} apply last; cat small"""
    done = user.host("unshare", "--map-current-user", "--keep-caps", "--mount", "sh", "-c", script)
    assert done.stdout.split() == ["old", "old", "filler", "large", "small", "new"]
    assert "No space" in done.stderr

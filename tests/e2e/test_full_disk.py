"""The state folder on a small disk: a tmpfs in a mount namespace of the test's own."""
import subprocess
from pathlib import Path

import pytest

from conftest import IS_ROOT, MOTTE
from folders import PAUSE, pending, resume

MIB = 1 << 20
FLOOR, RESERVE = 2 * MIB, MIB  # of 16 MiB
HOG = "head -c 50M /dev/zero > big"


class SmallDisk:
    """Holds the user's state folder, and makes all of the user's commands run where it is."""

    def __init__(self, user, options, source="-t tmpfs disk"):
        self.user, self.path = user, user.top / "disk"
        self.path.mkdir()
        own = [] if IS_ROOT else ["--map-current-user", "--keep-caps"]
        script = f"mount -o {options} {source} {self.path} && echo up && read _"
        holder = subprocess.Popen(["unshare", *own, "--mount", "sh", "-c", script],
                                  **user.options(stdin=subprocess.PIPE))
        user.started.append(holder)
        assert holder.stdout.readline(), holder.stderr.read()
        self.enter = ["nsenter", f"--target={holder.pid}", "--mount", f"--wdns={user.work}",
                      *([] if IS_ROOT else ["--user", "--preserve-credentials"])]
        self.outside = Path(f"/proc/{holder.pid}/root{self.path}")
        user.env["MOTTE_STATE_DIR"] = str(self.path / "state")
        user.motte = lambda *argv, **options: user.host(*self.enter, MOTTE, *argv, **options)

    def start(self, script, *flags):
        process = subprocess.Popen([*self.enter, MOTTE, "run", *flags, "--", "sh", "-c", script],
                                   **self.user.options(stdin=subprocess.PIPE))
        self.user.started.append(process)
        assert process.stdout.readline(), process.stderr.read()
        return process

    def fill(self, what="bytes"):
        """As another program would, to the last block or inode."""
        script = {"bytes": "head -c 50M /dev/zero >> filler",
                  "inodes": "seq 5000 | sed s/^/filler$$./ | xargs touch"}[what]
        done = self.user.host("sh", "-c", script, cwd=self.outside, status=None)
        assert "No space" in done.stderr

    def reserved(self):
        return (self.outside / "state/reserve/blocks").stat().st_blocks * 512


@pytest.fixture
def disk(user):
    user.write("a", "old\n")
    return SmallDisk(user, "size=16m,nr_inodes=2048")


@pytest.mark.parametrize("hog, flags", [
    (HOG, []),
    (HOG, ["--boundary", "process"]),
    ("fallocate -l 13900K big", []),
    ("mkdir locked; exec 3> locked/big; chmod 0 locked; head -c 50M /dev/zero >&3", []),
    ("exec 3> big; rm big; head -c 50M /dev/zero >&3", []),
    ("seq 1850 | xargs touch", []),
], ids=["bytes", "process", "fallocate", "locked", "deleted", "inodes"])
def test_a_box_that_fills_the_disk_is_ended_and_can_be_dealt_with(user, disk, hog, flags):
    user.sh("head -c 8M /dev/zero > big; sleep 0.5", *flags)
    user.motte("discard", "last")
    done = user.sh(f"echo precious > a; {hog}; while :; do :; done", "--timeout", "60", *flags,
                   status=137)
    assert "hit its disk limit" in done.stderr and "less than 2.0 MiB free" in done.stderr
    (event,) = user.events("limit")
    assert (event["limit"], event["floor"], event["value"]) == ("disk", True, FLOOR // MIB)
    assert user.runs()[0]["limit"] == "disk"
    assert "below its free-space reserve of 2 MiB" in user.motte("log", "last", "--denied").stdout
    assert "+precious" in user.motte("diff", "last").stdout
    user.motte("apply", "last", "a")
    assert (user.work / "a").read_text() == "precious\n"
    user.motte("discard", "last")
    user.motte("gc", "--older-than", "0")
    user.sh("true")
    assert disk.reserved() == RESERVE


def test_a_kept_home_cannot_fill_the_disk(user, disk):
    home = user.policy(filesystem={"home": "dev", "inputs": "none"})
    user.sh("head -c 8M /dev/zero > big; sleep 0.5", *home)
    user.sh("exec 3> more; rm more; head -c 50M /dev/zero >&3; while :; do :; done",
            "--timeout", "60", *home, status=137)
    assert user.runs()[0]["limit"] == "disk"


def test_an_idle_box_outlasts_a_disk_that_something_else_fills(user, disk):
    box = disk.start(f"head -c 4M /dev/zero > early; sleep 1; {PAUSE}; cat a")
    disk.fill()
    with pytest.raises(subprocess.TimeoutExpired):
        box.wait(1)
    assert resume(box) == "old\n"
    assert [(run["limit"], run["pending"]) for run in user.runs()] == [(None, 1)]


@pytest.mark.parametrize("what", ["bytes", "inodes"])
def test_each_command_works_on_a_disk_that_something_else_keeps_full(user, disk, what):
    user.sh("echo new > a; echo more > b")
    for command in ["diff", "last"], ["apply", "last", "a"], ["discard", "last"], ["gc"]:
        disk.fill(what)
        user.motte(*command)
    assert (user.work / "a").read_text() == "new\n" and pending(user) == [0]


def test_a_killed_run_is_sealed_on_a_full_disk(user, disk):
    box = disk.start(f"echo new > a; {PAUSE}")
    disk.fill()
    box.kill()
    box.wait()
    assert "+new" in user.motte("diff", "last").stdout


def test_work_beside_the_workspace_does_not_fill_the_disk(user, disk):
    done = user.sh("head -c 50M /dev/zero > ../big; echo 1 > ../small")
    assert ("/big, which is outside the workspace, was not kept with the run: No space"
            in done.stderr)
    assert user.motte("diff", "last", "--stat").stdout.split() == ["added", f"{user.home}/small"]


def test_a_workspace_too_large_to_copy_leaves_the_disk_free(user, disk):
    for number in range(20):
        user.write(f"part{number}", b"x" * MIB)
    assert "No space" in user.sh("true", status=125).stderr
    assert not list(disk.outside.glob("state/workspaces/*/mirrors/*"))
    for number in range(10):
        (user.work / f"part{number}").unlink()
    user.sh("true")

"""A folder's rename is whole or not done, however the run ends.

The box's first process does the work (src/guest/copy_up.c). The tests hold it at a system call of
their choice, as a debugger would, so none depends on how fast it is.
"""
import ctypes
import errno
import itertools
import os
import signal

import pytest

from conftest import wait_for
from folders import PAUSE, changes, resume, snapshot
from images import entry, program
from test_boxes import wall
from test_gvisor import descendants, read_about
from test_pause import MICROVM
from test_root import image
from test_tools import shell

SYSCALL, DETACH, SEIZE, INTERRUPT = 24, 17, 0x4206, 0x4207
TRACESYSGOOD, WAIT_ALL = 1, 0x40000000

EDITS = "rm top/old/a/gone; echo more >> top/old/a/file; mkdir top/old/b; touch top/old/b/made"
RENAME = "mv top/old top/new"


class Guest:
    """The newest first process of a box beneath `motte`, stopped."""

    def __init__(self, motte):
        self.pid = [pid for pid in descendants(motte.pid)
                    if read_about(pid, "comm") == "guest\n"][-1]
        self.trace(SEIZE, TRACESYSGOOD)
        self.trace(INTERRUPT)
        self.is_alive = self.wait()

    def trace(self, request, data=0):
        libc = ctypes.CDLL(None, use_errno=True)
        if libc.ptrace(*map(ctypes.c_long, [request, self.pid, 0, data])) < 0:
            raise OSError(ctypes.get_errno(), "ptrace")

    def wait(self):
        return os.WIFSTOPPED(os.waitpid(self.pid, WAIT_ALL)[1])

    def step(self):
        """Into a system call, and out of it."""
        for _ in range(2):
            if self.is_alive:
                self.trace(SYSCALL)
                self.is_alive = self.wait()

    def release(self):
        try:
            self.trace(DETACH)
        except ProcessLookupError:
            self.reap()

    def reap(self):
        while self.is_alive:
            self.is_alive = self.wait()


@pytest.fixture
def user(user):
    for name in "a/file", "a/gone", "a/deep/file", "locked/file", "y", "z":
        user.write(f"top/old/{name}", name)
    (user.work / "top/old/link").symlink_to("a")
    (user.work / "top/old/empty").mkdir()
    for name in "top/old/locked", "top/old":
        (user.work / name).chmod(0o555 if "locked" in name else 0o750)
    return user


def outcome(user):
    return {path: [event.get(key) for key in ("change", "mode", "hash", "from")]
            for path, event in changes(user).items()}


def outcome_of(user, script):
    user.sh(script)
    return outcome(user)


def go_on(motte):
    motte.stdin.write("\n")
    motte.stdin.flush()


def hold_half_way(user, motte):
    guest = Guest(motte)
    go_on(motte)
    while not list(user.state.glob("runs/*/*/top/.motte-rename-*/y")):
        guest.step()
        assert guest.is_alive
    return guest


def test_a_kill_at_each_system_call(user):
    not_done, whole = outcome_of(user, EDITS), outcome_of(user, f"{EDITS}; {RENAME}")
    for steps in itertools.count():
        motte = user.start(f"{EDITS}; {PAUSE}; {RENAME}")
        guest = Guest(motte)
        go_on(motte)
        for _ in range(steps):
            guest.step()
        if guest.is_alive:
            os.kill(guest.pid, signal.SIGKILL)
        guest.reap()
        motte.wait(60)
        if (found := outcome(user)) == whole:
            break
        assert found == not_done, steps
    assert steps > 50


@pytest.mark.parametrize("limit", ["wall_clock", None])
def test_a_timeout_or_a_kill_of_motte_half_way(user, limit):
    not_done = outcome_of(user, EDITS)
    motte = user.start(f"{EDITS}; {PAUSE}; {RENAME}", *["--timeout", 3] if limit else [])
    guest = hold_half_way(user, motte)
    if not limit:
        motte.kill()
    guest.reap()
    motte.wait(60)
    [end] = wait_for(lambda: user.events("run.end"))
    assert outcome(user) == not_done and end.get("limit") == limit


@pytest.mark.parametrize("last, limit", [("true", None), ("tail /dev/zero", "memory")])
def test_a_command_that_exits_or_runs_out_of_memory_half_way(user, last, limit):
    """The watchdog kills the whole box. A cgroup kills the command, and the guest goes on."""
    either = outcome_of(user, EDITS), outcome_of(user, f"{EDITS}; {RENAME}")
    motte = user.start(f"{EDITS}; {PAUSE}; {RENAME} & read _; exec {last}",
                       *user.policy(limits={"memory_mb": 64}))
    guest = hold_half_way(user, motte)
    go_on(motte)
    wait_for(lambda: any(") Z " in read_about(pid, "stat")
                         for pid in [guest.pid, *descendants(guest.pid)]))
    guest.release()
    motte.wait(60)
    assert outcome(user) in either and user.events("run.end")[0].get("limit") == limit


def test_a_tool_that_is_killed_half_way(user):
    motte = user.start(f"inbox '{PAUSE}; {RENAME}'", *shell(user))
    guest = hold_half_way(user, motte)
    os.kill(guest.pid, signal.SIGKILL)
    guest.reap()
    motte.wait(60)
    assert outcome(user) == {}


def test_the_diff_of_a_running_box_does_not_show_the_spare_folder(user):
    before = snapshot(user.work / "top/old")
    motte = user.start(f"touch seen; {PAUSE}; {RENAME}; read _")
    guest = hold_half_way(user, motte)
    shown = user.motte("diff", "last").stdout
    assert "seen" in shown and "motte-rename" not in shown
    guest.release()
    resume(motte)
    user.motte("diff", "last")
    user.motte("apply", "last")
    assert os.listdir(user.work / "top") == ["new"] and snapshot(user.work / "top/new") == before


def test_a_rename_that_fails_half_way_changes_nothing(user):
    motte = user.start(f"{PAUSE}; python3 -c \"import os; os.rename('top/old', 'top/new')\" & "
                       "read _; touch top/old/late; echo; wait $!")
    guest = hold_half_way(user, motte)
    go_on(motte)
    motte.stdout.readline()
    guest.release()
    assert motte.wait(60) == 1 and set(outcome(user)) == {"top/old/late"}


def test_a_name_like_mottes_that_the_box_makes_is_its_own(user):
    name = "top/.motte-rename-00000000"
    user.sh(f"mkdir {name}; echo work > {name}/file; {RENAME}", "--apply")
    assert (user.work / name / "file").read_text() == "work\n"


def check_renames(user, name, folders, may_copy):
    """Nothing lists a folder before its rename, since a listing could then come from a cache."""
    for folder in [*folders, *may_copy]:
        done = user.exec(f"""set -e; old={folder}; new=$old.new
            perl -e 'rename $ARGV[0], $ARGV[1] or print $! + 0' $old $new; echo
            [ ! -e $old ] || busybox mv $old $new
            echo more >> $new/sub/file; echo made > $new/made; mkdir $old; ls $old
            busybox cp -r $new $old/copy; rm -r $new; cd $old/copy
            find . -type f | busybox sort; cat sub/file made""", name=name)
        error, *lines = done.stdout.splitlines()
        assert not error or (folder in may_copy and int(error) == errno.EXDEV), folder
        assert lines == ["./made", "./sub/file", "first", "more", "made"], folder


@pytest.mark.soak
@pytest.mark.parametrize("boundary", ["container", "gvisor", MICROVM])
@pytest.mark.parametrize("root", ["host", "writable_host", "image", "writable_image", "sudo_image"])
def test_a_folder_of_any_lower_layer_is_renamed_with_its_files(user, boundary, root):
    user.write("given/sub/file", "first\n")
    flags = wall(user, boundary)
    saved = ["~/saved", "/tmp/saved", "/var/tmp/saved"]
    of_image = {"image": ["~/its"], "writable_image": ["~/its", "/srv/its", "/tmp/its"],
                "sudo_image": ["~/its", "/srv/its"]}.get(root, [])
    if "_" in root:
        saved += ["/app/saved", "/usr/local/saved", "/top"]
        more = ["--root"] if "sudo" in root else user.policy(filesystem={"rootfs": "scratch"})
        flags = [*flags, *more]
    if of_image:
        files = [entry(f"{top}/its/sub/file", "first\n") for top in ["srv", "root", "tmp"]]
        flags = [*flags, *image(user, *program("perl"), *files)]
    user.box(*flags)
    user.exec(f"set -e; for d in {' '.join(saved)}; do mkdir -p $d/sub; echo first > $d/sub/file; "
              "done")
    user.motte("fork", "dev", "--name", "fork")
    folders = [*saved, "given"]
    if (boundary, root) == ("microvm", "sudo_image"):  # the supervisor cannot read QEMU's calls
        folders, of_image = [], folders + of_image
    if (boundary, root) == ("microvm", "writable_image"):  # the guest has it as a mount
        of_image.remove("/tmp/its")
        done = user.exec("busybox mv /tmp/its /tmp/new; cat /tmp/its/sub/file", name="fork")
        assert "busy" in done.stderr and done.stdout == "first\n"
    check_renames(user, "fork", folders, of_image)

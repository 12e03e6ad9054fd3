"""What a box writes beside its workspace is kept in the run's folder."""
import json
import os
import signal
import tempfile
import time
from pathlib import Path

import pytest

from conftest import IS_ROOT, MOTTE, need
from folders import PAUSE, changes, pending, repository, resume
from microvm import make_ready

REPORT = "echo report > ../report.md"


def last_folder(user):
    return user.state / "runs" / user.runs()[0]["id"]


def kept(user, top=None):
    """What the last run keeps beneath the home, as {path: bytes or target}; None if nothing."""
    content = last_folder(user) / "changeset/content"
    return {os.path.relpath(path, top or user.home):
            (content / event["hash"]).read_bytes() if event["kind"] == "file"
            else event.get("target")
            for path, event in changes(user).items() if path.startswith("/")} or None


def move_work(user, path):
    user.work = user.home / path
    user.work.mkdir(parents=True)


def let_clock_tick():
    """Files are dated by a clock that moves in steps of up to 10 ms."""
    time.sleep(0.03)


@pytest.mark.parametrize("inputs", ["copy_in", "direct"])
def test_files_folders_and_links_keep_their_modes_and_times(user, inputs):
    user.sh("cd ..; mkdir -p out/empty; echo 1 > out/run; chmod 750 out/run; chmod 1710 out/empty;"
            "chmod u+s out/run; ln -s /etc out/link; touch -h -d @1000000000 out/* out",
            "--inputs", inputs)
    assert kept(user) == {"out": None, "out/empty": None, "out/run": b"1\n", "out/link": "/etc"}
    out = user.home / "out"
    user.motte("apply", "last", out)
    assert [(out / name).stat().st_mode & 0o7777 for name in ("run", "empty")] == [0o750, 0o710]
    assert {((out / name).lstat().st_mtime, (out / name).lstat().st_uid)
            for name in ("run", "link")} == {(1000000000, os.geteuid())}
    assert pending(user) == [0]


def test_a_new_worktree_is_kept(user):
    repository(user)
    user.sh("git worktree add -q ../x -b x && echo work > ../x/notes.txt")
    assert set(kept(user)) == {"x", "x/.git", "x/a.txt", "x/notes.txt"}


def test_only_the_folders_above_the_workspace_count(user):
    script = "echo 1 | tee ../near ../.near ~/far ~/.far /tmp/scratch"
    user.sh(script)
    assert set(kept(user)) == {"near", "far"}
    move_work(user, "src/group/project")
    user.sh(script + " ../../higher")
    assert set(kept(user)) == {"src/higher", "src/group/near", "src/group/.near"}


def test_a_workspace_directly_in_other_scratch_space(user):
    user.work = user.top / "scratch/project"
    user.work.mkdir(parents=True)
    user.sh("echo 1 > ../.report", *user.policy(filesystem={"writable": [str(user.work.parent)]}))
    assert kept(user, user.work.parent) == {".report": b"1\n"}


def test_a_microvm_whose_tmp_is_shared_still_has_a_place_for_sockets(user):
    bind = ("import socket as s, tempfile; path = tempfile.mktemp(); server = s.socket(s.AF_UNIX);"
            "server.bind(path); server.listen(); s.socket(s.AF_UNIX).connect(path)")
    with tempfile.TemporaryDirectory(dir="/tmp") as work:
        user.work = Path(work)
        user.sh(f"{REPORT}; python3 -c '{bind}'", *make_ready(user))
        assert kept(user, Path("/tmp")) == {"report.md": b"report\n"}


def test_a_workspace_in_the_root_refuses_the_write_unless_that_is_scratch(user):
    """It mounts its own /srv, since the tests' other folders lie in the box's scratch space."""
    own = [] if IS_ROOT else ["--map-current-user", "--keep-caps"]
    motte = f"{'' if IS_ROOT else 'setpriv --inh-caps -all --ambient-caps -all'} {MOTTE}"
    scratch = " ".join(user.policy(filesystem={"rootfs": "scratch"}))
    done = user.host("unshare", *own, "--mount", "sh", "-ec",
                     f"mount -t tmpfs none /srv; mkdir /srv/app; cd /srv/app;"
                     f"{motte} run sh -c '{REPORT}' && exit 1;"
                     f"{motte} run {scratch} -- sh -c '{REPORT}'")
    assert "Read-only" in done.stderr
    assert [path.read_text() for path in user.state.glob("runs/*/changeset/content/*")] == [
        "report\n"]


@pytest.mark.parametrize("inputs", ["read_only", "none"])
def test_a_box_that_cannot_change_the_workspace_keeps_nothing(user, inputs):
    user.sh("echo 1 > ~/report.md", "--inputs", inputs)
    assert kept(user) is None
    user.sh("echo 1 > ~/report.md")
    assert kept(user) == {"report.md": b"1\n"}


def test_what_motte_placed_does_not_count(user):
    user.write(user.home / "data/deep/table", "1")
    user.write(user.home / "notes", "1")
    (user.home / "link").symlink_to("data/deep")
    flags = "--read", user.home / "link", "--read", user.home / "notes"
    user.sh("cat ~/link/table ~/notes > copy; mkdir ~/.cache", *flags)
    assert kept(user) is None
    user.sh("echo 1 > ~/data/new", *flags)
    assert kept(user) == {"data": None, "data/new": b"1\n"}


def test_the_mount_point_of_a_late_grant_does_not_count(user):
    user.write(user.home / "data/deep/table", "1\n")
    box = user.start(f"{PAUSE}; cat ~/data/deep/table; {REPORT}")
    user.motte("grant", "last", "--read", user.home / "data/deep")
    assert resume(box) == "1\n"
    assert set(kept(user)) == {"report.md"}


def test_it_is_kept_after_a_timeout(user):
    box = user.start(f"{REPORT}; echo up; sleep 100", "--timeout", "3")
    assert box.wait(60) == 124
    assert kept(user) == {"report.md": b"report\n"}


def test_it_is_kept_when_the_watchdog_is_killed(user):
    box = user.start(f"{REPORT}; {PAUSE}")
    children = Path(f"/proc/{box.pid}/task/{box.pid}/children").read_text().split()
    (watchdog,) = [pid for pid in children if "watchdog" in Path(f"/proc/{pid}/comm").read_text()]
    os.kill(int(watchdog), signal.SIGKILL)
    assert box.wait(60) == 125
    assert kept(user) == {"report.md": b"report\n"}


def test_the_next_command_waits_for_the_work_of_a_killed_run(user):
    box = user.start(f"cd ..; seq 3000 | xargs touch; {PAUSE}")
    box.kill()
    box.wait()
    folder = last_folder(user)
    assert (folder / "end.json").exists() and len(kept(user)) == 3000


def test_a_long_lived_box_keeps_it_when_it_stops(user):
    user.box()
    user.exec(REPORT)
    user.motte("stop", "dev")
    assert kept(user) == {"report.md": b"report\n"}


@pytest.mark.parametrize("ending", ["exit", "kill"])
@pytest.mark.parametrize("boundary", ["container", "gvisor", "microvm"])
def test_it_is_kept_behind_each_boundary(user, boundary, ending):
    if boundary == "gvisor":
        need("runsc")
    flags = make_ready(user) if boundary == "microvm" else ["--boundary", boundary]
    if ending == "kill":
        move_work(user, "src/project")
    box = user.start(f"{REPORT}; {PAUSE}", *flags)
    if ending == "kill":
        box.kill()
        box.wait()
    else:
        resume(box)
    assert kept(user, user.work.parent) == {"report.md": b"report\n"}


def test_the_process_boundary_refuses_the_write(user):
    done = user.sh(f"echo 1 > inside && {REPORT}", "--boundary", "process", status=2)
    assert "../report.md: Permission denied" in done.stderr and kept(user) is None
    assert [event["path"] for event in user.events("file")] == ["inside"]


def test_a_kept_home_gives_only_what_this_run_changed(user):
    home = user.policy(filesystem={"home": "dev"})
    user.sh("cd; mkdir -p a/b moved .settings; echo 1 | tee a/same a/edited moved/file .settings/x",
            *home)
    assert set(kept(user)) == {"a", "a/b", "a/same", "a/edited", "moved", "moved/file"}
    let_clock_tick()
    assert user.sh("cat ~/a/same; touch ~/a/b/gone; rm ~/a/b/gone", *home).stdout == "1\n"
    assert kept(user) is None
    let_clock_tick()
    user.sh("cd; echo 2 >> a/edited; mv moved there; mkdir empty", *home)
    assert kept(user) == {"a": None, "a/edited": b"1\n2\n", "there": None, "there/file": b"1\n",
                          "empty": None}


def test_locked_files_are_kept_and_stay_locked_in_a_kept_home(user):
    for flags in [], user.policy(filesystem={"home": "dev"}):
        user.sh("cd; mkdir locked; echo 1 > locked/file; chmod 0 locked/file locked .", *flags)
        assert {event["mode"] for event in changes(user).values()} == {"0000"}
        assert kept(user) == {"locked": None, "locked/file": b"1\n"}
    assert user.sh("stat -c %a ~/locked", *flags).stdout == "0\n"


def test_what_is_left_out_is_named(user):
    done = user.sh("cd; mkfifo pipe; truncate -s 1T holes; truncate -s 1G sparse; echo 1 >> sparse;"
                   "mkdir -p $(printf 'd/%.0s' $(seq 210))", "-q")
    for name, why in ("pipe", "not a file"), ("holes", "mostly holes"), ("d/d", "too long"):
        assert any(f"/{name}, " in line and why in line for line in done.stderr.splitlines()), name
    assert json.loads((last_folder(user) / "beside-left-out.json").read_text())["count"] == 3
    user.motte("apply", "last", "..")
    assert set(os.listdir(user.home)) == {".local", "work", "d", "sparse"}
    sparse = (user.home / "sparse").stat()
    assert sparse.st_size == (1 << 30) + 2 and sparse.st_blocks < 1024


def test_nothing_takes_the_place_of_the_workspace(user):
    move_work(user, "src/group/project")
    done = user.sh("cd ~/src; mv group old; mkdir -p group/project; echo 1 | tee group/project/x y")
    assert "group/project/x, which is outside the workspace, was not kept" in done.stderr
    assert "src/y" in kept(user) and "src/group/project" not in kept(user)
    done = user.sh("cd ~/src; mv group old; ln -s /etc group")
    assert "src/group, which is outside the workspace, was not kept" in done.stderr
    assert "src/group" not in kept(user)

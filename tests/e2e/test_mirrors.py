"""Boxes share a mirror though the workspace changes, and idle mirrors do not pile up."""
import os

import pytest

from conftest import need, wait_for
from folders import PAUSE, assert_sound, changes, git, pending, repository, resume, shell, snapshot
from test_workspace import LIST, input_hash, mirrors, settle

MIB = 1 << 20
LINKED = "find . -type f -links +1 ! -path './.git/objects/*' ! -name index"

BEFORE = """mkdir -p gone/in kept/deep emptied/in to-file/in to-link/in moded ro
for name in gone/in/a kept/a kept/b kept/deep/a kept/deep/b emptied/in/a to-file/in/a to-link/in/a \
    moded/a ro/a to-folder edited removed same; do echo $name > $name; done
ln -s kept link; ln -s kept link-to-folder; chmod 555 ro"""
AFTER = """rm -r gone kept/deep/b emptied/in to-file to-link to-folder link-to-folder removed
mkdir -p to-folder link-to-folder new/in; ln -s kept to-link; ln -sfn same link; chmod 700 moded
for name in to-file to-folder/a link-to-folder/c new/in/a kept/deep/c edited ro/a; do
    echo new > $name; done"""


def deltas(user):
    return list(user.state.glob("runs/*/delta*"))


def hold_mirror(user):
    """Starts a box, so that the mirror cannot follow what is changed from now on."""
    settle()
    return user.start(f"{PAUSE}; {LIST}")


def test_boxes_one_edit_apart_share_the_rest(user):
    user.write("big", os.urandom(MIB))
    boxes = []
    for number in range(4):
        user.write("edited", f"{number}\n")
        boxes.append(user.start(f"{PAUSE}; cat edited; wc -c < big"))
    assert (len(list(user.state.rglob("big"))), len(deltas(user))) == (1, 3)
    shared = input_hash(user)
    assert [resume(box) for box in boxes] == [f"{number}\n{MIB}\n" for number in range(4)]
    assert (len(mirrors(user)), deltas(user)) == (1, [])
    user.motte("gc")
    assert not mirrors(user) and input_hash(user) == shared


def test_gzip_takes_a_file_however_many_boxes_run(user):
    need("gzip")
    repository(user, {"data.csv": "1,2\n"})
    boxes = []
    for number in range(3):
        user.write("edited", f"{number}\n")
        boxes.append(user.start(f"{PAUSE}; {LINKED}; gzip data.csv && zcat data.csv.gz"))
    assert "other link" in user.sh("ln data.csv twin; ! gzip data.csv").stderr
    assert [resume(box) for box in boxes] == ["1,2\n"] * 3


@pytest.mark.parametrize("script", ["gzip data.csv", "echo 3,4 >> data.csv"])
def test_gzip_takes_a_file_that_a_pending_run_changed(user, script):
    need("gzip")
    user.write("data.csv", "1,2\n")
    settle()
    user.sh(script)
    assert user.sh(f"{LINKED}; gzip data.csv && zcat data.csv.gz").stdout == "1,2\n"


def test_a_delta_shows_every_kind_of_change(user):
    shell(user, BEFORE)
    before, first = shell(user, LIST), hold_mirror(user)
    (mirror,) = mirrors(user)
    held = snapshot(mirror)
    shell(user, AFTER)
    assert user.sh(LIST).stdout == shell(user, LIST) != before
    over_delta = input_hash(user)
    assert mirrors(user) == [mirror] and snapshot(mirror) == held and resume(first) == before
    assert input_hash(user) == over_delta


@pytest.mark.parametrize("script", [
    "chmod 755 ro; rm -r ./*",
    "rm -r kept to-folder link-to-folder; mkdir -p kept/deep; echo box > kept/deep/b",
    "mkdir -p gone/in emptied/in; for f in gone/in/a emptied/in/a removed edited same kept/deep/?;"
    "do echo box >> $f; done; rm to-file to-link; mkdir -p to-file/in to-link/in",
    "python3 -c 'import os; [os.rename(n, n + \"2\") for n in (\"kept\", \"new\", \"moded\")]'"])
def test_changes_over_a_delta_are_those_over_a_mirror(user, script):
    shell(user, BEFORE)
    first = hold_mirror(user)
    shell(user, AFTER)
    second = user.start(f"set -e; {script}; {PAUSE}; {LIST}")
    assert len(deltas(user)) == 1
    run = user.runs()[0]["id"]
    glimpse = user.motte("diff", run).stdout
    left = resume(second)
    resume(first)
    user.sh(script)
    assert glimpse == user.motte("diff", run).stdout == user.motte("diff", "last").stdout != ""
    user.motte("apply", run)
    assert shell(user, LIST) == left


def test_a_killed_run_over_a_delta_keeps_its_changes(user):
    user.write("same", "old\n")
    first = hold_mirror(user)
    user.write("edited", "host\n")
    box = user.start(f"echo box | tee -a same edited > /dev/null; {PAUSE}")
    resume(first)
    box.kill()
    box.communicate()
    wait_for(lambda: pending(user) == [2, 0])
    user.motte("apply", "last")
    assert shell(user, "cat same edited") == "old\nbox\nhost\nbox\n" and not deltas(user)


@pytest.mark.parametrize("place", ["checkout", "worktree"])
def test_commits_over_a_delta_land(user, place):
    top = user.work if place == "checkout" else user.top / "main"
    repository(user, {"a.txt": "one\n", "b.txt": "one\n"}, at=top)
    if place == "worktree":
        git(user, "worktree", "add", "-b", "side", user.work, cwd=top)
    git(user, "branch", "dropped")
    first = hold_mirror(user)
    shell(user, "echo host >> a.txt; git commit -qam host; git branch -D dropped;"
                "git pack-refs --all")
    count = len(mirrors(user))
    done = user.sh("set -e; git branch -l dropped; echo box >> b.txt; git commit -qam box;"
                   "git gc -q; git fsck --no-dangling; git status -s")
    assert done.stdout == "" and len(mirrors(user)) == count
    user.motte("apply", "last")
    assert git(user, "log", "--format=%s") == "box\nhost\nfirst" and not git(user, "status", "-s")
    assert_sound(user)
    first.communicate("\n")


def test_a_large_change_gets_a_mirror_of_its_own(user):
    user.write("small", "1")
    first = hold_mirror(user)
    user.write("large", b"x" * 33 * MIB)
    second = user.start(f"{PAUSE}; {LINKED}; wc -c < large")
    assert (len(mirrors(user)), deltas(user)) == (2, [])
    resume(first)
    assert resume(second) == f"{33 * MIB}\n" and len(mirrors(user)) == 1


@pytest.mark.parametrize("flags", [("--boundary", "process"), ("--from", "last"),
                                   ("--inputs", "read_only")])
def test_a_run_that_needs_one_tree_gets_it(user, flags):
    user.write("secret", "1")
    user.write("same", "same\n")
    first = hold_mirror(user)
    user.write("edited", "edited\n")
    user.sh("echo box > other")
    hide = user.policy(filesystem={"hide": ["secret"]})
    assert user.sh("cat same edited; test ! -e secret", *hide, *flags).stdout == "same\nedited\n"
    resume(first)


def test_a_shared_file_changes_for_nobody_else(user):
    look = "stat -c '%a %Y' written moded dated; cat written"
    for name in "written", "moded", "dated":
        user.write(name, "old\n", 0o644)
    settle()
    before = user.host("sh", "-c", look).stdout
    first = user.start(f"{PAUSE}; {look}")
    user.write("edited")
    user.sh("echo new >> written; chmod 600 moded; touch -d @1 dated")
    assert set(changes(user)) == {"written", "moded"}
    user.host("sh", "-c", "echo host >> written; chmod 700 moded; touch -d @2 dated")
    assert user.sh(look).stdout == user.host("sh", "-c", look).stdout != before
    assert resume(first) == before


def test_a_hidden_file_does_not_come_from_another_mirror(user):
    user.write("secret", "1")
    user.write("plain", "1")
    first = user.start(f"{PAUSE}; ls")
    hide = user.policy(filesystem={"hide": ["secret"]})
    assert user.sh("ls; ! cat secret && echo 2 > secret", *hide).stdout == "plain\n"
    assert changes(user)["secret"]["change"] == "added" and len(mirrors(user)) == 1
    assert resume(first) == "plain\nsecret\n"


def test_a_mirror_from_before_a_reboot_gives_nothing(user):
    user.write("data", "true")
    settle()
    first = user.start(PAUSE)
    (mirror,) = mirrors(user)
    with open("/proc/sys/kernel/random/boot_id", "rb") as file:
        boot = file.read(36)
    (mirror / "tree/data").write_text("lost")
    user.write("edited", "1")
    assert user.sh("cat data").stdout == "lost"  # so the file does come from there
    user.motte("gc")
    (mirror / "index").write_bytes((mirror / "index").read_bytes().replace(boot, b"0" * 36))
    assert user.sh("cat data").stdout == "true"
    resume(first)


def test_git_and_tar_take_shared_files_for_separate_ones(user):
    repository(user, {"a.txt": "same\n", "b.txt": "same\n"})
    settle()
    first = user.start(PAUSE)
    user.write("edited")
    done = user.sh("set -e; git status -s; tar -c a.txt b.txt | tar -tv | cut -c1; echo 1 >> a.txt;"
                   "git commit -qam second; git gc -q; git fsck; git status -s; cat b.txt")
    assert done.stdout == "?? edited\n-\n-\n?? edited\nsame\n"
    resume(first)


@pytest.mark.parametrize("boundary", ["container", "process"])
@pytest.mark.parametrize("is_held", [False, True])
def test_sparse_files_stay_sparse(user, boundary, is_held):
    if is_held:
        hold_mirror(user)
    with user.write("sparse").open("r+b") as file:
        for offset in range(0, 32 * MIB, 64 << 10):
            file.seek(offset)
            file.write(b"data")
        file.truncate(64 * MIB)
    look = "sha256sum sparse; stat -c %b sparse"
    digest, _, blocks = user.host("sh", "-c", look).stdout.split()
    inside = user.sh(look, "--boundary", boundary).stdout.split()
    assert inside[0] == digest and int(inside[2]) < 2 * int(blocks) < 64 * MIB // 512 // 4
    assert not changes(user)

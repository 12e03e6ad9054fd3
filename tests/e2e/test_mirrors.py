"""Mirrors share the files that they have in common, and idle ones do not pile up."""
import os

import pytest

from folders import PAUSE, changes, repository, resume
from test_workspace import input_hash, mirrors, settle

MIB = 1 << 20


def has_reflinks(user):
    return not user.host("cp", "--reflink", "big", user.top / "clone", status=None).returncode


def test_boxes_one_edit_apart_share_the_rest(user):
    user.write("big", os.urandom(MIB))
    boxes = []
    for number in range(4):
        user.write("edited", f"{number}\n")
        boxes.append(user.start(f"{PAUSE}; cat edited; wc -c < big"))
    copies = {(mirror / "tree/big").stat().st_ino for mirror in mirrors(user)}
    assert (len(mirrors(user)), len(copies)) == (4, 4 if has_reflinks(user) else 1)
    shared = input_hash(user)
    assert [resume(box) for box in boxes] == [f"{number}\n{MIB}\n" for number in range(4)]
    (mirror,) = mirrors(user)
    assert (mirror / "tree/edited").read_text() == "3\n"
    assert (mirror / "tree/big").stat().st_nlink == 1
    user.motte("gc")
    assert not mirrors(user) and input_hash(user) == shared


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
    assert user.sh("ls", *user.policy(filesystem={"hide": ["secret"]})).stdout == "plain\n"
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
def test_sparse_files_stay_sparse(user, boundary):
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

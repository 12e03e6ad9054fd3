"""Workspace files whose times or modes could mislead a checkpoint, a sync or a fork."""
import mmap
import time

import pytest

from alongside import Running
from conftest import IS_ROOT, wait_for
from test_boxes import wall
from test_pause import WALLS

SMALL, LARGE = 1 << 16, 1 << 20  # one is read again each time, and the other is written back
SETTLE_S = 0.05  # a newer file is read again in any case
MAP = f"""import mmap, os, time
maps = []
for name, size in ("small", {SMALL}), ("large", {LARGE}):
    with open("d/" + name, "w+b") as file:
        file.truncate(size)
        maps.append(mmap.mmap(file.fileno(), 0))
for step in "123":
    for pages in maps:
        pages[0] = ord(step)
        if step == "3":
            pages.close()
    time.sleep({SETTLE_S})
    open(os.path.expanduser("~/wrote" + step), "w")
    while not os.path.exists(os.path.expanduser("~/go" + step)):
        time.sleep(0.02)
"""
FIRST_BYTES = "head -qc 1 d/small d/large"
LOCK = "echo z > z; mkdir shut; echo y > shut/y; chmod 0 z shut/y shut"


def store(step):
    """A script that has MAP write that digit."""
    begin = f"touch ~/go{step - 1}" if step > 1 else "mkdir d; python3 map.py > /dev/null 2>&1 &"
    return f"{begin}\nuntil [ -e ~/wrote{step} ]; do sleep 0.02; done"


def on_host(user):
    return "".join((user.work / "d" / name).read_text()[0] for name in ["small", "large"])


@pytest.mark.parametrize("boundary", [
    "container", pytest.param("process", marks=[pytest.mark.soak, pytest.mark.ordinary]),
    *WALLS[2:]])
def test_a_fork_has_what_was_stored_through_a_map(user, boundary):
    user.write("map.py", MAP)
    user.box(*wall(user, boundary))
    user.exec(store(1))
    user.motte("checkpoint", "dev")
    for step in 2, 3:
        user.exec(store(step))
        user.motte("fork", "dev", "--name", f"fork{step}")
        assert user.exec(FIRST_BYTES, name=f"fork{step}").stdout == f"{step}{step}"


@pytest.mark.soak
@pytest.mark.parametrize("inputs", ["copy_in", "live"])
def test_stores_through_a_map_reach_the_folder(user, inputs):
    user.write("map.py", MAP)
    user.box("--inputs", inputs)
    for step in 1, 2, 3:
        user.exec(store(step))
        if inputs == "copy_in":
            user.motte("diff", "dev")
            user.motte("apply", "dev")
        elif step < 3:
            user.motte("checkpoint", "dev")
        else:  # to close the map is an event
            wait_for(lambda: on_host(user) == "33")
        assert on_host(user) == f"{step}{step}"


@pytest.mark.parametrize("size", [SMALL, pytest.param(LARGE, marks=pytest.mark.soak)])
def test_the_users_stores_through_a_map_reach_a_box(user, size):
    with open(user.write("mapped", "0" * size), "r+b") as file, \
            mmap.mmap(file.fileno(), 0) as pages:
        def put(digit):
            pages[0] = ord(digit)
            time.sleep(SETTLE_S)

        for digit in "12":
            put(digit)
            assert user.sh("head -c 1 mapped").stdout == digit
        box = Running(user)
        for digit in "34":
            put(digit)
            box.motte("sync")
            assert box.sh("head -c 1 mapped") == digit


@pytest.mark.parametrize("boundary", [
    "container", pytest.param("process", marks=[pytest.mark.soak, pytest.mark.ordinary]),
    WALLS[2]])
def test_a_fork_has_files_that_their_owner_cannot_read(user, boundary):
    user.box(*wall(user, boundary))
    user.exec(LOCK)
    user.motte("fork", "dev", "--name", "fork")
    for name in "dev", "fork":
        done = user.exec("stat -c %a z shut; chmod 700 z shut shut/y; cat z shut/y", name=name)
        assert done.stdout.split() == ["0", "0", "z", "y"]


@pytest.mark.parametrize("mode", ["0", "555"])
def test_a_rewind_reaches_into_a_locked_folder(user, mode):
    box = Running(user)
    box.sh(f"mkdir -p a/b; echo 1 > a/b/c; chmod {mode} a/b a")
    box.motte("checkpoint", "one")
    box.sh(f"chmod 700 a a/b; echo 2 > a/b/c; chmod {mode} a/b a")
    box.motte("rewind", "one")
    assert box.sh("stat -c %a a; chmod 700 a a/b; cat a/b/c").split() == [mode, "1"]


@pytest.mark.soak
def test_a_snapshot_that_would_lack_a_file_fails(user):
    user.box("--inputs", "live")
    user.exec("umask 777; echo z > z")
    if not IS_ROOT:
        assert "would lack z" in user.motte("snapshot", "dev", status=125).stderr
        user.motte("pause", "dev", "--no-memory")
    user.motte("fork", "dev", "--name", "fork")
    assert user.exec("chmod 600 z; cat z", name="fork").stdout == "z\n"


@pytest.mark.soak
@pytest.mark.parametrize("how", ["resume", "fork"])
def test_what_a_saved_box_does_not_keep(user, how):
    make = """mkfifo fifo; echo 1 > one; ln one two
        python3 -c 'import os; os.setxattr("one", "user.note", b"x")'"""
    look = """[ -p fifo ] && echo fifo; [ one -ef two ] && echo linked
        python3 -c 'import os; print(*{"user.note"} & set(os.listxattr("one")))'
        echo 2 > one; cat two"""
    user.box()
    user.exec(f"{make}; cd; {make}")
    if how == "resume":
        user.motte("pause", "dev", "--no-memory")
        user.motte("resume", "dev")
    else:
        user.motte("fork", "dev", "--name", "fork")
    name = "dev" if how == "resume" else "fork"
    assert user.exec(look, name=name).stdout.split() == ["1"]
    assert user.exec(f"cd; {look}", name=name).stdout.split() == [
        "fifo", "linked", "user.note", "2" if how == "resume" else "1"]

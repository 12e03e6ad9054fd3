"""An apply lands whole or not at all, and can be undone."""
import itertools
import os
import sqlite3
import struct

import pytest
from conftest import MOTTE, need, wait_for
from folders import (PAUSE, assert_sound, cut_short, everything, git, pending, repository, shell,
                     snapshot)
from test_apply import work_in_box_and_out

LINES = "".join(f"{number}\n" for number in range(1, 10))
GIT_WORK = """git branch -D old; echo stashed >> a.txt; git stash -q; git checkout -qb old/new
git mv a.txt b.txt; git commit -qm moved; git tag -am note v1; echo staged >> b.txt; git add b.txt
echo loose > c.txt"""


def read(user, name):
    return (user.work / name).read_text()


def git_work(user):
    repository(user)
    git(user, "branch", "old")
    user.sh("set -e; " + GIT_WORK)


def each_kill(user, words, call):
    """Yields after each kill, from the same start, until `words` gets through."""
    user.host("cp", "-a", user.home, user.top / "saved")
    for number in itertools.count(1):
        if not cut_short(user, words, call, number):
            break
        yield number
        shell(user, "chmod -R u+rwx home; rm -r home; cp -a saved home", cwd=user.top)
    assert number > 1


@pytest.mark.parametrize("words", ["apply last", "undo"])
@pytest.mark.parametrize("call", ["renameat", "renameat2", "mkdirat", "chmod"])
def test_a_kill_leaves_all_of_the_files_or_none(user, call, words):
    after = work_in_box_and_out(user)
    before = snapshot(user.work)
    if words == "undo":
        user.motte("apply", "last")
    for number in each_kill(user, words.split(), call):
        (count,) = pending(user)
        assert snapshot(user.work) == (before if count else after), number


@pytest.mark.parametrize("words", ["apply last", "undo"])
def test_a_kill_leaves_all_of_a_repository_or_none(user, words):
    git_work(user)
    before = everything(user)
    user.motte("apply", "last")
    after = everything(user)
    if words != "undo":
        user.motte("undo")
    ends = set()
    for number in each_kill(user, words.split(), "wait4"):
        (count,) = pending(user)
        assert everything(user) == (before if count else after), number
        ends.add(bool(count))
    assert ends == {False, True}


def test_the_next_run_never_sees_half_an_apply(user):
    user.sh("touch a b c")
    assert cut_short(user, ["apply", "last"], "renameat2", 2)
    assert {"a", "b"} < set(os.listdir(user.work))
    done = user.sh("ls -A")
    assert done.stdout == "" and "has now been rolled back" in done.stderr


def test_what_the_user_writes_after_a_kill_stays(user):
    user.write("a", "old")
    user.write("b", "old")
    user.sh("echo new | tee a b c")
    assert cut_short(user, ["apply", "last"], "renameat2", 2)
    user.write("a", "mine")
    assert pending(user) == [3]
    assert {path.name: path.read_text() for path in user.work.iterdir()} == dict(a="mine", b="old")


@pytest.mark.parametrize("signal", ["INT", "KILL"])
def test_an_apply_that_has_begun_goes_on_without_motte(user, signal):
    user.sh("echo 1 > a; echo 2 > b")
    user.host(need("strace"), "-o", "/dev/null", "-e", f"inject=wait4:signal={signal}:when=1",
              MOTTE, "apply", "last", status=-2 if signal == "INT" else -9)
    assert set(snapshot(user.work)) == {"a", "b"} and pending(user) == [0]


@pytest.mark.parametrize("call, error", [("fsync", "ENOSPC"), ("renameat2", "EIO")])
def test_an_error_at_any_point_changes_nothing(user, call, error):
    after = work_in_box_and_out(user)
    before = snapshot(user.work)
    for number in 1, 2, 4, 9:
        done = user.host(need("strace"), "-fo", "/dev/null", "-e",
                         f"inject={call}:error={error}:when={number}", MOTTE, "apply", "last",
                         status=125)
        assert "nothing was changed" in done.stderr and snapshot(user.work) == before
    user.motte("apply", "last")
    assert snapshot(user.work) == after


@pytest.mark.parametrize("lock", ["index.lock", "refs/tags/v1.lock", "HEAD.lock"])
def test_a_lock_of_gits_changes_nothing(user, lock):
    git_work(user)
    before = everything(user)
    held = user.write(f".git/{lock}")
    assert "nothing was changed" in user.motte("apply", "last", status=125).stderr
    held.unlink()
    assert everything(user) == before
    user.motte("apply", "last")
    assert git(user, "status", "--porcelain") == "M  b.txt\n?? c.txt"


def test_two_applies_at_once_do_not_mix(user):
    for turn in range(8):
        for name in "abcd":
            user.write(name, "base\n")
        boxes = [user.start(f"for f in ?; do echo {number} >> $f; done; {PAUSE}", "--apply")
                 for number in (1, 2)]
        for box in boxes:
            box.stdin.write("\n")
            box.stdin.flush()
        assert sorted(box.wait(60) for box in boxes) == [0, 125]
        assert len({read(user, name) for name in "abcd"}) == 1


def test_text_that_both_sides_edited_is_merged(user):
    user.write("text", LINES, 0o644)
    user.write("mode", LINES, 0o644)
    user.sh("sed -i s/2/box/ text; chmod 755 mode")
    user.write("text", LINES.replace("8", "mine"), 0o600)
    user.write("mode", "mine")
    assert "merged with your own edits: mode, text" in user.motte("apply", "last").stderr
    assert snapshot(user.work) == {
        "text": (0o100600, LINES.replace("2", "box").replace("8", "mine").encode()),
        "mode": (0o100755, b"mine")}


def test_the_way_that_a_conflict_offers_keeps_both_sides(user):
    for name in "text", "binary", "gone", "dropped", "calm":
        user.write(name, "old\n")
    user.sh(r"echo box | tee text dropped calm new; printf 'box\0' > binary; rm gone")
    for name in "text", "gone", "new":
        user.write(name, "mine\n")
    user.write("binary", "mine\0")
    (user.work / "dropped").unlink()
    before = snapshot(user.work)
    said = user.motte("apply", "last", status=125).stderr
    assert snapshot(user.work) == before and "--branch" not in said
    (advice,) = [part for part in said.split("`") if part.endswith("--merge")]
    assert "text has conflict markers" in user.motte(*advice.split()[1:], "-q").stderr
    marked = "<<<<<<< yours\nmine\n=======\nbox\n>>>>>>> box\n"
    assert {path.name: path.read_text() for path in user.work.iterdir()} == {
        "text": marked, "new": marked, "gone": "mine\n", "dropped": "box\n", "calm": "box\n",
        "binary": "mine\0", f"binary.box-{user.runs()[0]['id']}": "box\0"}
    user.motte("undo")
    assert snapshot(user.work) == before


@pytest.mark.parametrize("script", ["echo box > log", "rm log"])
@pytest.mark.parametrize("flags", [[], ["--force"]])
def test_a_file_that_is_open_for_writing_is_not_replaced(user, script, flags):
    path = user.write("log", "old\n")
    user.sh(f"{script}; touch other")
    before = snapshot(user.work)
    with open(path, "a"):
        assert "open for writing" in user.motte("apply", "last", *flags, status=125).stderr
    assert snapshot(user.work) == before
    with open(path):
        user.motte("apply", "last", *flags)
    assert snapshot(user.work).get("log") != before["log"]


def database(user):
    connection = sqlite3.connect(user.work / "dev.db", isolation_level=None)
    connection.execute("pragma journal_mode=wal")
    connection.execute("create table if not exists t(x)")
    return connection


def sql(statement, ending="c.close()"):
    return ("import os, sqlite3; c = sqlite3.connect('dev.db', isolation_level=None);"
            f"c.execute('{statement}').fetchall(); {ending}")


def rows(user):
    connection = database(user)
    found = [row for row, in connection.execute("select x from t")]
    connection.close()
    return found


def test_an_open_database_loses_no_commit(user):
    connection = database(user)
    connection.execute("insert into t values(0)")
    user.python(sql("select * from t"), "--apply", status=125)
    connection.execute("insert into t values(1)")
    connection.close()
    assert rows(user) == [0, 1]


@pytest.mark.parametrize("host_writes", [False, True])
def test_a_database_goes_with_its_journal_or_not_at_all(user, host_writes):
    repository(user, {".gitignore": "*.db\n"})
    database(user).close()
    user.python(sql("insert into t values(1)", "os._exit(0)"))
    if host_writes:
        user.host("python3", "-c", sql("insert into t values(2)"))
    user.motte("apply", "last")
    assert not (user.work / "dev.db-wal").exists()
    user.motte("apply", "last", "dev.db-wal", status=125 if host_writes else 0)
    assert rows(user) == ([2] if host_writes else [1])


def test_the_users_journal_is_never_left_beside_the_boxs_database(user):
    database(user).close()
    user.python(sql("insert into t values(1)"))
    user.host("python3", "-c", sql("insert into t values(2)", "os._exit(0)"))
    assert "conflict: dev.db-wal" in user.motte("apply", "last", status=125).stderr
    user.motte("apply", "last", "--force")
    assert os.listdir(user.work) == ["dev.db"] and rows(user) == [1]
    user.motte("undo")
    assert rows(user) == [2]


def acl(*entries):
    return struct.pack("<I", 2) + b"".join(
        struct.pack("<HHI", tag, rights, 33 if tag == 2 else 2**32 - 1) for tag, rights in entries)


def attributes(path):
    return path.stat().st_mode, {name: os.getxattr(path, name) for name in os.listxattr(path)}


def test_a_replaced_file_keeps_its_acl_and_attributes_and_undo_brings_them_back(user):
    shared = acl((1, 6), (2, 6), (4, 0), (16, 6), (32, 0))
    paths = [user.write(name, "old") for name in ("edited", "deleted", "plain")]
    for path in paths[:2]:
        os.setxattr(path, "user.note", b"kept")
        os.setxattr(path, "system.posix_acl_access", shared)
    os.setxattr(user.work, "system.posix_acl_default", shared)
    before = [attributes(path) for path in paths]
    user.sh("echo new | tee edited plain; rm deleted", "--apply")
    assert [attributes(paths[0]), attributes(paths[2])] == [before[0], before[2]]
    user.motte("undo")
    assert [attributes(path) for path in paths] == before


def test_hard_links_that_come_apart_are_named(user):
    os.link(user.write("a", "1\n"), user.work / "b")
    user.write("c")
    assert "hard links keep the old content: a\n" in user.sh("echo 2 | tee a c", "--apply").stderr


def test_undo_takes_back_every_kind_of_change(user):
    after = work_in_box_and_out(user)
    before, counts = snapshot(user.work), pending(user)
    assert "no apply to undo" in user.motte("undo", status=125).stderr
    for _ in range(2):
        user.motte("apply", "last")
        assert snapshot(user.work) == after
        user.motte("undo")
        assert snapshot(user.work) == before and pending(user) == counts


@pytest.mark.parametrize("prunes", [False, True])
def test_undo_takes_back_refs_the_index_and_the_stash(user, prunes):
    repository(user)
    shell(user, "git checkout -qb old; git commit -q --allow-empty -m unmerged; git checkout -q -")
    before = everything(user)
    user.sh("set -e; " + GIT_WORK)
    user.motte("apply", "last")
    after = everything(user)
    for words, expected in ("undo", before), ("apply last", after):
        if prunes:
            shell(user, "rm -rf .git/logs/HEAD .git/logs/refs/heads; git gc -q --prune=now")
        user.motte(*words.split())
        assert everything(user) == expected
        assert_sound(user)


def test_undo_brings_back_what_force_overwrote(user):
    repository(user)
    user.sh("echo box > a.txt; git commit -qam box; echo box > new")
    shell(user, "echo mine > a.txt; git commit -qam mine; echo mine > new")
    before = everything(user)
    user.motte("apply", "last", "--force")
    shell(user, "git reflog expire --expire=now --all; git gc -q --prune=now")
    user.motte("undo")
    assert everything(user) == before
    assert_sound(user)


def test_undo_leaves_later_work_alone(user):
    repository(user, {"text": LINES})
    user.sh("sed -i s/2/box/ text; mkdir new; touch new/boxs; git add .; git commit -qm box",
            "--apply")
    shell(user, "sed -i s/8/mine/ text; touch new/mine staged; git add staged; git branch mine")
    user.motte("undo")
    assert read(user, "text") == LINES.replace("8", "mine")
    assert git(user, "status", "--porcelain") == "A  staged\n M text\n?? new/"
    assert os.listdir(user.work / "new") == ["mine"] and git(user, "log", "--format=%s") == "first"


@pytest.mark.parametrize("later, why", [
    ("echo mine >> a.txt", "a.txt: you changed the same lines"),
    ("echo mine >> new", "new: you changed it"),
    ("git commit -q --allow-empty -m mine", "main: you moved it"),
    ("git checkout -qb other", "you have since switched"),
])
def test_undo_refuses_what_would_lose_later_work(user, later, why):
    repository(user)
    user.sh("echo two >> a.txt; git commit -qam second; touch new", "--apply")
    shell(user, later)
    before = everything(user)
    assert why in user.motte("undo", status=125).stderr
    assert everything(user) == before and pending(user) == [0]


def test_undo_goes_back_apply_by_apply_or_takes_a_named_run(user):
    for name in "abc":
        user.sh(f"touch {name} {name}2")
    c, b, a = [run["id"] for run in user.runs()]
    for words in [c, "c"], [a], [b], [c]:
        user.motte("apply", *words)
    user.motte("undo", a)
    for left in "b b2 c", "c", "":
        user.motte("undo")
        assert sorted(os.listdir(user.work)) == left.split()
    assert pending(user) == [2, 2, 2]


def test_undo_outlasts_a_discard_and_ends_with_gc(user):
    user.write("kept", "old")
    user.sh("echo new | tee kept dropped; head -c 99999 /dev/urandom > large")
    user.motte("apply", "last", "kept")
    user.motte("discard", "last")
    assert all(path.stat().st_size < 99 for path in user.state.glob("runs/*/changeset/content/*"))
    user.motte("undo")
    assert read(user, "kept") == "old" and pending(user) == [1]
    user.motte("apply", "last")
    assert os.listdir(user.work) == ["kept"] and read(user, "kept") == "new\n"
    user.motte("gc", "--older-than", "0")
    user.motte("undo", status=125)


def test_undo_makes_the_runs_before_it_pending_again(user):
    user.sh("touch a")
    user.sh("touch b", "--from", "last", "--apply")
    assert pending(user) == [0, 0]
    user.motte("undo")
    assert pending(user) == [2, 1]


@pytest.mark.parametrize("used", ["", "git commit -q --allow-empty -m mine", "git tag mine",
                                  "touch b; git add b", "mkdir .git/hooks"])
def test_undo_removes_a_new_repository_unless_it_was_used(user, used):
    user.write(user.home / ".gitconfig", "[user]\nname = Ada\nemail = ada@example.com\n")
    user.sh("git init -q sub; cd sub; touch a; git add a; git commit -qm first", "--apply")
    shell(user, f"git status; {used}", cwd=user.work / "sub")
    user.motte("undo", status=125 if used else 0)
    assert os.listdir(user.work) == (["sub"] if used else [])


def test_apply_last_takes_only_the_run_that_diff_last_showed(user):
    user.sh("echo reviewed > a")
    user.motte("diff", "last")
    user.sh("echo unread > a")
    unread, reviewed = [run["id"] for run in user.runs()]
    assert f"showed run {reviewed}" in user.motte("apply", "last", status=125).stderr
    assert snapshot(user.work) == {}
    user.motte("apply", reviewed)
    user.sh("echo next > b")
    user.motte("apply", "last")
    assert set(snapshot(user.work)) == {"a", "b"}


@pytest.mark.parametrize("goes_on", [False, True])
def test_apply_last_notices_what_a_running_box_did_after_the_diff(user, goes_on):
    repository(user)
    box = user.start(f"echo two >> a.txt; git commit -qam seen; {PAUSE}; "
                     + ("touch unseen" if goes_on else "git status"))
    assert "    seen" in user.motte("diff", "last").stdout
    box.communicate("\n")
    user.motte("apply", "last", status=125 if goes_on else 0)
    user.motte("diff", "last")
    user.motte("apply", "last")


def test_changes_that_cannot_be_collected_can_be_discarded(user):
    box = user.start(f"echo work > file; {PAUSE}")
    box.kill()
    box.communicate()
    next(user.state.glob("runs/*/plan.json")).write_text("{}")
    wait_for(lambda: "damaged" in user.motte("diff", "last", status=None).stderr)
    user.motte("discard", "last")
    assert pending(user) == [0] and not list(user.state.glob("runs/*/upper"))


def test_changes_are_collected_by_a_confined_child(user):
    trace = user.top / "trace"
    user.host(need("strace"), "-ffo", trace, "-e", "trace=linkat,seccomp,landlock_restrict_self",
              MOTTE, "run", "sh", "-c", "echo text > file")
    (collector,) = [text for path in user.top.glob("trace.*")
                    if '"file"' in (text := path.read_text())]
    calls = [line.split("(")[0] for line in collector.splitlines() if line.endswith("= 0")]
    assert calls[:3] == ["landlock_restrict_self", "seccomp", "linkat"]

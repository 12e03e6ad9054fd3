"""Checkpoints, RUN@NAME and `motte rewind`."""
import pytest

from alongside import BOUNDARIES, Running, host_state, lines, subjects
from conftest import wait_for
from folders import git, repository, shell

WORK = """echo 2 > a.txt; git commit -qam second; git switch -qc topic; mv d e; ln -s e link
echo s > a.txt; git stash -q; echo staged > new; git add new; chmod 700 new; mkdir build empty
echo o > build/out"""


def du(user, box):
    return int(shell(user, f"du -sk {user.state}/runs/{box.id}/checkpoints/content").split()[0])


@pytest.mark.parametrize("boundary", BOUNDARIES)
def test_rewind_and_its_undo(user, boundary):
    repository(user, {"a.txt": "1\n", "d/f": "f\n", ".gitignore": "build\n"})
    box = Running(user, boundary=boundary)
    start = box.state()
    box.sh(WORK)
    good = box.state()
    assert box.motte("checkpoint", "good").stdout == f"{box.id}@good\n"
    box.sh("git reset -q --hard main~; git branch -qD main; git stash clear; rm -rf e build link; "
           "mkdir link; echo x > empty/x; git reflog expire --expire=now --all; "
           "git gc -q --prune=now")
    bad = box.state()
    undo = user.motte("rewind", f"{box.id}@good").stderr.split("`")[1].split()[1:]
    assert box.state() == good and box.sh("git fsck --strict --no-dangling 2>&1") == ""
    user.motte(*undo)
    assert box.state() == bad
    box.sh("rm -rf .git")
    box.motte("rewind", "start")
    assert box.state() == start and box.pending() == 0
    box.end()
    assert len(user.events("workspace")) == 3


def test_they_are_taken_when_the_box_is_quiet(user):
    repository(user)
    box = Running(user)
    box.sh("sed -i s/one/two/ a.txt; mkdir d; touch 'd/\033[2J'")
    wait_for(lambda: len(box.checkpoints()) == 2)
    box.sh("echo deep > d/new; git commit -qam second")
    _, first, second = wait_for(lambda: len(rows := box.checkpoints()) == 3 and rows)
    assert (first["added"], first["modified"], first["refs"]) == (1, 1, [])
    assert {"sed", "touch"} <= set(first["programs"]) and "git" not in first["programs"]
    assert (second["paths"], second["refs"]) == (["d/new"], ["main"])
    assert "git" in second["programs"]
    table = box.motte("checkpoints").stdout
    assert "1 added, 1 modified (a.txt, " in table and "\033" not in table


@pytest.mark.parametrize("has_ended", [False, True])
def test_a_checkpoint_works_wherever_a_run_does(user, has_ended):
    repository(user, {"a.txt": lines(), "CLAUDE.md": "1\n"})
    box = Running(user)
    box.sh("sed -i 's/line 1$/line 1 changed/' a.txt; git commit -qam early; echo e > early")
    name = box.motte("checkpoint", "early").stdout.strip()
    box.sh("sed -i 's/line 1 changed/line 1 again/' a.txt; git commit -qam late; echo l > early")
    if has_ended:
        box.end()
        shell(user, "echo h > host")
        user.sh("true")  # the mirror moves on
    shown = user.motte("diff", name).stdout
    assert "+line 1 changed" in shown and "again" not in shown

    assert user.sh("git log --format=%s; cat early; echo f > fork", "--from", name).stdout == \
        "early\nfirst\ne\n"
    assert user.events("run.start")[0]["from"].startswith(f"{box.id}@")
    user.motte("apply", name)
    assert subjects(user) == ["early", "first"] and not (user.work / "fork").exists()
    box.motte("apply")
    assert subjects(user) == ["late", "early", "first"]
    assert (user.work / "early").read_text() == "l\n"
    assert git(user, "status", "--short", "-uno") == ""


@pytest.mark.parametrize("has_ended", [False, True])
def test_a_checkpoint_gives_its_state_after_later_work_was_applied(user, has_ended):
    repository(user)
    box = Running(user)
    box.sh("echo v1 > x; git add x; git commit -qm v1")
    name = box.motte("checkpoint", "one").stdout.strip()
    box.sh("echo v2 > x; git commit -qam v2; echo y > y")
    if has_ended:
        box.end()
    box.motte("apply")
    assert user.sh("git log -1 --format=%s; cat *", "--from", name).stdout == "v1\none\nv1\n"
    user.motte("apply", name)
    assert subjects(user) == ["v1", "first"] and shell(user, "cat *") == "one\nv1\n"
    user.motte("undo", name)
    assert subjects(user)[0] == "v2" and shell(user, "cat *") == "one\nv2\ny\n"


def test_a_rewind_keeps_its_target_and_its_undo_from_thinning(user):
    box = Running(user)
    numbers = []
    for letter in "ab":  # these count for their size, and take no room
        box.sh(f"echo {letter} > big; truncate -s 600M big")
        numbers.append(box.motte("checkpoint").stdout.strip().split("@")[1])
    box.sh("echo c > big; truncate -s 100M big")
    undo = box.motte("rewind", numbers[1]).stderr.split("`")[1].split()[1:]
    assert box.sh("head -c 1 big") == "b"
    box.motte("checkpoint")
    user.motte(*undo)
    assert box.sh("head -c 1 big") == "c"


def test_from_a_running_box_forks_its_present(user):
    box = Running(user)
    box.sh("echo 1 > a")
    assert user.sh("cat a; echo 2 > a", "--from", box.id).stdout == "1\n"
    assert box.read("a") == "1\n"


def test_a_rewind_takes_back_the_boxs_work_and_not_the_users(user):
    repository(user)
    box = Running(user)
    box.sh("echo b > by-box")
    box.motte("apply")
    shell(user, "echo 2 > a.txt; git commit -qam host")
    box.motte("sync")
    box.motte("rewind", "start")
    assert box.sh("git log --format=%s; cat *") == "first\none\n"
    assert box.motte("diff", "--stat").stdout.split() == ["deleted", "by-box"]
    box.motte("apply")
    box.motte("sync")
    assert subjects(user) == ["host", "first"] and box.state() == host_state(user)
    assert not (user.work / "by-box").exists()


def test_make_builds_again_after_a_rewind(user):
    user.write("source", "1\n")
    box = Running(user)
    box.sh("echo 2 > source; touch /tmp/built")
    box.motte("rewind", "start")
    box.sh("test source -nt /tmp/built")


def test_they_share_content_and_are_thinned(user):
    box = Running(user)
    box.sh("head -c 4000000 /dev/urandom > big; echo kept > n")
    box.motte("checkpoint", "kept")
    upper = user.state / "runs" / box.id / "upper"
    for number in range(115):
        (upper / "n").write_text(f"{number}\n")  # in place, which the overlay does not mind
        box.motte("checkpoint")
    rows = box.checkpoints()
    assert len([row for row in rows if not row["name"]]) == 100 and du(user, box) < 5000
    assert [row["number"] for row in rows[-10:]] == list(range(108, 118))
    for row in rows[2::17]:
        assert f"+{row['number'] - 3}\n" in user.motte("diff", f"{box.id}@{row['number']}").stdout
    box.motte("rewind", "kept")
    assert box.sh("cat n; wc -c < big") == "kept\n4000000\n"


def test_a_pause_is_unseen_by_job_control(user):
    user.write("watch.py", """import os, signal, sys
for number in signal.SIGCONT, signal.SIGCHLD:
    signal.signal(number, lambda *_: open("/tmp/signalled", "w"))
if not os.fork():
    signal.pause()
print(flush=True)
sys.stdin.read()
sys.exit(os.path.exists("/tmp/signalled"))""")
    process = user.start("python3 watch.py")
    user.motte("rewind", "last", "start")
    process.communicate("")
    assert process.returncode == 0


def test_a_killed_run_keeps_them(user):
    box = Running(user)
    box.sh("echo 1 > a")
    box.motte("apply")
    box.sh("echo 2 > a")
    box.motte("checkpoint", "two")
    box.sh("echo 3 > a")
    box.process.kill()
    box.process.wait()
    assert "-1\n+3" in box.motte("diff").stdout
    assert "-1\n+2" in user.motte("diff", f"{box.id}@two").stdout


def test_bad_names_and_ended_runs(user):
    box = Running(user)
    box.sh("echo 1 > a")
    box.motte("checkpoint", "v1.0")
    for name, why in ("v1.0", "already has"), ("end", "is kept"), ("12", "cannot name"), \
            ("a/b", "cannot name"), ("", "cannot name"), ("x" * 65, "cannot name"):
        assert why in box.motte("checkpoint", name, status=125).stderr
    for words in ["diff", f"{box.id}@nope"], ["diff", f"{box.id}@"], ["rewind", box.id, "../1"]:
        assert "has no checkpoint" in user.motte(*words, status=125).stderr
    box.end()
    for words in ["checkpoint"], ["sync"], ["rewind", "v1.0"]:
        assert "is not running" in box.motte(*words, status=125).stderr
    box.motte("discard")
    assert box.checkpoints() == [] and not list(user.state.glob("runs/*/checkpoints"))

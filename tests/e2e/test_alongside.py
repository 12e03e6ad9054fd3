"""What motte says of work that crossed while a box ran, and the limits that the manual states."""
import pytest

from alongside import BOUNDARIES, Running, subjects
from conftest import wait_for
from folders import repository, shell
from test_report import document


def test_the_log_and_the_report_say_what_crossed(user):
    box = Running(user)
    box.sh("echo 1 > early")
    box.motte("apply")
    user.write("mine", "m\n")
    box.motte("sync")
    number = box.motte("checkpoint").stdout.strip().split("@")[1]
    box.motte("rewind", number)
    box.sh("echo 2 > late")
    said = box.end()
    assert "unchanged" not in said and "those changes are pending; next" in said
    for text in box.motte("log").stdout, "\n".join(row["text"] for row in document(user)["events"]):
        assert "synced 1 change from your folder into the box" in text
        assert f"rewound the box to checkpoint {number}; checkpoint " in text
        assert [("added early" in line, "added late" in line) for line in text.splitlines()
                if "applied during the run" in line] == [(True, False)]
        assert "added late" in text


def test_a_live_run_does_not_call_your_files_unchanged(user):
    said = user.sh("echo 1 > a; echo 1 > CLAUDE.md", "--inputs", "live").stderr
    assert (user.work / "a").exists() and "unchanged" not in said
    assert said.index("motte undo") < said.index("CLAUDE.md") < said.index("are pending; next")


def test_checkpoints_are_completed(user):
    assert user.motte("--complete", "rewind", "last", "").stdout == ""
    box = Running(user)
    box.motte("checkpoint", "good")
    for words, offered in [(["sync", ""], ["last", box.id]), (["checkpoints", "l"], ["last"]),
                           (["checkpoint", "last", ""], []), (["sync", "last", "--f"], ["--force"]),
                           (["rewind", "last", ""], ["start", "good"]),
                           (["rewind", "last", "good", ""], []), (["rewind", "none", ""], []),
                           (["diff", "last@g"], ["last@good"]), (["log", "last@"], []),
                           (["run", "--from", f"{box.id}@s"], [f"{box.id}@start"])]:
        assert user.motte("--complete", *words).stdout.split() == offered, words


def test_a_rewind_leaves_what_is_outside_the_workspace(user):
    box = Running(user)
    box.sh("touch inside ~/.home /tmp/scratch ../beside")
    box.motte("rewind", "start")
    box.sh("test ! -e inside; ls ~/.home /tmp/scratch ../beside")


@pytest.mark.parametrize("boundary", BOUNDARIES)
def test_which_file_watchers_hear_of_a_sync(user, boundary):
    user.write("watch.py", """import ctypes, os, time
libc = ctypes.CDLL(None)
events = libc.inotify_init()
libc.inotify_add_watch(events, b".", 0x180)  # created, or moved here
open("ready", "w")
while not os.path.exists("synced"):
    time.sleep(0.05)
open("own", "w")
seen = b""
while b"own" not in seen:
    seen += os.read(events, 4096)
open("heard", "w").write(str(b"synced" in seen))""")
    box = Running(user, boundary=boundary)
    box.sh("python3 watch.py >/dev/null 2>&1 & until test -e ready; do sleep .05; done")
    user.write("synced", "1\n")
    box.motte("sync")
    assert wait_for(lambda: box.read("heard")) == str(boundary in ("container", "process"))


def test_live_commits_are_unsigned_and_an_undo_reaches_the_box(user):
    repository(user)
    shell(user, "git config commit.gpgsign true; git config gpg.program false")
    box = Running(user, "--inputs", "live")
    box.sh("echo 2 > a.txt; git commit -qam box")
    wait_for(lambda: subjects(user) == ["box", "first"])
    box.motte("undo")
    wait_for(lambda: box.sh("git log --format=%s; cat a.txt") == "first\none\n")


def test_a_live_run_can_be_undone_after_a_kill_and_a_discard(user):
    box = Running(user, "--inputs", "live")
    box.sh("echo 1 > a; echo 1 > .envrc")
    wait_for((user.work / "a").exists)
    box.process.kill()
    box.process.wait()
    box.motte("discard")
    box.motte("undo")
    assert list(user.work.iterdir()) == []

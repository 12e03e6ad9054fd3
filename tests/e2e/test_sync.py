"""`motte apply` and `motte sync` on a box that is still running."""
import os
import signal

import pytest

from alongside import BOUNDARIES, Running, host_state, lines, subjects
from folders import assert_sound, changes, git, repository, shell


@pytest.mark.parametrize("boundary", BOUNDARIES)
def test_work_crosses_both_ways_again_and_again(user, boundary):
    repository(user, {"shared": lines(), "gone": "x\n", "d/old": "old\n"})
    box = Running(user, boundary=boundary)
    box.sh("sed -i 's/line 1$/line 1 changed/' shared; echo b > by-box; rm gone")
    assert box.pending() == 3
    box.motte("apply")
    assert (box.pending(), host_state(user)) == (0, box.state())

    box.sh("sed -i 's/line 1 changed/line 1/' shared; git add -A; git commit -qm box; echo w > wip")
    shell(user, "git checkout -q .; rm by-box; git mv d e; git commit -qm host; git tag v1")
    mine = git(user, "rev-parse", "HEAD")
    shell(user, "git rm -q gone; echo b > by-box; git reset -q")
    user.write("shared", lines(1, 7))
    assert "rebased" in box.motte("sync").stderr
    assert box.read("shared") == lines(7)
    assert box.sh("git log --format=%s; git rev-parse v1 HEAD~; ls e; git status --short") == \
        f"box\nhost\nfirst\n{mine}\n{mine}\nold\n M shared\n?? wip\n"
    shown = box.motte("diff").stdout
    assert "line 7 changed" not in shown and "e/old" not in shown and "+w" in shown
    assert "already has all" in box.motte("sync").stderr

    box.motte("apply")
    assert host_state(user) == box.state()
    box.sh("echo last > wip; git fsck --strict")
    box.end()
    assert [line.split()[-1] for line in box.motte("diff", "--stat").stdout.splitlines()] == ["wip"]
    assert {"by-box", "gone", "wip"} <= set(changes(user)) and "e/old" not in changes(user)
    box.motte("apply")
    assert (user.work / "wip").read_text() == "last\n"
    assert [event["action"] for event in user.events("workspace")] == ["sync"]
    assert_sound(user)


def test_apply_takes_the_moment_that_was_shown(user):
    box = Running(user)
    box.sh("echo shown > a; echo shown > CLAUDE.md")
    assert "+shown" in box.motte("diff").stdout
    box.sh("echo later > a; echo later > b; echo later > CLAUDE.md")
    assert "more changes since" in box.motte("apply").stderr
    box.motte("apply", "--sensitive")
    assert "newer than the last" in box.motte("apply", "--sensitive", status=125).stderr
    assert shell(user, "cat *") == "shown\nshown\n"
    assert "-shown\n+later" in box.motte("diff").stdout
    box.motte("apply", "--sensitive")
    assert shell(user, "cat *") == "later\n" * 3


def test_apply_is_of_one_moment_of_a_busy_box(user):
    user.write("count.py", """import itertools, os
for n in itertools.count():
    for name in [f"f{k:03}" for k in range(100)]:
        open("draft", "w").write(str(n))
        os.rename("draft", name)
    if n == 1:
        print(flush=True)""")
    user.start("python3 count.py")
    for _ in range(3):
        user.motte("apply", "last")
        rounds = [int(path.read_text()) for path in sorted(user.work.glob("f*"))]
        assert rounds == sorted(rounds, reverse=True) and rounds[0] - rounds[-1] <= 1


def test_undo_makes_them_pending_again(user):
    repository(user)
    box = Running(user)
    before = host_state(user)
    box.sh("echo 2 > a.txt; git commit -qam second")
    box.motte("apply")
    box.sh("echo 3 > b")
    box.motte("apply")
    user.motte("undo")
    assert box.pending() == 1
    box.motte("undo")
    assert host_state(user) == before
    assert "already has all" in box.motte("sync").stderr
    box.end()
    box.motte("apply")
    assert subjects(user) == ["second", "first"] and (user.work / "b").exists()


def test_an_undo_after_a_sync_or_the_end_loses_nothing(user):
    user.write("a", lines())
    box = Running(user)
    box.sh("sed -i 's/line 1$/& changed/' a")
    box.motte("apply")
    user.write("a", lines(1, 7))
    box.motte("sync")
    box.motte("undo")
    box.motte("sync")
    assert (box.read("a"), box.pending()) == (lines(1, 7), 1)
    box.motte("apply")
    box.end()
    assert f"{box.id}@end" in box.motte("undo").stderr and (user.work / "a").read_text() == lines(7)
    user.motte("apply", f"{box.id}@end")
    assert (user.work / "a").read_text() == lines(1, 7)


def test_a_conflict_between_commits_is_resolved_as_motte_says(user):
    repository(user)
    box = Running(user)
    box.sh("echo box > a.txt; git commit -qam box")
    shell(user, "echo host > a.txt; git commit -qam host")
    assert "--branch NAME" in box.motte("sync", status=125).stderr
    box.motte("apply", "--branch", "theirs")
    shell(user, "git merge theirs || :; echo both > a.txt; git commit -qam merged")
    box.motte("sync")
    assert box.state() == host_state(user)


def test_git_objects_carry_no_withheld_file(user):
    repository(user)
    user.write("hidden", "madeup\n")
    box = Running(user, "--hide", "hidden")
    shell(user, "mv hidden other; git add other")
    assert "hidden or has secrets" in box.motte("sync", status=125).stderr
    shell(user, "git reset -q; mv other hidden; echo KEY=madeup-0123456789abcdef > .env; "
                "git stash -qu -- .env")
    assert "hidden or has secrets" in box.motte("sync", status=125).stderr
    shell(user, "git stash drop -q; echo 1 > plain; git stash -qu -- plain")
    box.motte("sync")
    assert box.sh("git show stash^3:plain") == "1\n"


def test_a_conflict_syncs_nothing(user):
    repository(user, {"both": lines(), "other": "1\n"})
    box = Running(user)
    box.sh("sed -i 's/line 1$/by the box/' both")
    before = box.state()
    user.write("both", lines(1))
    user.write("other", "2\n")
    said = box.motte("sync", status=125).stderr
    assert "both: you and the box both changed it" in said and box.state() == before
    box.motte("sync", "--force")
    assert (box.read("both"), box.read("other")) == (lines(1), "2\n")
    saved = next(row for row in box.checkpoints() if row["paths"] == ["both"])
    box.motte("rewind", saved["number"])
    assert box.state() == before


def test_a_switch_of_branch_and_a_stash_arrive(user):
    repository(user)
    box = Running(user)
    shell(user, "git switch -qc topic; echo 2 > a.txt; git commit -qam topic; echo s > a.txt; "
                "git stash -q; echo n > new; git add new; git gc -q; git init -q inner; "
                "cd inner; echo i > i; git add i; git commit -qm inner")
    box.motte("sync")
    assert box.state() == host_state(user)
    assert box.sh("git fsck --strict 2>&1; git -C inner log --format=%s") == "inner\n"
    assert box.pending() == 0


def test_a_worktree_syncs_with_its_git_folder(user):
    main = user.home / "main"
    main.mkdir()
    repository(user, at=main)
    user.work.rmdir()
    git(user, "worktree", "add", "-b", "side", user.work, cwd=main)
    box = Running(user)
    shell(user, "echo 2 > a.txt; git commit -qam host")
    box.sh("echo b > b; git add b; git commit -qm box")
    box.motte("sync")
    box.motte("apply")
    assert subjects(user) == ["box", "host", "first"] and box.state() == host_state(user)


def test_a_box_on_a_layer_over_a_shared_mirror(user):
    repository(user, {"a": "1\n", "d/b": "1\n", "c": "1\n"})
    user.box()
    shell(user, "mv d ../away; echo 2 > a; echo 2 > new; git commit -qam second")
    box = Running(user)
    assert list(user.state.glob(f"runs/{box.id}/delta"))
    assert "already has all" in box.motte("sync").stderr
    shell(user, "mv ../away d; rm new c; git add -A; git commit -qm third")
    box.motte("sync")
    assert box.state() == host_state(user)


def test_git_at_work_in_the_box_is_not_disturbed(user):
    repository(user)
    box = Running(user)
    box.sh("touch .git/index.lock")
    shell(user, "echo 2 > a.txt; git commit -qam host")
    assert "git is at work in the box" in box.motte("sync", status=125).stderr
    assert box.sh("cat a.txt; rm .git/index.lock") == "one\n"
    box.motte("sync")
    assert box.state() == host_state(user)


def test_sync_follows_no_link_and_obeys_no_config_of_the_box(user):
    repository(user, {"d/file": "1\n"})
    outside = user.write("../outside/file", "mine\n")
    box = Running(user)
    box.sh(f"rm -r d; ln -s {outside.parent} d; git config core.fsmonitor 'touch {outside}.ran'; "
           f"git config core.worktree {outside.parent}")
    shell(user, "echo 2 > d/new; git add d; git commit -qm host")
    assert "d/new" in box.motte("sync", status=125).stderr
    box.sh("rm d; mkdir d")
    box.motte("sync")
    assert box.read("d/new") == "2\n" and os.listdir(outside.parent) == ["file"]


def test_secrets_and_hidden_files_stay_out(user):
    repository(user, {"a": "1\n", ".gitignore": ".env\n"})
    user.write("private/old", "madeup-old\n")
    value = {"TOKEN": "madeup-value-0123456789"}
    box = Running(user, "--hide", "private", "--hide", "*.sql", "--secret", "TOKEN@example.com",
                  env=value)
    user.write("private/new", "madeup-new\n")
    user.write("dump.sql", "madeup-dump\n")
    user.write(".env", "API_KEY=madeup-key-0123456789abcdef\nDEBUG=1\n")
    user.write("notes", f"it is {value['TOKEN']}\n")
    user.write("plain", "visible\n")
    box.motte("sync")
    seen = box.sh("grep -r . --exclude-dir=.git .")
    assert "madeup" not in seen and "DEBUG=1" in seen and "visible" in seen

    for path in "dump.sql", ".env", "notes":
        git(user, "add", "-f", path)
        assert "hidden or has secrets" in box.motte("sync", status=125).stderr
        git(user, "commit", "-m", "oops")
        assert "hidden or has secrets" in box.motte("sync", status=125).stderr
        git(user, "reset", "HEAD~")
    shell(user, "mv private renamed; git add plain; git commit -qm fine")
    box.motte("sync")
    seen = box.sh("grep -r . --exclude-dir=.git .; "
                  "git cat-file --batch-all-objects --batch | strings")
    assert "madeup" not in seen, seen
    assert "fine" in seen

    box.sh("echo ADDED=1 >> .env")
    box.motte("apply")
    assert (user.work / ".env").read_text() == \
        "API_KEY=madeup-key-0123456789abcdef\nDEBUG=1\nADDED=1\n"


def test_a_granted_path_in_the_workspace_is_left_alone(user):
    user.write("data/rows", "1\n")
    box = Running(user, "--write", "data")
    box.motte("checkpoint", "early")
    box.sh("echo 2 > data/rows; echo b > b")
    user.write("a", "a\n")
    box.motte("sync")
    box.motte("rewind", "early")
    box.sh("echo 3 >> data/rows")
    assert (user.work / "data/rows").read_text() == "2\n3\n" and box.sh("ls") == "data\n"


def test_a_hidden_folder_that_is_renamed_stays_out(user):
    user.write("private/key", "madeup\n")
    user.write("public/file", "visible\n")
    box = Running(user, "--hide", "private")
    shell(user, "mv private a; mv public b")
    box.motte("sync")
    assert box.sh("grep -r . .") == "./b/file:visible\n"


def test_commits_that_an_apply_rebased_are_known_afterwards(user):
    repository(user)
    box = Running(user)
    for turn in range(2):
        box.sh(f"echo {turn} >> b; git add b; git commit -qm box")
        shell(user, f"echo {turn} >> a.txt; git commit -qam host")
        box.motte("apply")
    box.motte("sync")
    assert subjects(user) == ["box", "host"] * 2 + ["first"] and box.state() == host_state(user)


def test_a_link_that_came_by_sync_makes_its_target_sensitive(user):
    user.write("notes.md", "1\n")
    box = Running(user)
    box.sh("echo 2 > notes.md")
    assert "sensitive" not in box.motte("diff").stdout
    (user.work / "CLAUDE.md").symlink_to("notes.md")
    box.motte("sync")
    assert "sensitive" in box.motte("diff").stdout


def test_a_suspended_run_is_still_open(user):
    box = Running(user)
    box.sh("echo 1 > a")
    assert box.pending() == 1
    os.kill(box.process.pid, signal.SIGSTOP)
    user.write("b", "2\n")
    box.motte("sync")
    box.motte("apply")
    os.kill(box.process.pid, signal.SIGCONT)
    assert box.state(False) == host_state(user, False)


@pytest.mark.parametrize("inputs", ["none", "read_only", "direct"])
def test_a_box_without_a_copy_is_refused(user, inputs):
    box = Running(user, "--inputs", inputs)
    for words in ["sync"], ["checkpoint"], ["rewind", "start"], ["apply"]:
        assert f"inputs: {inputs}" in box.motte(*words, status=125).stderr


@pytest.mark.parametrize("copy, is_seen",
                         [("copy", True), ("hidden.bak", False), (".hidden.swp", False)])
def test_a_committed_copy_of_a_hidden_file_stays_out_once_it_is_deleted(user, copy, is_seen):
    repository(user)
    user.write("hidden", "a made-up secret\n")
    box = Running(user, "--hide", "hidden")
    shell(user, f"cp hidden {copy}; git add {copy}; git commit -qm oops")
    if is_seen:
        box.motte("sync", status=125)
    shell(user, f"git rm -q {copy}; git commit -qm gone")
    assert "hidden or has secrets" in box.motte("sync", status=125).stderr
    shell(user, "git reset -q --hard HEAD~2; echo 1 > a.txt.bak; "
                "git add a.txt.bak; git commit -qm plain")
    box.motte("sync")
    assert box.sh("git show HEAD:a.txt.bak") == "1\n"


@pytest.mark.parametrize("rewinds", [False, True])
@pytest.mark.parametrize("work",
                         ["git commit -qam box", "git add a", "sed -i 's/line 1$/& changed/' a"])
def test_going_back_takes_out_applied_work_and_keeps_a_synced_edit(user, work, rewinds):
    repository(user, {"a": lines()})
    box = Running(user)
    name = box.motte("checkpoint", "one").stdout.strip()
    user.write("a", lines(7))
    box.motte("sync")
    box.sh(work)
    box.motte("apply")
    if rewinds:
        box.motte("rewind", "one")
        box.end()
    user.motte("apply", box.id if rewinds else name)
    assert (user.work / "a").read_text() == lines(7) and subjects(user) == ["first"]
    assert shell(user, "git status --short") == " M a\n"

"""`inputs: live`: a copy that is kept in step with the user's folder."""
import contextlib

import pytest

from alongside import BOUNDARIES, Running, host_state, lines, subjects, texts
from conftest import MOTTE, need, wait_for
from folders import assert_sound, changes, git, repository, shell


def live(user, *flags, **options):
    return Running(user, "--inputs", "live", *flags, **options)


def converge(user, box, with_git=True):
    """Waits without a command that would itself make the two sides exchange their changes."""
    def agree():
        with contextlib.suppress(AssertionError):  # a file went while it was being listed
            return box.state(with_git) == host_state(user, with_git)
    with contextlib.suppress(AssertionError):
        return wait_for(agree)
    assert box.state(with_git) == host_state(user, with_git), box.motte("log", "--notices").stdout


def settle(box):
    box.motte("checkpoint")


@pytest.mark.parametrize("boundary", BOUNDARIES)
def test_edits_and_commits_cross_and_undo_takes_all_back(user, boundary):
    repository(user, {"a": lines(), "d/e/f": "f\n", ".gitignore": "build\n"})
    before = host_state(user)
    box = live(user, boundary=boundary)
    box.sh("sed -i 's/line 1$/line 1 changed/' a; mv d moved; mkdir build; echo o > build/out; "
           "git add -A; git commit -qm box")
    converge(user, box)
    assert subjects(user) == ["box", "first"] and (user.work / "build/out").exists()
    user.write("a", lines(1, 7))
    user.write("mine/deep/file", "m\n")
    converge(user, box)
    box.sh("echo last > last")
    assert "motte undo" in box.end() and (user.work / "last").exists()
    shown = box.motte("diff").stdout
    assert "-line 1\n+line 1 changed" in shown and "+line 7" not in shown and "mine" not in shown
    assert {"a", "last"} <= set(changes(user)) and user.runs()[0]["pending"] == 0

    user.motte("undo")
    assert (user.work / "a").read_text() == lines(7)
    shell(user, "git checkout -q a; rm -r mine")
    assert host_state(user) == before
    assert "no apply to undo" in box.motte("undo", status=125).stderr
    assert_sound(user)


def test_a_short_run_lands_all_at_its_end(user):
    repository(user)
    user.sh("echo 2 > a.txt; git commit -qam box", "--inputs", "live")
    assert subjects(user) == ["box", "first"] and git(user, "status", "--short") == ""


def test_both_commit_and_the_users_commit_keeps_its_id(user):
    repository(user, {"a": "1\n", "b": "1\n"})
    box = live(user)
    for turn in range(3):
        with box.held():
            shell(user, f"echo {turn} >> a; git commit -qam host")
            box.sh(f"echo {turn} >> b; git commit -qam box")
            mine = git(user, "rev-parse", "HEAD")
        converge(user, box)
        git(user, "merge-base", "--is-ancestor", mine, "HEAD")
    assert sorted(subjects(user)) == ["box"] * 3 + ["first"] + ["host"] * 3
    assert git(user, "status", "--short") == ""


def test_sensitive_changes_wait(user):
    repository(user, {"a": "1\n", "CLAUDE.md": "mine\n"})
    config = (user.work / ".git/config").read_text()
    box = live(user)
    box.sh("echo evil > CLAUDE.md; git commit -qam evil; echo evil > .git/hooks/pre-commit; "
           "git config core.pager evil; mkdir .vscode; echo evil > .vscode/tasks.json; echo 2 > a")
    wait_for(lambda: (user.work / "a").read_text() == "2\n")
    settle(box)
    assert "evil" not in shell(user, "git log; cat .git/config CLAUDE.md; "
                                     "ls .git/hooks/pre-commit* "
                               "| xargs cat") and not (user.work / ".vscode").exists()
    assert (user.work / ".git/config").read_text() == config
    done, waiting = box.motte("diff").stdout.split("waiting for")
    assert "+2" in done and "evil" not in done and "+evil" in waiting
    box.motte("apply", "--sensitive")
    assert subjects(user) == ["evil", "first"] and (user.work / ".git/hooks/pre-commit").exists()
    box.sh("echo again > CLAUDE.md")
    assert "CLAUDE.md" in box.end() and (user.work / "CLAUDE.md").read_text() == "evil\n"
    box.motte("apply", "--sensitive")
    box.motte("undo")
    assert texts(user) == {"a": b"1\n", "CLAUDE.md": b"mine\n"} and subjects(user) == ["first"]


def test_git_behaves_as_outside(user):
    repository(user, {"CLAUDE.md": "one\n"})
    shell(user, """git switch -qc other; echo two > CLAUDE.md; git commit -qam two
        git switch -q main; git clone -q . ../theirs; cd ../theirs; echo theirs > CLAUDE.md
        git commit -qam theirs; git push -q origin HEAD:refs/remotes/origin/theirs""")
    box = live(user)
    box.sh("git branch -q --track t main; git switch -q other; git branch -m t renamed; git gc -q")
    converge(user, box)
    settle(box)
    assert git(user, "config", "branch.renamed.merge") == "refs/heads/main"
    assert (user.work / "CLAUDE.md").read_text() == "two\n"

    box.sh("git branch --no-track fetched origin/theirs")
    converge(user, box)
    box.end()
    box = live(user)  # whose mirror has that branch
    box.sh("git switch -q fetched; git config branch.main.remote ./elsewhere")
    settle(box)
    assert git(user, "branch", "--show-current") == "other" and texts(user)["CLAUDE.md"] == b"two\n"
    assert "elsewhere" not in (user.work / ".git/config").read_text()


def test_a_file_that_both_changed_is_merged_or_waits(user):
    user.write("merges", lines())
    user.write("waits", "old\n")
    box = live(user)
    settle(box)
    with box.held():
        box.sh("sed -i 's/line 1$/line 1 changed/' merges; echo box > waits; echo 1 > other")
        user.write("merges", lines(7))
        user.write("waits", "host\n")
    settle(box)
    assert texts(user) == {"merges": lines(1, 7).encode(), "waits": b"host\n", "other": b"1\n"}
    assert (box.read("merges"), box.read("waits")) == (lines(1, 7), "box\n")
    assert "--merge" in box.motte("apply", status=125).stderr
    box.motte("apply", "--merge")
    converge(user, box, False)
    assert "host\n=======\nbox\n" in box.read("waits")


def test_a_file_that_is_open_for_writing_waits_until_it_is_closed(user):
    path = user.write("log", "old\n")
    box = live(user)
    with open(path, "a"):
        box.sh("echo new > log")
        settle(box)
        assert path.read_text() == "old\n"
        wait_for(lambda: "open for writing" in box.motte("log", "--notices").stdout)
    wait_for(lambda: path.read_text() == "new\n")


@pytest.mark.ordinary
def test_changes_cross_without_inotify(user):
    """The limit is set in a user namespace of the test's own."""
    user.program = str(user.write(user.top / "limited", f"""#!/bin/sh
        exec unshare --map-current-user --keep-caps sh -c \\
            'echo 0 > /proc/sys/user/max_inotify_instances && exec setpriv --inh-caps -all \\
             --ambient-caps -all {user.program} "$@"' - "$@"
        """, 0o755))
    process = user.start("echo; read _; echo 1 > a; until test -e b; do sleep .05; done",
                         "--inputs", "live")
    user.program = MOTTE
    wait_for(lambda: "inotify" in user.motte("log", "last", "--notices").stdout)
    print(file=process.stdin, flush=True)
    wait_for((user.work / "a").exists)
    user.write("b")
    assert process.wait(60) == 0


def test_hidden_files_stay_out_however_they_are_saved(user):
    user.write("conf/token", "madeup-1\n")
    user.write(".env", "API_KEY=madeup-0123456789abcdef\n")
    box = live(user, "--hide", "token")
    box.sh("(while :; do grep -rhE 'madeup|visible' . >> /tmp/seen || :; done) >/dev/null 2>&1 &")
    settle(box)
    user.host(need("vim"), "-es", "-u", "NONE", "-c", "set backup",
              "-c", "s/1/2/", "-c", "wq", "conf/token")
    shell(user, "sed -i s/madeup/madeup-3/ conf/token .env; cp conf/token conf/.token.swp; "
                "cp conf/token conf/token.~1~; "
                "cp conf/token conf/tmpXYZ; sleep .1; mv conf/tmpXYZ conf/token; sleep .1")
    settle(box)
    shell(user, "mv conf/token conf/renamed; echo visible > conf/plain")
    wait_for(lambda: box.read("/tmp/seen"))
    box.motte("sync")
    assert box.sh("sort -u /tmp/seen; ls -A conf") == "visible\nplain\n"


def test_the_box_cannot_destroy_what_it_cannot_see(user):
    user.write("private/key", "madeup\n")
    env = user.write(".env", "API_KEY=madeup-0123456789abcdef\nDEBUG=0\n")
    box = live(user, "--hide", "private")
    box.sh("sed -i s/DEBUG=0/DEBUG=1/ .env")
    wait_for(lambda: env.read_text() == "API_KEY=madeup-0123456789abcdef\nDEBUG=1\n")
    box.sh("mkdir private; echo box > private/key; sed -i s/KEY=.*/KEY=mine/ .env")
    settle(box)
    box.sh("rm -rf private .env")
    box.end()
    assert texts(user) == {"private/key": b"madeup\n",
                           ".env": b"API_KEY=madeup-0123456789abcdef\nDEBUG=1\n"}


def test_the_boxs_own_secrets_stay_as_it_wrote_them(user):
    box = live(user)
    for value in "first-0123456789abcdef", "second-0123456789abcdef":
        box.sh(f"echo API_KEY={value} > .env")
        converge(user, box, False)
        box.motte("sync")
        assert box.read(".env") == f"API_KEY={value}\n"


@pytest.mark.parametrize("mode", ["0", "644"])
def test_a_folder_that_the_box_locks_is_not_deleted(user, mode):
    box = live(user)
    box.sh("mkdir d; echo 1 > d/f")
    converge(user, box, False)
    box.sh(f"chmod {mode} d")
    settle(box)
    (user.work / "d").chmod(0o755)
    assert texts(user) == {"d/f": b"1\n"}
    box.sh("chmod 755 d")
    settle(box)
    assert texts(user) == {"d/f": b"1\n"} and box.read("d/f") == "1\n"


def test_a_rewind_reaches_the_folder_and_keeps_the_users_edits(user):
    repository(user)
    box = live(user)
    box.sh("echo 2 > a.txt; echo b > b; git add .; git commit -qm box")
    user.write("mine", "m\n")
    converge(user, box)
    box.motte("rewind", "start")
    converge(user, box)
    assert texts(user) == {"a.txt": b"one\n", "mine": b"m\n"} and subjects(user) == ["first"]


def test_undo_refuses_a_commit_on_top_until_it_may_leave_git_alone(user):
    repository(user, {"a": "1\n", "b": "1\n"})
    box = live(user)
    box.sh("echo box >> a; git commit -qam box")
    converge(user, box)
    shell(user, "echo host >> b; git commit -qam host; echo staged >> b; git add b")
    converge(user, box)
    box.end()
    before = host_state(user)
    assert "--merge" in user.motte("undo", status=125).stderr and host_state(user) == before
    assert "left as they are" in user.motte("undo", "--merge").stderr
    assert subjects(user) == ["host", "box", "first"] and texts(user)["a"] == b"1\n"
    assert shell(user, "git status --short") == " M a\nM  b\n"


@pytest.mark.parametrize("away, back", [("git switch -q other", "git switch -q main"),
                                        ("git stash -q", "git stash pop -q")])
def test_the_boxs_work_stays_listed_whatever_the_user_does(user, away, back):
    repository(user, {"a": lines(), "b": lines()})
    git(user, "branch", "other")
    before = host_state(user)
    box = live(user)
    box.sh("sed -i 's/line 1$/line 1 changed/' a; git commit -qam box; echo box >> b")
    for script in "true", away, back:
        shell(user, script)
        converge(user, box)
    shown = box.motte("diff").stdout
    assert "+line 1 changed" in shown and "+box" in shown
    box.motte("undo")
    assert host_state(user) == before


def test_an_edit_of_the_boxs_line_hides_nothing_and_is_never_undone(user):
    user.write("a", lines())
    box = live(user)
    box.sh("sed -i 's/line [17]$/& changed/' a; seq 9 > new")
    converge(user, box, False)
    shell(user, "sed -i 's/line 1 changed/mine/' a; echo mine >> new")
    converge(user, box, False)
    assert "+line 7 changed" in box.motte("diff").stdout
    assert "nothing was undone" in box.motte("undo", status=125).stderr
    box.sh("echo more >> new")
    converge(user, box, False)
    assert "changed new by turns" in box.motte("undo", status=125).stderr
    box.motte("undo", "--merge")
    left = texts(user)
    assert b"mine" in left["a"] and b"7 changed" not in left["a"] and b"mine" in left["new"]


def test_a_checkpoint_gives_its_state_after_all_has_crossed(user):
    box = live(user)
    box.sh("echo good > x")
    name = box.motte("checkpoint", "one").stdout.strip()
    box.sh("echo broken > x; echo y > y")
    user.write("mine", "m\n")
    converge(user, box, False)
    assert user.sh("cat *", "--from", name).stdout == "m\ngood\n"
    assert "motte rewind" in user.motte("apply", name, status=125).stderr
    box.end()
    user.motte("apply", name)
    assert texts(user) == {"x": b"good\n", "mine": b"m\n"}


def test_a_rewind_takes_the_boxs_work_out_of_the_users_files(user):
    repository(user, {"a": lines(), "b": "1\n"})
    box = live(user)
    box.motte("checkpoint", "early")
    box.sh("mkdir d; echo box > d/box; git add d; git commit -qm box")
    converge(user, box)
    shell(user, "echo staged > b; git add b; echo later > b; echo n > notes; echo m > d/mine")
    user.write("a", lines(7))
    converge(user, box)
    box.sh("echo junk > a; rm notes")
    converge(user, box)
    assert "only the files went back" in box.motte("rewind", "early").stderr
    converge(user, box)
    assert texts(user) == {"a": lines(7).encode(), "b": b"later\n", "notes": b"n\n",
                           "d/mine": b"m\n"}
    assert git(user, "show", ":b") == "staged"


def test_apply_refuses_what_the_last_diff_did_not_show(user):
    box = live(user)
    box.sh("echo bad > CLAUDE.md")
    box.motte("diff")
    box.sh("rm CLAUDE.md; echo good > AGENTS.md")
    assert "newer than the last" in box.motte("apply", "--sensitive", status=125).stderr
    box.motte("diff")
    box.sh("echo 1 > plain")
    box.motte("apply", "--sensitive")
    assert set(texts(user)) == {"AGENTS.md", "plain"}


def test_a_folder_that_is_made_again_is_followed(user):
    box = live(user)
    box.sh("mkdir out")
    settle(box)
    box.sh("rm -r out; mkdir out")
    settle(box)
    user.write("out/mine", "m\n")
    converge(user, box, False)
    box.sh("echo 1 > out/box")
    converge(user, box, False)
    assert set(texts(user)) == {"out/mine", "out/box"}


def test_orig_head_carries_no_commit_past_the_checks(user):
    repository(user)
    user.write("hidden", "madeup\n")
    box = live(user, "--hide", "hidden")
    box.sh("""blob=$(echo evil | git hash-object -w --stdin)
        tree=$(printf '100644 blob %s\\t.envrc\\n' $blob | git mktree)
        git update-ref ORIG_HEAD $(git commit-tree -m evil $tree); git branch plain""")
    settle(box)
    box.sh("git branch evil ORIG_HEAD")
    settle(box)
    assert git(user, "branch", "--format=%(refname:short)").split() == ["main", "plain"]
    box.sh("git branch -qD evil")
    shell(user, "git add hidden; git commit -qm oops; git reset -q HEAD~")
    settle(box)
    git(user, "branch", "keep", "ORIG_HEAD")
    assert "hidden or has secrets" in box.motte("sync", status=125).stderr


def test_the_box_cannot_arrange_to_get_later_secrets(user):
    repository(user)
    box = live(user, "--hide", "private", "--hide", "conf/token")
    box.sh("mkdir pub; ln -s pub private; ln -s pub conf; ln -s notes .env.local; ln -s pub plain; "
           "echo API_TOKEN= > .env; git add -f .env")
    settle(box)
    assert [path.name for path in user.work.iterdir() if path.is_symlink()] == ["plain"]
    user.write(".env", "API_TOKEN=madeup-0123456789abcdef\n")
    wait_for(lambda: "motte-placeholder" in box.read(".env"))
    shell(user, "cp .env saved; echo visible > other")
    wait_for(lambda: box.read("other"))
    box.motte("sync", status=None)
    assert "madeup" not in box.sh("grep -r . --exclude-dir=.git .")


def test_a_run_that_is_never_quiet_takes_checkpoints(user):
    box = live(user)
    box.sh("truncate -s 200M big; (while :; do date +%N | dd of=big conv=notrunc; sleep .05; done) "
           ">/dev/null 2>&1 &")
    wait_for(lambda: len(box.checkpoints()) > 1)


def test_a_fetch_does_not_keep_undo_from_the_commits(user):
    repository(user)
    box = live(user)
    box.sh("echo 2 > a.txt; git commit -qam box")
    converge(user, box)
    git(user, "update-ref", "refs/remotes/origin/main", "HEAD~")
    converge(user, box)
    box.motte("undo")
    converge(user, box)
    assert subjects(user) == ["first"] == subjects(user, "origin/main")


def test_a_clone_that_the_user_removes_leaves_the_box(user):
    repository(user)
    box = live(user)
    git(user, "clone", ".", "nested")
    wait_for(lambda: box.sh("git -C nested log --format=%s 2>&1 || :; ls nested 2>&1 || :")
             == "first\na.txt\n")
    settle(box)
    with box.held():
        shell(user, "rm -rf nested")
    wait_for(lambda: box.sh("ls") == "a.txt\n")
    assert box.pending() == 0


def test_a_notice_comes_while_the_box_is_busy(user):
    box = live(user)
    box.sh("echo x > CLAUDE.md; (while :; do date +%N > log; sleep .1; done) >/dev/null 2>&1 &")
    wait_for(lambda: "CLAUDE.md" in box.motte("log", "--notices").stdout)


def test_undo_refuses_to_lose_later_work(user):
    repository(user)
    user.sh("echo 2 > a.txt; git commit -qam box", "--inputs", "live")
    shell(user, "echo 3 > a.txt; git commit -qam host")
    assert "nothing was undone" in user.motte("undo", status=125).stderr
    shell(user, "git reset -q --hard HEAD~")
    user.motte("undo")
    assert subjects(user) == ["first"]


def by_turns(user, box, *scripts):
    """A script that starts with "box:" runs there."""
    for script in scripts:
        box.sh(script[4:]) if script.startswith("box:") else shell(user, script)
        converge(user, box)


@pytest.mark.parametrize("staging", ["git add -A", "git commit -qam box"])
def test_undo_keeps_the_users_edit_that_the_box_staged(user, staging):
    repository(user, {"a": lines()})
    box = live(user)
    by_turns(user, box, "box:sed -i 's/line 1$/& changed/' a",
             "sed -i 's/line 7$/& changed/' a", f"box:{staging}")
    box.motte("undo")
    assert texts(user)["a"].decode() == lines(7) and shell(user, "git status --short") == " M a\n"


@pytest.mark.parametrize("back", [["undo", "--merge"], ["rewind", "stashed"]])
def test_a_stash_that_the_box_popped_comes_back(user, back):
    repository(user, {"a": "1\n", "b": "1\n"})
    box = live(user)
    by_turns(user, box, "echo mine >> a; git stash -q")
    box.motte("checkpoint", "stashed")
    by_turns(user, box, "box:git stash pop -q; echo n > n; git add n; git commit -qm n n",
             "echo u >> b; git commit -qm u b")
    box.motte(*back)
    converge(user, box)
    assert "+mine" in shell(user, "git stash show -p") and subjects(user) == ["u", "n", "first"]


def test_undo_keeps_the_boxs_stash_of_the_users_edit(user):
    repository(user, {"b": "1\n"})
    box = live(user)
    by_turns(user, box, "box:echo box >> b", "echo mine >> b", "box:git stash -q")
    box.motte("undo", "--merge")
    assert "+mine" in shell(user, "git stash show -p")


def test_work_that_was_stashed_while_the_box_went_on_is_undone(user):
    repository(user, {"a": lines()})
    box = live(user)
    by_turns(user, box, "box:sed -i 's/line 1$/& changed/' a", "git stash -q",
             "box:sed -i 's/line 7$/& changed/' a", "git add a; git stash pop -q")
    assert all(f"+line {n} changed" in box.motte("diff").stdout for n in (1, 7))
    box.motte("undo")
    assert texts(user)["a"].decode() == lines()


def test_undo_does_not_forget_the_boxs_switch_of_branch(user):
    repository(user)
    shell(user, "git switch -qc other; echo o > o; git add o; git commit -qm o; git switch -q main")
    box = live(user)
    by_turns(user, box, "box:git switch -q other", "git tag t", "box:echo n > n; git add n")
    assert "HEAD" in box.motte("undo", status=125).stderr
    by_turns(user, box, "git switch -q main")
    box.motte("undo", "--merge")
    assert "n" not in texts(user)


def test_a_rewind_leaves_the_remote_branches(user):
    repository(user)
    box = live(user)
    box.motte("checkpoint", "one")
    by_turns(user, box, "box:echo 2 > a.txt; git commit -qam box",
             "git update-ref refs/remotes/origin/new HEAD")
    box.motte("rewind", "one")
    converge(user, box)
    assert subjects(user) == ["first"]
    assert box.sh("git log --format=%s origin/new") == "box\nfirst\n"


def test_undo_after_the_end_takes_the_latest_step_and_can_be_redone(user):
    repository(user)
    box = live(user)
    by_turns(user, box, "box:echo 1 > x")
    box.motte("checkpoint", "one")
    by_turns(user, box, "box:echo 2 > x; git add x; git commit -qm box")
    box.end()
    last = host_state(user)
    user.motte("apply", f"{box.id}@one")
    assert texts(user)["x"] == b"1\n"
    box.motte("undo")
    assert host_state(user) == last
    box.motte("undo")
    assert "x" not in texts(user) and subjects(user) == ["first"]
    user.motte("apply", f"{box.id}@end")
    assert host_state(user) == last

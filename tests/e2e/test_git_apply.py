"""A box's commits meet a repository in which the user has gone on working."""
import os
import re

import pytest
from conftest import MOTTE, need
from folders import (assert_sound, changes, everything, git, pending, repository, sensitive, shell,
                     snapshot)
from gits import current_git
from services import account
from test_git import COMMIT, worktree

LINES = "".join(f"{number}\n" for number in range(1, 10))
FIX = "sed -i s/2/box/ text; echo new > new; git add .; git commit -qm box"


def subjects(user, *words, **options):
    return git(user, "log", "--format=%s", *words, **options).split("\n")


def status(user, **options):
    return user.host("git", "status", "--porcelain", **options).stdout


@pytest.fixture(params=["plain", "worktree", "reftable", "sha256"])
def project(user, request):
    if request.param == "reftable":
        current_git(user)
        user.env["GIT_DEFAULT_REF_FORMAT"] = "reftable"
    if request.param == "sha256":
        user.env["GIT_DEFAULT_HASH"] = "sha256"
    at = user.home / "main" if request.param == "worktree" else user.work
    repository(user, {"text": LINES, "other": "other\n"}, at)
    if request.param == "worktree":
        shell(user, f"git checkout -qb parked; git worktree add -q {user.work} main", cwd=at)
    return user


@pytest.mark.parametrize("host, left", [
    ("", ""),
    ("echo mine > other; git add other", "M  other\n"),
    ("sed -i s/8/mine/ text; git add text", "M  text\n"),
    ("sed -i s/8/mine/ text", " M text\n"),
    ("sed -i s/8/mine/ text; git commit -qam mine", ""),
    ("sed -i s/8/mine/ text; git stash -q", ""),
    ("git commit -q --amend -m amended; git reflog expire --expire=now --all;"
     "git gc -q --prune=now", ""),
])
def test_whatever_the_user_did_their_next_commit_reverts_nothing(project, host, left):
    project.sh(FIX)
    shell(project, host)
    before = everything(project)
    project.motte("apply", "last")
    assert status(project) == left and subjects(project)[0] == "box" and pending(project) == [0]
    is_mine = "s/8" in host and "stash" not in host
    assert ("mine" in (project.work / "text").read_text()) == is_mine
    after = everything(project)
    project.motte("undo")
    assert everything(project) == before
    project.motte("apply", "last")
    assert everything(project) == after
    git(project, "commit", "--allow-empty", "-am", "next")
    assert "box" in git(project, "show", "HEAD:text") and git(project, "show", "HEAD:new") == "new"
    assert_sound(project)


@pytest.mark.parametrize("put_away", ["git stash -qu", "git checkout -q .; git clean -fq",
                                      "git reset -q --hard; git clean -fq"])
@pytest.mark.parametrize("staged", [False, True])
def test_the_users_work_that_the_box_committed_arrives_though_they_put_it_away(user, put_away,
                                                                               staged):
    repository(user)
    shell(user, "echo dirty >> a.txt; echo new > new" + ("; git add ." if staged else ""))
    user.sh("git add .; git commit -qm box")
    shell(user, put_away)
    user.motte("apply", "last")
    assert status(user) == "" and (user.work / "a.txt").read_text() == "one\ndirty\n"


def test_staged_changes_stashes_and_tags_come_over(project):
    shell(project, "echo first >> other; git stash -q")
    seen = project.sh("""set -e; git stash pop -q; git stash -qm again; git tag light
        git tag -am note heavy; echo staged >> text; git add text; echo more >> text
        git rm -q --cached other; touch intent; git add -N intent""")
    shell(project, "echo mine > mine; git stash -qum mine")
    shown = project.motte("diff", "last").stdout
    assert "in the index: modified text (differs from the file)" in shown and "    note" in shown
    assert re.search("dropped .* WIP on main", shown), seen.stderr
    project.motte("apply", "last")
    assert status(project) == "D  other\nMM text\n?? intent\n?? other\n"
    assert git(project, "stash", "list", "--format=%gs") == "On main: again\nOn main: mine"
    assert git(project, "cat-file", "-t", "heavy") == "tag" and "light" in git(project, "tag")
    assert_sound(project)


def test_a_stopped_rebase_comes_over(project):
    shell(project, "git checkout -qb side; echo side > other; git commit -qam side; git checkout -")
    project.sh("echo box > other; git commit -qam box; touch z; git add z; git commit -qm z;"
               "git rebase side", status=1)
    project.motte("apply", "last", status=125)
    project.motte("apply", "last", "--sensitive")
    assert status(project) == "UU other\n"
    shell(project, "echo both > other; git add other; GIT_EDITOR=true git rebase --continue")
    assert subjects(project) == ["z", "box", "side", "first"]
    assert git(project, "branch", "--show-current") == "main"


def test_commits_and_what_is_staged_can_be_gone_on_from(project):
    project.sh(f"{FIX}; echo stashed > new; git stash -q; echo staged > other; git add other")
    shell(project, "sed -i s/8/mine/ text; git commit -qam mine")
    look = "git log --format=%s; git status --porcelain; git stash list --format=%gs; cat text"
    inside = project.sh(f"git fsck --no-dangling && {look}", "--from", "last").stdout
    assert inside.startswith("box\nmine\nfirst\nM  other\nWIP on main")
    project.motte("apply", "last")
    assert shell(project, look) == inside and pending(project) == [0, 0]


def test_both_committed_and_the_advice_on_their_conflict_works(project):
    project.sh(f"{FIX}; touch loose")
    shell(project, "sed -i s/2/mine/ text; git commit -qam mine")
    before = everything(project)
    said = project.motte("apply", "last", status=125).stderr
    assert everything(project) == before and "both changed text" in said and "--merge" not in said
    project.motte(*re.search("`motte (apply .* --branch NAME)`", said)[1].split())
    assert "CONFLICT" in git(project, "merge", "NAME", status=1) and pending(project) == [0]
    assert (project.work / "loose").exists()


@pytest.mark.parametrize("script, why", [
    ("git checkout -qb x; touch x; git add x; git commit -qm x; git checkout -q -;"
     "git merge -q --no-ff -m merge x", "include a merge"),
    ("git commit -q --amend -m rewritten", "rewrote or dropped"),
    (f"{COMMIT}; git update-ref refs/remotes/origin/main HEAD", "exist elsewhere"),
])
def test_only_a_plain_line_of_the_boxs_own_commits_is_rebased(user, script, why):
    repository(user)
    user.sh(script)
    git(user, "commit", "--allow-empty", "-m", "mine")
    before = everything(user)
    assert why in user.motte("apply", "last", status=125).stderr and everything(user) == before


def test_commits_that_the_user_dropped_do_not_come_back(user):
    repository(user)
    shell(user, "touch dropped; git add .; git commit -qm dropped")
    user.sh(COMMIT)
    git(user, "reset", "--hard", "HEAD~")
    user.motte("apply", "last")
    assert subjects(user) == ["second", "first"] and status(user) == ""


def test_after_a_switch_the_branch_arrives_and_the_rest_waits_for_it(project):
    project.sh(f"{FIX}; echo loose >> new")
    git(project, "checkout", "-b", "elsewhere")
    files = snapshot(project.work)
    assert "not committed in the box: new" in project.motte("apply", "last").stderr
    assert snapshot(project.work) == files and status(project) == ""
    assert subjects(project, "main") == ["box", "first"]
    git(project, "checkout", "main")
    project.motte("apply", "last")
    assert status(project) == " M new\n" and pending(project) == [0]


@pytest.mark.parametrize("host", ["git checkout -q dev", "git worktree add -q ../dev dev",
                                  "git checkout -q dev; GIT_EDITOR='sed -i 1ibreak' git rebase -qi "
                                  "--root"])
def test_a_branch_never_moves_under_a_checkout_that_cannot_follow(user, host):
    repository(user)
    git(user, "branch", "dev")
    user.sh(f"git checkout -q dev; {COMMIT}; git checkout -q main")
    shell(user, host)
    assert "checked out in" in user.motte("apply", "last", "--force", status=125).stderr
    assert subjects(user, "dev") == ["first"]
    user.motte("apply", "last", "--branch", "box")
    assert subjects(user, "box-dev") == ["second", "first"]


def test_the_branch_of_the_main_worktree_does_not_move_under_it(user):
    main = worktree(user)
    user.sh(f"{COMMIT}; git update-ref refs/heads/main HEAD")
    assert f"checked out in {main}" in user.motte("apply", "last", status=125).stderr
    git(user, "checkout", "--detach", cwd=main)
    user.motte("apply", "last")


def test_three_runs_with_branches_of_their_own_all_apply(project):
    for name in "abc":
        project.sh(f"git checkout -qb {name}; echo {name} > text; git commit -qam {name}")
    for run in reversed(project.runs()):
        project.motte("apply", run["id"])
    assert [git(project, "show", f"{name}:text") for name in "abc"] == list("abc")
    assert status(project) == "" and pending(project) == [0, 0, 0]
    assert git(project, "branch", "--show-current") == "a"


def test_a_branch_arrives_alone_if_the_users_edits_are_in_its_way(user):
    repository(user)
    user.sh(f"git checkout -qb topic; {COMMIT}")
    user.write("a.txt", "one\nmine\n")
    user.motte("apply", "last")
    assert git(user, "branch", "--show-current") == "main" and status(user) == " M a.txt\n"
    assert subjects(user, "topic") == ["second", "first"] and pending(user) == [0]


@pytest.mark.parametrize("commits", [False, True])
def test_branch_takes_all_of_the_work_and_leaves_the_checkout_alone(project, commits):
    project.sh((f"{FIX}; " if commits else "")
               + "rm other; mkdir d; echo loose > d/f; ln -s d link")
    shell(project, "echo mine > text; git commit -qam mine; echo staged > other; git add other")
    before = everything(project)
    project.motte("apply", "last", "--branch", "main", status=125)
    project.motte("apply", "last", "--branch", "a..b", status=125)
    project.motte("apply", "last", "--branch", "work")
    assert subjects(project, "work")[1:] == ["box"] * commits + ["first"]
    assert git(project, "show", "--format=", "--name-status", "work") == "A\td/f\nA\tlink\nD\tother"
    assert snapshot(project.work) == before[0] and status(project) == "M  other\n"
    assert pending(project) == [0]
    assert_sound(project)
    project.motte("undo")
    assert everything(project) == before


def test_branch_needs_the_flag_for_sensitive_files_and_a_repository(user):
    user.sh("touch a")
    assert "git repository" in user.motte("apply", "last", "--branch", "b", status=125).stderr
    repository(user)
    user.sh("touch .envrc plain")
    user.motte("apply", "last", "--branch", "b", status=125)
    assert git(user, "branch") == "* main"
    user.motte("apply", "last", "--branch", "b", "--sensitive")
    assert git(user, "ls-tree", "--name-only", "b") == ".envrc\na.txt\nplain"


def test_the_diff_shows_every_new_commit_and_names_every_ref(user):
    repository(user)
    shell(user, "git checkout -qb unmerged; git commit -q --allow-empty -m 'only here';"
          "git checkout -q -; for i in $(seq 30); do git tag t$i; done")
    old = git(user, "rev-parse", "main", "unmerged").split()
    new = user.sh(f"""git branch -qD unmerged; git tag -d $(git tag) > /dev/null
        git checkout -qb side; echo hidden > b; git add b; git commit -qm add
        git rm -q b; git commit -qm remove; git checkout -q main; {COMMIT}
        git merge -q --no-commit --no-ff side; echo evil > c; git add c; git commit -qm merge
        git rev-parse main side""").stdout.split()
    shown = user.motte("diff", "last").stdout
    for part in [f"main ({old[0]} -> {new[0]})", f"side (none -> {new[1]})",
                 f"unmerged ({old[1]} -> none)", f"no longer on any branch: {old[1]} only here",
                 "+hidden", "-hidden", "+evil", *[f"tags/t{i} (" for i in range(1, 31)]]:
        assert part in shown
    assert shown.count("+two") == 1 and "..." not in shown
    assert user.motte("diff", "last", "--stat").stdout.count("\ncommit ") == 4
    user.host("git", "apply", input=user.motte("diff", "last", "--raw").stdout)
    assert (user.work / "c").read_text() == "evil\n"


@pytest.mark.parametrize("script", [
    "git commit -qm add", "git commit -qm add; git rm -q .envrc; git commit -qm remove",
    "git checkout -qb side; git commit -qm add; git checkout -q main", "git stash -q",
    "git commit -qm add; git tag only; git reset -q --hard HEAD~",
    "git commit -qm add; git rev-parse HEAD > /tmp/id; git reset -q --hard HEAD~;"
    "cp /tmp/id .git/MERGE_HEAD",
    "rm .envrc",
])
def test_a_sensitive_file_in_gits_data_needs_the_flag(user, script):
    repository(user)
    before = everything(user)
    user.sh(rf"printf 'run\0this' > .envrc; git add .envrc; {script}")
    assert r"+run\x00this" in user.motte("diff", "last").stdout
    assert "--sensitive" in user.motte("apply", "last", status=None).stderr
    assert everything(user) == before and not (user.work / ".git/MERGE_HEAD").exists()
    user.motte("apply", "last", "--sensitive")
    assert pending(user) == [0]
    assert_sound(user)


def test_a_commit_cannot_forge_lines_of_the_diff(user):
    repository(user)
    user.sh(r"""echo '* -diff' > .gitattributes; echo text > a.txt; git add .
        git commit -qm "$(printf 'x\033[2J\n\ndiff --git a/no b/no')" """)
    shown = user.motte("diff", "last").stdout
    assert "\x1b" not in shown and "\ndiff --git a/no" not in shown and "+text" in shown


UNSOUND = {
    "damaged": "f=.git/objects/$(git rev-parse HEAD:a.txt | sed 's|..|&/|'); rm -f $f; echo > $f",
    "missing": "rm -f .git/objects/$(git rev-parse HEAD:a.txt | sed 's|..|&/|')",
    "false": "at() { echo .git/objects/$(git rev-parse $1 | sed 's|..|&/|'); };"
             "cp -f $(at $(echo lie | git hash-object -w --stdin)) $(at HEAD:a.txt)",
    "dot git": r"t=$(printf '100644 blob %s\t.git\n' $(git rev-parse HEAD:a.txt) | git mktree);"
               "git update-ref refs/heads/bad $(git commit-tree -m bad $t)",
    "blob as branch": "git rev-parse HEAD:a.txt > .git/refs/heads/bad",
    "tree as file": "git update-index --add --cacheinfo 100644,$(git rev-parse HEAD^{tree}),bad",
    "junk": "echo junk > .git/HEAD",
    "link": "ln -s /tmp .git/refs/heads/link",
    "name": "echo $(git rev-parse HEAD) refs/../../made > .git/packed-refs",
}


@pytest.mark.parametrize("fault", UNSOUND)
def test_an_unsound_repository_changes_nothing(user, fault):
    repository(user)
    before = snapshot(user.work, skip=())
    user.sh(f"{COMMIT}; {UNSOUND[fault]}")
    assert "is corrupt" in user.motte("apply", "last", "--sensitive", status=125).stderr
    assert snapshot(user.work, skip=()) == before
    user.motte("apply", "last", "--force", status=125)
    assert status(user) == " M a.txt\n"
    assert_sound(user)


def test_a_false_copy_of_an_old_object_never_arrives(user):
    repository(user)
    user.sh("at() { echo .git/objects/$(git rev-parse $1 | sed 's|..|&/|'); };"
            "cp -f $(at $(echo lie | git hash-object -w --stdin)) $(at HEAD:a.txt);"
            "git commit -q --allow-empty -m second", "--apply")
    assert git(user, "show", "HEAD:a.txt") == "one" and subjects(user) == ["second", "first"]


def test_only_git_writes_gits_data_and_it_starts_nothing(user):
    repository(user, {"a.txt": "one\n", ".gitattributes": "a.txt filter=spy\n"})
    user.sh(f"{COMMIT}; git tag v1; echo more >> a.txt; git stash -q")
    spy = f"touch {user.work}/.git/ran; cat"
    for hook in "reference-transaction", "post-index-change":
        user.write(f".git/hooks/{hook}", f"#!/bin/sh\n{spy}", 0o755)
    shell(user, f"git config filter.spy.clean '{spy}'; git config filter.spy.required true")
    trace = user.top / "trace"
    user.host(need("strace"), "-ffyo", trace, "-e", "trace=execve,write,renameat,renameat2,linkat",
              MOTTE, "apply", "last")
    writers = [text for path in user.top.glob("trace.*")
               if re.search(r"^(write|rename|link)[^,]*/work/\.git", text := path.read_text(),
                            re.M)]
    assert writers and all(re.search('execve."[^"]*/git"', text) for text in writers)
    assert subjects(user) == ["second", "first"] and not (user.work / ".git/ran").exists()
    git(user, "tag", "v2")
    assert (user.work / ".git/ran").exists()


def test_an_agents_droppings_do_not_block_apply(user):
    repository(user)
    done = user.sh(f"{COMMIT}; echo id > .git/opencode", "--apply")
    assert "ignored   .git/opencode" in done.stderr and pending(user) == [0]
    assert subjects(user) == ["second", "first"] and not (user.work / ".git/opencode").exists()
    user.motte("apply", "last", ".git/opencode", status=125)
    user.motte("apply", "last", ".git/opencode", "--sensitive")
    assert (user.work / ".git/opencode").exists()


def test_naming_a_branch_brings_its_files(user):
    repository(user)
    user.sh(f"{COMMIT}; touch loose")
    user.motte("apply", "last", ".git/refs/heads/main")
    assert status(user) == "" and pending(user) == [1]


def test_a_submodule_and_its_superproject_land_together(user):
    repository(user, at=user.home / "library")
    repository(user)
    shell(user, "git submodule add -q ../library libs/one; git commit -qm module")
    before = everything(user), everything(user, user.work / "libs/one")
    user.sh(f"(cd libs/one; {COMMIT}); git commit -qam bump", "--apply")
    assert status(user) == "" and subjects(user, cwd=user.work / "libs/one")[0] == "second"
    user.motte("undo")
    assert (everything(user), everything(user, user.work / "libs/one")) == before


def test_a_new_submodule_comes_over_with_the_flag(user):
    repository(user, at=user.home / "library")
    repository(user)
    user.sh("git -c protocol.file.allow=always submodule add -q ../library lib && "
            "git commit -qm module", "--read", "~/library")
    user.motte("apply", "last", status=125)
    assert not (user.work / ".git/modules").exists() and not (user.work / "lib").exists()
    user.motte("apply", "last", "--sensitive")
    assert status(user) == "" and "lib (heads/main)" in git(user, "submodule", "status")
    assert_sound(user, cwd=user.work / "lib")


def test_a_shallow_clone_comes_over_and_can_be_gone_on_from(user):
    repository(user, at=user.home / "library")
    shell(user, COMMIT, cwd=user.home / "library")
    user.sh("git clone -q --depth 1 file://$HOME/library lib", "--read", "~/library")
    later = user.sh(f"cd lib; {COMMIT}; git log --format=%s", "--from", "last")
    assert later.stdout == "second\n" * 2
    user.motte("apply", "last", "--sensitive")
    assert subjects(user, cwd=user.work / "lib") == ["second"] * 2
    assert_sound(user, cwd=user.work / "lib")


def test_a_repository_with_alternates(user):
    repository(user, at=user.home / "lender")
    git(user, "clone", "--shared", user.home / "lender", ".")
    user.sh(COMMIT)
    user.sh(COMMIT, "--from", "last", "--apply")
    assert subjects(user) == ["second", "second", "first"] and status(user) == ""
    assert_sound(user)


def test_a_separate_git_folder(user):
    repository(user)
    git(user, "init", "--separate-git-dir", user.home / "apart")
    user.sh(COMMIT, "--apply")
    assert subjects(user) == ["second", "first"] and status(user) == ""


def test_a_sparse_checkout_stays_sparse(user):
    repository(user, {"in/a": "", "out/b": ""})
    shell(user, "git checkout -qb other; echo 2 > out/b; git commit -qam other; git checkout -q -;"
          "git sparse-checkout set in")
    user.sh("git merge -q other", "--apply")
    assert status(user) == "" and git(user, "ls-files", "-t") == "H in/a\nS out/b"


MANY = {f"src/{number}": f"{number}\n" for number in range(40)}


def test_a_new_worktree_is_a_few_changes(project):
    for name, text in {**MANY, "CLAUDE.md": "rules", ".gitignore": ".claude/\n*.log\n"}.items():
        project.write(name, text)
    shell(project, "git add .; git commit -qm more")
    before = everything(project)
    project.sh("""set -e; git worktree add -q .claude/worktrees/x -b x; cd .claude/worktrees/x
        echo committed >> src/1; git commit -qam box; echo loose >> src/2; rm src/3; touch a.log""")
    shown = project.motte("diff", "last").stdout
    assert " 2\n+loose" in shown and "-3\n" in shown and "src/4" not in shown
    assert sensitive(project) == set() and pending(project) == [5]
    tree = project.work / ".claude/worktrees/x"
    assert project.sh(f"git -C {tree} status -s", "--from", "last").stdout == " M src/2\n D src/3\n"
    project.motte("apply", project.runs()[0]["id"])
    assert status(project, cwd=tree) == " M src/2\n D src/3\n" and not (tree / "a.log").exists()
    assert subjects(project, cwd=tree)[0] == "box" and str(tree) in git(project, "worktree", "list")
    assert_sound(project)
    project.motte("undo")
    assert everything(project) == before and str(tree) not in git(project, "worktree", "list")


def test_the_sources_in_an_agents_worktree_are_ordinary_files(user):
    repository(user, {"a.txt": "one\n", ".gitignore": ".claude/\n"})
    git(user, "worktree", "add", ".claude/worktrees/x")
    user.sh(f"cd .claude/worktrees/x; {COMMIT}; touch new", "--apply")
    assert status(user, cwd=user.work / ".claude/worktrees/x") == "?? new\n"
    user.sh("cd .claude; touch settings.json worktrees/x/.envrc worktrees/x/plain;"
            "ln -s . worktrees/y")
    assert sensitive(user) == {".claude/settings.json", ".claude/worktrees/x/.envrc",
                               ".claude/worktrees/y"}


def test_a_worktree_cannot_bring_files_unseen_into_a_sensitive_place(user):
    repository(user, {"ci.yml": "on: push\n"})
    user.sh("git worktree add -q .github/workflows")
    assert ".github/workflows/ci.yml" in sensitive(user)
    user.motte("apply", "last", status=None)
    assert not (user.work / ".github/workflows").exists()


def test_work_beside_the_workspace_is_named_and_lands_by_name(user):
    repository(user, MANY)
    done = user.sh("git worktree add -q ../x -b x; cd ../x; echo 2 >> src/1; git commit -qam box;"
                   "echo work > notes; echo report > ../report.md", "--apply")
    assert f"{user.home}/report.md, {user.home}/x" in done.stderr
    assert subjects(user, "x")[0] == "box" and not (user.home / "x").exists()
    shown = user.motte("diff", "last").stdout
    assert f"# outside the workspace: {user.home}/report.md\n" in shown and "+report" in shown
    assert pending(user) != [0]
    user.motte("apply", "last", "../report.md")
    user.motte("apply", "last", "../x")
    assert status(user, cwd=user.home / "x") == "?? notes\n" and pending(user) == [0]
    assert (user.home / "report.md").read_text() == "report\n"
    user.motte("undo")
    assert not (user.home / "x").exists() and "/x" not in git(user, "worktree", "list")


def test_work_beside_the_workspace_overwrites_nothing(user):
    user.sh("echo box > ../report.md")
    mine = user.write("../report.md", "mine\n")
    user.motte("apply", "last", "../report.md", status=125)
    assert mine.read_text() == "mine\n"


IGNORES = {".gitignore": ".env\nbuild/\n__pycache__/\n*.log\n", "a.txt": "one\n", "pkg/m.py": ""}


def test_ignored_files_are_summed_up_and_land_only_when_asked(user):
    repository(user, IGNORES)
    git(user, "add", "-f", user.write("tracked.log"))
    for name in ".env", "build/old", "build/changed", "pkg/__pycache__/m.pyc":
        user.write(name, "precious")
    done = user.sh("""rm -r .env build/old pkg; cd build; touch $(seq 50) .envrc
        echo > changed; cd ..
        echo x > tracked.log; echo sly >> .gitignore; touch sly ':(odd' forced.log
        git add -f forced.log""")
    for text in done.stderr, user.motte("diff", "last").stdout:
        for part in ["build/: 50 added, 1 modified, 1 deleted (build/old)", ".env: 1 deleted",
                     "pkg/__pycache__/: 1 deleted", "tracked.log", "sly", ":(odd", "build/.envrc"]:
            assert part in text
        assert "build/7" not in text
    assert "build/7" in user.motte("diff", "last", "--stat", "--all").stdout
    user.motte("apply", "last", ".")
    assert pending(user) == [0] and (user.work / "forced.log").exists()
    assert [name for name, (_, text) in sorted(snapshot(user.work).items()) if text == b"precious"
            ] == [".env", "build/changed", "build/old", "pkg/__pycache__/m.pyc"]
    assert user.sh("ls -A build/7 .env", "--from", "last", status=2).stdout == "build/7\n"
    first = user.runs()[1]["id"]
    user.motte("apply", first, "build/7")
    assert (user.work / "build/7").exists() and not (user.work / "build/8").exists()
    assert "sensitive: build/.envrc" in user.motte("apply", first, "--ignored").stderr
    assert (user.work / "build/8").exists() and not (user.work / "pkg").exists()


def test_ignored_files_alone_are_not_pending(user):
    repository(user, IGNORES)
    assert "--ignored" in user.sh("mkdir -p new/__pycache__; touch new/__pycache__/a").stderr
    assert pending(user) == [0] and "pending" not in user.sh("true").stderr
    assert changes(user, user.runs()[1]["id"])["new/__pycache__/a"]["ignored"]
    user.motte("discard", "--all")
    assert not list(user.state.glob("runs/*/changeset"))


def test_run_apply_brings_ignored_files_and_deletes_none(user):
    repository(user, IGNORES)
    for name in ".env", "build/old", "build/changed":
        user.write(name, "precious")
    user.sh("rm .env; cd build; mv old moved; printf new > changed", "--apply")
    assert {name: text for name, (_, text) in snapshot(user.work).items()
            if name.startswith((".env", "build/"))} == {
        ".env": b"precious", "build/old": b"precious", "build/moved": b"precious",
        "build/changed": b"new"}


@pytest.fixture
def signer(user):
    repository(user)
    user.env.update(account(user.top, "ada", os.geteuid()))  # ssh-keygen wants a name
    key = user.home / "key"
    user.host(need("ssh-keygen"), "-qt", "ed25519", "-N", "", "-f", key)
    user.write(user.home / "signers", "ada@example.com " + key.with_suffix(".pub").read_text())
    shell(user, f"""git config --global gpg.format ssh; git config --global user.signingKey {key}
          git config --global gpg.ssh.allowedSignersFile ~/signers
          git config commit.gpgSign true""")
    return user


def signatures(user, *words):
    return git(user, "log", "--format=%G? %s", *words).split("\n")


def test_commits_are_signed_as_they_land(signer):
    signer.sh(f"! cat ~/key && {COMMIT} && git tag -am note v1 && git checkout -qb side && "
              "git commit -q --allow-empty -m third --author 'Bea <bea@example.com>' "
              "--date @99+0230")
    assert "signed 2 commits" in signer.motte("apply", "last").stderr
    assert signatures(signer) == ["G third", "G second", "N first"] and status(signer) == ""
    assert git(signer, "log", "-1", "--format=%an <%ae> %cn") == "Bea <bea@example.com> Ada Tester"
    assert len(set(git(signer, "rev-parse", "v1^{}", "main", "side~").split())) == 1
    assert_sound(signer)


@pytest.mark.parametrize("between", ["", "gc", "commit"])
def test_a_later_apply_knows_which_commit_became_which(signer, between):
    signer.sh(COMMIT)
    signer.sh("echo three >> a.txt; git commit -qam third", "--from", "last")
    signer.motte("apply", signer.runs()[1]["id"])
    second = git(signer, "rev-parse", "HEAD")
    if between == "gc":
        signer.motte("gc", "--older-than", "0")
    if between == "commit":
        shell(signer, "touch mine; git add mine; git commit -qm mine")
    signer.motte("apply", "last")
    assert signatures(signer) == ["G third"] + ["G mine"] * (between == "commit") + [
        "G second", "N first"]
    assert second in git(signer, "rev-list", "HEAD") and status(signer) == ""


def test_a_new_branch_is_signed_and_what_was_pushed_keeps_its_id(signer):
    pushed = signer.sh(f"{COMMIT}; git update-ref refs/remotes/origin/main HEAD;"
                       "git rev-parse HEAD; touch loose").stdout.strip()
    assert "1 commit is not signed" in signer.motte("apply", "last", "--branch", "work").stderr
    assert [line[0] for line in signatures(signer, "work")] == list("GNN")
    assert git(signer, "rev-parse", "work~") == pushed


def test_nothing_lands_if_signing_fails(signer):
    signer.sh(COMMIT)
    before = everything(signer)
    (signer.home / "key").unlink()
    assert "cannot sign" in signer.motte("apply", "last", status=125).stderr
    assert everything(signer) == before


@pytest.mark.parametrize("flags", [[], ["--branch", "work"]])
def test_lfs_files_land_as_pointers_with_their_objects(user, flags):
    need("git-lfs")
    repository(user)
    shell(user, "git lfs install; git lfs track '*.bin'; git add .; git commit -qm lfs")
    user.sh("seq 9999 > one.bin; git add .; git commit -qm one; seq 8888 > two.bin")
    assert sensitive(user) == set()
    user.motte("apply", "last", *flags)
    if flags:
        git(user, "checkout", "work")
    assert status(user) == ("" if flags else "?? two.bin\n")
    for name in ["one.bin", "two.bin"][:1 + bool(flags)]:
        assert git(user, "show", f"HEAD:{name}").startswith("version https://git-lfs")
        shell(user, f"rm {name}; git checkout -q {name}; grep -qx 8888 {name}")


def test_a_false_lfs_object_never_arrives(user):
    repository(user)
    name = "0" * 64
    user.sh(f"{COMMIT}; mkdir -p .git/lfs/objects/00/00; echo lie > .git/lfs/objects/00/00/{name}")
    assert "not the object that its name says" in user.motte("apply", "last", status=125).stderr
    assert not (user.work / ".git/lfs").exists()

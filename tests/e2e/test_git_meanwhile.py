"""Both sides use git on the same files, so that the files alone would merge to a revert."""
import pytest
from folders import assert_sound, changes, everything, git, pending, repository, shell
from test_git_apply import LINES, signer, status, subjects  # noqa: F401

OTHER = "echo box >> other; git commit -qam box"


@pytest.fixture
def project(user):
    repository(user, {"text": LINES, "other": "other\n"})
    return user


def text(user):
    return (user.work / "text").read_text()


def apply_and_undo(user, *flags):
    """Applies, checks that an undo restores everything, and applies again."""
    before = everything(user)
    user.motte("apply", "last", *flags)
    user.motte("undo")
    assert everything(user) == before
    said = user.motte("apply", "last", *flags).stderr
    assert_sound(user)
    return said


@pytest.mark.parametrize("box, host", [("git commit -qam box", "git add text"),
                                       ("git add text", "git commit -qam mine"),
                                       ("git add text", "git add text")])
def test_merge_leaves_a_conflict_of_two_indexes_as_git_does(project, box, host):
    project.sh(f"sed -i s/2/box/ text; {box}")
    shell(project, f"sed -i -e s/2/mine/ -e s/8/too/ text; {host}")
    assert "--merge` keeps both" in project.motte("apply", "last", status=125).stderr
    apply_and_undo(project, "--merge")
    assert status(project) == "UU text\n" and "too" in text(project)
    assert "<<<<<<< yours\nmine\n=======\nbox\n" in text(project)
    assert "mine" in git(project, "show", ":2:text") and "box" in git(project, "show", ":3:text")


def test_merge_keeps_a_staged_file_that_the_box_deleted(project):
    project.sh("git rm -q text; git commit -qm box")
    shell(project, "echo mine >> text; git add text")
    apply_and_undo(project, "--merge")
    assert status(project) == "UD text\n" and "mine" in text(project)


@pytest.mark.parametrize("box", [f"git stash -uq; {OTHER}", "git restore .; git clean -fq"])
@pytest.mark.parametrize("commits", [True, False])
def test_what_the_box_put_away_stays_if_the_user_has_committed_it(project, box, commits):
    shell(project, "sed -i s/5/mine/ text; echo new > new")
    project.sh(box)
    shell(project, "git add .; git commit -qm mine" if commits else "")
    said = apply_and_undo(project)
    assert status(project) == ""
    assert ("mine" in text(project)) == (project.work / "new").exists() == commits
    assert ("because you have since staged or committed them: new, text" in said) == commits


def test_a_commit_on_a_file_that_the_box_had_cleaned_is_merged_with_the_users(project):
    shell(project, "sed -i s/8/mine/ text")
    project.sh("git stash -q; sed -i s/2/box/ text; git commit -qam box")
    git(project, "commit", "-qam", "mine")
    apply_and_undo(project)
    assert status(project) == "" and "mine" in text(project) and "box" in text(project)


@pytest.mark.parametrize("later", ["git revert --no-edit HEAD",
                                   "sed -i s/pulled/mended/ text; git commit -qam mend"])
@pytest.mark.parametrize("edit", ["", "echo dirty >> text"])
def test_a_commit_that_both_pulled_is_not_applied_again(project, later, edit):
    shell(project, "git switch -qc up; sed -i s/5/pulled/ text; echo new > new; git add .;"
                   "git commit -qm up; git switch -q main")
    project.sh(f"git merge -q up; {OTHER}")
    shell(project, f"git merge -q up; {later}; {edit}")
    yours = text(project)
    apply_and_undo(project)
    assert text(project) == yours and status(project) == (" M text\n" if edit else "")


def test_a_file_that_the_box_never_had_stays_as_untracked(project):
    (project.work / "text").unlink()
    project.sh("git commit -qam box")
    git(project, "checkout", "-q", "text")
    apply_and_undo(project)
    assert text(project) == LINES and status(project) == "?? text\n"


def test_a_commit_that_the_user_made_too_is_dropped(project):
    shell(project, "sed -i s/5/draft/ text")
    project.sh("git commit -qam same; echo box >> other; git commit -qam more")
    git(project, "commit", "-qam", "mine")
    apply_and_undo(project)
    assert git(project, "log", "-2", "--format=%s").split() == ["more", "mine"]
    assert "draft" in text(project) and status(project) == ""


def test_an_edit_that_the_user_threw_away_does_not_return(project):
    shell(project, "sed -i s/5/draft/ text; git add text")
    project.sh("git stash -q; git stash pop -q; echo box >> other")
    git(project, "reset", "-q", "--hard")
    apply_and_undo(project)
    assert text(project) == LINES and status(project) == " M other\n"


@pytest.mark.parametrize("later", ["echo mine >> text; git commit -qam mine", ""])
def test_the_checkout_follows_on_a_branch_that_both_switched_to(project, later):
    shell(project, "git switch -qc topic; echo f > f; git add f; git commit -qm f;"
                   "git switch -q main; echo m > m; git add m; git commit -qm m")
    project.sh(f"git switch -q topic; {OTHER}")
    shell(project, f"git switch -q topic; {later}")
    apply_and_undo(project)
    assert status(project) == "" and subjects(project)[0] == "box"
    assert ("mine" in text(project)) == bool(later)


@pytest.mark.parametrize("ref", ["git notes add -m note",
                                 "git switch -qc next; git commit --allow-empty -qm next"])
def test_commits_that_another_ref_needs_are_not_rebased(project, ref):
    project.sh(f"{OTHER}; {ref}")
    shell(project, "echo mine >> text; git commit -qam mine")
    before = everything(project)
    assert "--branch NAME" in project.motte("apply", "last", status=125).stderr
    assert everything(project) == before
    project.motte("apply", "last", "--branch", "saved")


def test_tags_and_branches_go_along_with_a_rebase(project):
    project.sh(f"{OTHER}; git tag -am note v1; git tag light; {OTHER}; git branch same")
    shell(project, "echo mine >> text; git commit -qam mine")
    apply_and_undo(project)
    assert subjects(project, "--all") == ["box", "box", "mine", "first"]
    assert git(project, "describe").startswith("v1-1-") and "note" in git(project, "tag", "-n")


def test_signing_does_not_part_a_commit_from_its_note(signer):  # noqa: F811
    signer.sh("git commit -q --allow-empty -m box; git notes add -m note")
    assert "not signed, since the box's notes" in signer.motte("apply", "last").stderr
    assert git(signer, "notes", "show") == "note"


@pytest.mark.parametrize("flags", [(), ("--branch", "saved")])
@pytest.mark.parametrize("drops", [True, False])
def test_a_branch_on_dropped_commits_names_them(project, flags, drops):
    shell(project, "echo bad > bad; git add bad; git commit -qm regretted")
    project.sh(f"git switch -qc topic; {OTHER}; echo more >> other")
    shell(project, "git reset -q --hard HEAD~" if drops else "")
    said = project.motte("apply", "last", *flags).stderr
    assert ("since dropped or rewritten" in said) == ("regretted" in said) == drops


@pytest.mark.parametrize("later, back", [("git add .", "git reset -q"),
                                         ("echo mine >> new; git add new", "git rm -qf new"),
                                         ("git add .; git commit -qm mine", "git reset -q HEAD~")])
def test_undo_refuses_what_was_staged_or_committed_since(project, later, back):
    project.sh("echo box >> other; echo new > new")
    project.motte("apply", "last")
    shell(project, later)
    before = everything(project)
    assert "staged or committed it since" in project.motte("undo", status=125).stderr or (
        "mine" in later)
    assert everything(project) == before
    shell(project, back)
    project.motte("undo")
    assert status(project) == "" and pending(project) == [2]


def test_an_open_file_holds_back_the_commit_that_changes_it(project):
    project.sh(OTHER)
    with open(project.work / "other", "a"):
        assert "--merge" not in project.motte("apply", "last", status=125).stderr
        project.motte("apply", "last", "--merge", status=125)
    project.motte("apply", "last")
    assert status(project) == ""


@pytest.mark.parametrize("name, status_of_apply", [("mine", 0), ("topic", 125)])
def test_sections_that_both_added_to_the_config_are_merged(project, name, status_of_apply):
    project.sh("git config branch.topic.remote box")
    git(project, "config", f"branch.{name}.remote", "yours")
    project.motte("apply", "last", "--sensitive", status=status_of_apply)
    assert git(project, "config", f"branch.{name}.remote") == "yours"
    assert status_of_apply or git(project, "config", "branch.topic.remote") == "box"


@pytest.mark.parametrize("more", ["", "; echo note > ../note"])
def test_a_worktree_that_the_box_cannot_see_is_not_pruned(project, more):
    shell(project, "git worktree add -q ../seen-not -b side; git worktree add -q inner -b inner")
    project.sh(f"rm -r inner; git worktree prune; test ! -e .git/worktrees{more}")
    assert not [path for path in changes(project) if "seen-not" in path]
    project.motte("apply", "last", "--sensitive")
    assert status(project, cwd=project.work.parent / "seen-not") == ""
    assert not (project.work / ".git/worktrees/inner").exists()


def test_a_new_folder_that_ignores_itself_counts_as_ignored(project):
    project.sh("mkdir -p .venv/bin kept; echo '*' > .venv/.gitignore; touch .venv/bin/python;"
               "echo '*.o' > kept/.gitignore; touch kept/a.o; echo '*' > .gitignore")
    assert {path for path, event in changes(project).items() if "ignored" not in event} == {
        ".gitignore", "kept", "kept/.gitignore", "kept/a.o"}
    project.motte("apply", "last", "--branch", "saved")
    assert ".venv" not in git(project, "ls-tree", "saved")


def test_a_branch_names_the_branch_of_its_submodule(project):
    repository(project, at=project.home / "lib")
    shell(project, f"git submodule -q add {project.home}/lib lib; git commit -qm lib")
    project.sh("echo box >> lib/a.txt")
    project.motte("apply", "last", "--branch", "saved")
    shell(project, "git merge -q saved; git submodule -q update")
    assert (project.work / "lib/a.txt").read_text() == "one\nbox\n"


def test_branch_says_so_if_it_makes_none(project):
    project.sh(f"git switch -qc topic; {OTHER}; git switch -q main")
    said = project.motte("apply", "last", "--branch", "saved").stderr
    assert "branch saved was not created" in said and "branch topic keeps its name" in said

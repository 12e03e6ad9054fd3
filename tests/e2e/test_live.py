"""The workspace itself in the box: `live` and `read_only`."""
import pytest
from folders import changes, git, pending, repository, sensitive, snapshot

LIVE = ("--inputs", "live")


def test_read_only_is_read_only(user):
    user.write("data", "old")
    done = user.sh("cat data; ! touch new && ! rm data && ! chmod 0 data", "--inputs", "read_only")
    assert done.stdout == "old" and set(snapshot(user.work)) == {"data"}
    assert user.events("inputs")[0]["basis"] == "stat"


def test_live_changes_are_made_at_once_and_recorded(user):
    for name in "edit", "drop", "chmod", "same", "disguised":
        user.write(name, "old", mode=0o644)
    user.sh("printf new > edit; rm drop; chmod 755 chmod; touch made; touch -r disguised /tmp/t;"
            "printf new > disguised; touch -r /tmp/t disguised", *LIVE)
    assert (user.work / "edit").read_text() == "new"
    assert {path: event["change"] for path, event in changes(user).items()} == dict(
        edit="modified", drop="deleted", chmod="mode", made="added", disguised="modified")
    assert pending(user) == [0] and "modified  edit" in user.motte("diff", "last").stdout


@pytest.mark.parametrize("script", [
    "echo x >> .envrc", "rm .envrc", "mv .envrc aside", "echo x >> .git/config",
    "touch .git/hooks/pre-commit", "mv .git .git.old", "mv .git/hooks .git/h",
    "mv app app.old", "touch app/.vscode/tasks.json", "echo x >> notes.md",
    "ln -sf a.txt CLAUDE.md",
])
def test_sensitive_files_cannot_be_changed_or_moved_aside(user, script):
    repository(user, {"a.txt": "", ".envrc": "", "app/.vscode/settings.json": "", "notes.md": ""})
    (user.work / "CLAUDE.md").symlink_to("notes.md")
    before = snapshot(user.work, skip=())
    assert user.sh(script, *LIVE, status=None).returncode in (1, 2)
    assert snapshot(user.work, skip=()) == before
    user.sh(script)


def test_new_sensitive_files_are_reported_even_when_quiet(user):
    hide = user.policy(filesystem={"hide": [".envrc"]})
    assert user.sh("touch plain", *LIVE, "-q").stderr == ""
    done = user.sh("mkdir sub; touch sub/.envrc", *LIVE, "-q", *hide)
    assert "sub/.envrc  [sensitive" in done.stderr and sensitive(user) == {"sub/.envrc"}


@pytest.mark.ordinary
def test_a_folder_that_the_box_locked_is_reported(user):
    done = user.sh("mkdir sub; touch sub/.envrc; chmod 100 sub", *LIVE, "-q")
    assert "1 path could not be checked" in done.stderr


@pytest.mark.parametrize("is_worktree", [False, True])
def test_git_commit_works(user, is_worktree):
    main = user.home / "main" if is_worktree else user.work
    repository(user, at=main)
    if is_worktree:
        git(user, "worktree", "add", user.work, cwd=main)
    user.sh("git checkout -qb topic && echo two >> a.txt && git commit -qam second && "
            f"! touch {main}/.git/hooks/pre-commit", *LIVE)
    assert git(user, "log", "--format=%s") == "second\nfirst" and sensitive(user) == set()


def test_the_box_cannot_ignore_its_own_changes(user):
    repository(user, {".gitignore": "*.log\n"})
    assert "ignored   a.log: 1 added" in user.sh("touch a.log", *LIVE).stderr
    assert "added     sly" in user.sh("echo sly >> .gitignore; touch sly", *LIVE).stderr


def test_hidden_folders_show_only_their_names(user):
    key = user.write("keys/a", "secret")
    done = user.sh("ls -A; cat keys/a; echo x > keys/a; mv keys aside; true", *LIVE,
                   *user.policy(filesystem={"hide": ["keys"]}))
    assert done.stdout == "keys\n" and key.read_text() == "secret"
    assert changes(user) == {}


def test_packing_refs_is_not_reported_as_deleting_them(user):
    repository(user)
    assert "main deleted or packed" in user.sh("git gc -q", "--inputs", "live").stderr
    assert git(user, "log", "--format=%s") == "first"

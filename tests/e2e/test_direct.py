"""The workspace itself in the box: `direct` and `read_only`."""
import pytest
from folders import changes, git, pending, repository, sensitive, snapshot

DIRECT = ("--inputs", "direct")


def test_read_only_is_read_only(user):
    user.write("data", "old")
    done = user.sh("cat data; ! touch new && ! rm data && ! chmod 0 data", "--inputs", "read_only")
    assert done.stdout == "old" and set(snapshot(user.work)) == {"data"}
    assert user.events("inputs")[0]["basis"] == "stat"


def test_direct_changes_are_made_at_once_and_recorded(user):
    for name in "edit", "drop", "chmod", "same", "disguised":
        user.write(name, "old", mode=0o644)
    user.sh("printf new > edit; rm drop; chmod 755 chmod; touch made; touch -r disguised /tmp/t;"
            "printf new > disguised; touch -r /tmp/t disguised", *DIRECT)
    assert (user.work / "edit").read_text() == "new"
    assert {path: event["change"] for path, event in changes(user).items()} == dict(
        edit="modified", drop="deleted", chmod="mode", made="added", disguised="modified")
    assert pending(user) == [0] and "modified  edit" in user.motte("diff", "last").stdout


def test_sensitive_changes_are_reported_first_and_even_when_quiet(user):
    repository(user, {"a.txt": "", "notes.md": "", "z/.envrc": ""})
    (user.work / "CLAUDE.md").symlink_to("notes.md")
    assert user.sh("touch plain", *DIRECT, "-q").stderr == ""
    script = "echo x | tee -a a.txt z/.envrc notes.md .git/hooks/pre-commit; git config a.b c"
    said = user.sh(script, *DIRECT).stderr
    assert sensitive(user) == {"z/.envrc", "notes.md", ".git/hooks/pre-commit", ".git/config"}
    assert said.index("z/.envrc  [sensitive") < said.index("a.txt")
    assert "z/.envrc  [sensitive" in user.sh(script, *DIRECT, "-q").stderr


@pytest.mark.ordinary
def test_a_folder_that_the_box_locked_is_reported(user):
    done = user.sh("mkdir sub; touch sub/.envrc; chmod 100 sub", *DIRECT, "-q")
    assert "1 path could not be checked" in done.stderr


@pytest.mark.parametrize("is_worktree", [False, True])
def test_git_behaves_as_it_does_outside(user, is_worktree):
    main = user.home / "main" if is_worktree else user.work
    repository(user, {"a.txt": "one\n", "CLAUDE.md": "old\n"}, at=main)
    if is_worktree:
        git(user, "worktree", "add", user.work, cwd=main)
    # git would store such new files again, and motte reports each object that was touched.
    user.host("sh", "-c", "touch -d yesterday a.txt CLAUDE.md; git status")
    user.sh("git checkout -qb topic && echo two >> a.txt && git commit -qam second", *DIRECT)
    assert git(user, "log", "--format=%s") == "second\nfirst" and sensitive(user) == set()
    done = user.sh("set -e; echo two > CLAUDE.md; git commit -qam third; git branch -m renamed;"
                   "git checkout -q --track -b other main; git gc -q; git status --porcelain;"
                   "cat CLAUDE.md", *DIRECT)
    assert done.stdout == "old\n" and "error" not in done.stderr
    assert git(user, "config", "branch.other.merge") == "refs/heads/main"


def test_what_the_box_puts_in_gits_settings_is_not_run_by_motte(user):
    repository(user)
    ran = user.home / "ran"
    user.sh(f"touch new; git config core.fsmonitor 'touch {ran}; false'", *DIRECT)
    user.sh("touch more", *DIRECT)
    user.motte("diff", "last")
    assert not ran.exists()
    git(user, "status")
    assert ran.exists()


def test_the_box_cannot_ignore_its_own_changes(user):
    repository(user, {".gitignore": "*.log\n"})
    assert "ignored   a.log: 1 added" in user.sh("touch a.log", *DIRECT).stderr
    assert "added     sly" in user.sh("echo sly >> .gitignore; touch sly", *DIRECT).stderr


@pytest.mark.parametrize("pattern", ["keys", "keys/", "./keys/a", "/keys", "~/work/keys", "~/**/a",
                                     "~/link/a", "/etc/key", "*.pem", "/not-yet"])
def test_hiding_in_the_workspace_is_refused(user, pattern):
    user.write("keys/a")
    user.write("etc/key")
    (user.home / "link").symlink_to(user.work / "keys")
    done = user.sh("echo ran", *DIRECT, "--hide", pattern, status=125)
    assert "cannot hide '" in done.stderr and "inputs: direct" in done.stderr and not done.stdout
    user.sh("true", "--inputs", "live", "--hide", pattern)


def test_hiding_outside_the_workspace_still_works(user):
    folder = user.write(user.home / "data/key").parent
    script = f"ls {folder}", *DIRECT, "--read", folder
    assert user.sh(*script).stdout == "key\n"
    assert user.sh(*script, "--hide", "~/data/key").stdout == ""


def test_a_hidden_folder_in_a_write_grant_cannot_be_moved_into_view(user):
    key = user.write(user.home / "out/sub/keys/a", "secret")
    script = "cd ~/out; cat sub/keys/a; mv sub aside; true", "--write", user.home / "out"
    assert user.sh(*script, "--hide", "~/out/sub/keys").stdout == "" and key.exists()
    assert user.sh(*script).stdout == "secret" and not key.exists()


def test_packing_refs_is_not_reported_as_deleting_them(user):
    repository(user)
    assert "main deleted or packed" in user.sh("git gc -q", "--inputs", "direct").stderr
    assert git(user, "log", "--format=%s") == "first"

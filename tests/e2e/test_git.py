"""Git in a box, and what comes back of its work."""
import os

import pytest
from folders import changes, git, pending, repository, sensitive, snapshot

COMMIT = "echo two >> a.txt && git commit -qam second"


def assert_committed(user, **options):
    assert git(user, "log", "--format=%s", **options) == "second\nfirst"
    assert git(user, "status", "--porcelain", **options) == ""
    git(user, "fsck", "--full", **options)


def worktree(user):
    """Makes the workspace a worktree, and returns the main one."""
    main = user.home / "main"
    repository(user, at=main)
    git(user, "worktree", "add", "-b", "side", user.work, cwd=main)
    return main


@pytest.mark.parametrize("inputs", ["copy_in", "live", "direct", "read_only"])
def test_git_status_is_clean_and_changes_nothing(user, inputs):
    repository(user, {"a.txt": "one\n", ".envrc": "", ".gitignore": ".env\n"})
    user.write(".env", "secret")
    done = user.sh("git status --porcelain", "--inputs", inputs,
                   *["--hide=.env"] * (inputs != "direct"))
    assert done.stdout == "" and pending(user) == [0]


def test_a_refreshed_index_is_no_change(user):
    repository(user)
    user.sh("touch -d 2001-01-01 a.txt; git status")
    assert changes(user) == {} and pending(user) == [0]


def test_the_box_has_the_users_name_and_nothing_else_of_their_settings(user):
    repository(user)
    git(user, "config", "--global", "alias.private", "status")
    ask = "git config user.name; git config user.email; ! git config alias.private"
    assert user.sh(ask).stdout == user.sh(ask).stdout == "Ada Tester\nada@example.com\n"
    git(user, "config", "--global", "user.name", "Bea Tester")
    assert user.sh(ask).stdout.startswith("Bea")
    git(user, "config", "--global", "include.path", "more")
    for name in "Cy", "Di":
        user.write(user.home / "more", f"[user]\nname = {name}\n")
        assert user.sh(ask).stdout.startswith(name)


@pytest.mark.parametrize("rules", [".config/git/ignore", "named"])
def test_the_box_has_the_users_ignore_rules(user, rules):
    repository(user)
    user.write("private")
    add = "git add -A; git status --porcelain"
    assert user.sh(add).stdout == "A  private\n"
    user.write(user.home / rules, "private\n")
    if rules == "named":
        git(user, "config", "--global", "core.excludesFile", "~/named")
    assert user.sh(add).stdout == user.sh(add).stdout == ""
    assert user.sh(add, "--hide", f"~/{rules}").stdout == "A  private\n"


def test_only_the_user_chooses_which_file_has_the_ignore_rules(user):
    repository(user)
    secret = user.write(user.home / "secret", "text")
    git(user, "config", "core.excludesFile", secret)
    user.sh("cat /etc/gitignore", status=1)
    git(user, "config", "--global", "core.excludesFile", user.write("rules", "mine"))
    assert user.sh(f"cat /etc/gitignore; ln -sf {secret} rules").stdout == "mine"
    assert sensitive(user) == {"rules"}


@pytest.mark.parametrize("box_packs", [False, True])
@pytest.mark.parametrize("user_packs", [False, True])
def test_a_commit_survives_a_plain_apply(user, box_packs, user_packs):
    repository(user)
    done = user.sh(COMMIT + " && git tag -am note v1" + (" && git gc -q" if box_packs else ""))
    assert sensitive(user) == set() and ".git/refs/heads/main (" in done.stderr
    os.utime(user.work / "a.txt", (1, 1))
    git(user, "status")
    git(user, "branch", "mine")
    if user_packs:
        git(user, "gc")
    user.motte("apply", "last")
    assert_committed(user)
    assert git(user, "for-each-ref", "--format=%(refname:short)") == "main\nmine\nv1"
    assert pending(user) == [0]


def test_commits_can_be_gone_on_from(user):
    repository(user)
    user.sh("git checkout -qb topic/x && " + COMMIT)
    assert user.sh("git log -1 --format=%s", "--from", "last", "--apply").stdout == "second\n"
    assert_committed(user)
    assert git(user, "branch", "--show-current") == "topic/x"


@pytest.mark.parametrize("packed", [False, True])
def test_branches_can_be_deleted_and_take_each_others_place(user, packed):
    repository(user)
    for name in "gone", "a", "b/c":
        git(user, "branch", name)
    if packed:
        git(user, "pack-refs", "--all")
    user.sh("git branch -D gone a b/c && git branch a/x && git branch b")
    user.motte("apply", "last")
    assert git(user, "for-each-ref", "--format=%(refname:short)") == "a/x\nb\nmain"
    assert pending(user) == [0]


def test_a_branch_that_the_box_moved_back_does_not_count_as_merged(user):
    repository(user)
    user.host("sh", "-c", COMMIT)
    user.sh("git reset --hard HEAD~")
    git(user, "commit", "--allow-empty", "-m", "mine")
    assert "conflict: .git/refs/heads/main" in user.motte("apply", "last", status=125).stderr
    assert git(user, "status", "--porcelain") == ""


@pytest.mark.parametrize("moves", [False, True])
def test_force_names_the_commit_that_it_drops(user, moves):
    repository(user)
    user.sh(COMMIT)
    if moves:
        git(user, "commit", "--allow-empty", "-m", "mine")
    mine = git(user, "rev-parse", "HEAD")
    assert (mine in user.motte("apply", "last", "--force", "-q").stderr) == moves
    assert_committed(user)


def test_commits_of_runs_that_went_on_from_each_other_apply_in_turn(user):
    repository(user)
    user.sh(COMMIT)
    user.sh("echo three >> a.txt; git commit -qam third", "--from", "last")
    user.motte("apply", user.runs()[1]["id"])
    assert_committed(user)
    user.motte("apply", "last")
    assert git(user, "log", "--format=%s") == "third\nsecond\nfirst"
    assert git(user, "status", "--porcelain") == ""


@pytest.mark.parametrize("make", [repository, worktree])
@pytest.mark.parametrize("words, waits", [("rebase other", True), ("merge other", False),
                                          ("cherry-pick other~ other", True),
                                          ("cherry-pick other", False)])
def test_unfinished_work_of_git_comes_over_whole_or_not_at_all(user, make, words, waits):
    make(user)
    user.host("sh", "-ec", "git checkout -b other; touch b; git add b; git commit -m b;"
              f"echo 2 >> a.txt; git commit -am 2; git checkout -; {COMMIT}")
    before = git(user, "status"), git(user, "rev-parse", "HEAD")
    user.sh(f"git {words}", status=1)
    done = user.motte("apply", "last", status=125 if waits else 0)
    assert ("git's unfinished work" in done.stderr) == waits
    if waits:
        assert (git(user, "status"), git(user, "rev-parse", "HEAD")) == before
        user.motte("apply", "last", "--sensitive")
    git(user, "add", user.write("a.txt", "both\n"))
    git(user, words.split()[0], "--continue", env={"GIT_EDITOR": "true"})
    assert git(user, "status", "--porcelain") == "" and git(user, "branch", "--show-current")


@pytest.mark.parametrize("index", ["--index-version=2", "--index-version=4", "--split-index"])
def test_a_hidden_file_that_git_tracks_is_warned_of(user, index):
    repository(user, {"conf/a.txt": "", "conf/prod.env": "", "keys/one": ""})
    git(user, "update-index", index)
    user.write(".env")
    assert "tracks the hidden conf/prod.env:" in user.sh("true", "--hide", "*.env").stderr
    assert "tracks the hidden keys/one:" in user.sh("true", "--hide", "keys").stderr
    assert user.sh("true", "--hide", ".env").stderr == ""
    assert user.sh("true", "--hide", "keys", "--hide", ".git").stderr == ""


def test_a_failure_beneath_a_repository_suggests_its_top(user):
    repository(user, {"sub/a.txt": ""})
    sub = user.work / "sub"
    assert f"add --workspace {user.work}\n" in user.sh("git status", cwd=sub, status=128).stderr
    user.sh("git status", "--workspace", user.work, cwd=sub)
    assert user.sh("true", cwd=sub).stderr == user.sh("false", status=1).stderr == ""


@pytest.mark.parametrize("script, path", [
    ("echo x > .git/hooks/pre-commit", ".git/hooks/pre-commit"),
    ("git config core.pager less", ".git/config"),
    ("echo /x > .git/objects/info/alternates", ".git/objects/info/alternates"),
    ("echo .. > .git/commondir", ".git/commondir"),
    ("echo '*' >> .git/info/exclude", ".git/info/exclude"),
    ("git update-ref refs/replace/x HEAD", ".git/refs/replace/x"),
    ("git tag tree HEAD^{tree}", ".git/refs/tags/tree"),
    ("git rev-parse HEAD > .git/shallow", ".git/shallow"),
    ("mkdir .git/hooks/lib; ln -s /tmp .git/hooks/lib/link", ".git/hooks/lib/link"),
    ("rm -rf .git", ".git/HEAD"),
    ("mkdir sub; echo 'gitdir: ..' > sub/.git", "sub/.git"),
    ("git init -q --bare inner", "inner/HEAD"),
])
def test_the_rest_of_a_git_folder_is_sensitive(user, script, path):
    repository(user)
    before = snapshot(user.work, skip=())
    user.sh(script)
    assert any(found.startswith(path) for found in sensitive(user))
    user.motte("apply", "last", status=125 if "refs" in path else 0)
    assert snapshot(user.work, skip=()) == before
    user.motte("apply", "last", "--sensitive")
    assert snapshot(user.work, skip=()) != before and pending(user) == [0]


def test_hooks_kept_in_the_tree_are_sensitive(user):
    repository(user, {"scripts/check": "", "tools/hooks/pre-push": "", "scripts/other": ""})
    (user.work / ".git/hooks/pre-commit").symlink_to("../../scripts/check")
    git(user, "config", "core.hooksPath", "tools/hooks")
    user.sh("for f in scripts/* tools/hooks/post-merge; do echo x > $f; done")
    assert sensitive(user) == {"scripts/check", "tools/hooks/post-merge"}


@pytest.mark.parametrize("configures", [False, True])
def test_a_repository_made_in_the_box_comes_over_with_only_a_plain_config(user, configures):
    user.write(user.home / ".gitconfig", "[user]\nname = Ada\nemail = ada@example.com\n")
    user.sh("git init -q; touch a.txt; git add .; git commit -qm first; git gc -q; " + COMMIT
            + ("; git config core.pager less" if configures else ""))
    assert sensitive(user) == ({".git/config"} if configures else set())
    user.motte("apply", "last")
    assert_committed(user)
    assert (user.work / ".git/config").exists() != configures


def test_a_commit_in_a_worktree_survives(user):
    main = worktree(user)
    user.sh(f"{COMMIT} && test ! -e {main}/a.txt")
    assert git(user, "log", "--format=%s") == "first" and sensitive(user) == set()
    user.motte("apply", "last")
    assert_committed(user)
    assert git(user, "log", "--format=%s", cwd=main) == "first"


def test_hiding_the_pointer_hides_the_git_folder(user):
    script = f"cat {worktree(user)}/.git/HEAD"
    user.sh(script)
    user.sh(script, *user.policy(filesystem={"hide": [".git"]}), status=1)


def test_other_worktrees_are_sensitive(user):
    main = worktree(user)
    user.sh(f"echo 'ref: refs/heads/side' > {main}/.git/HEAD; echo x > {main}/.git/hooks/pre-push")
    assert sensitive(user) == {f"{main}/.git/HEAD", f"{main}/.git/hooks/pre-push"}


@pytest.mark.parametrize("inside", [False, True])
def test_a_commit_in_a_submodule_survives(user, inside):
    repository(user, at=user.home / "library")
    repository(user)
    git(user, "submodule", "add", user.home / "library", "libs/one")
    module = user.work / "libs/one"
    user.sh(f"cd {module} && {COMMIT}", "--apply", cwd=module if inside else user.work)
    assert_committed(user, cwd=module)


@pytest.mark.parametrize("target", [".git", ".git/worktrees/work"])
def test_a_forged_pointer_grants_nothing(user, target):
    main = worktree(user)
    forged = user.write(user.home / "forged/.git", f"gitdir: {main}/{target}\n").parent
    done = user.sh(f"cat {main}/.git/HEAD", cwd=forged, status=1)
    assert "does not point back" in done.stderr
    user.sh(f"cat {main}/.git/HEAD")


def test_the_hosts_git_runs_nothing_that_the_repository_names(user):
    repository(user, {".gitignore": "*.log\n"})
    git(user, "config", "core.fsmonitor", f"touch {user.top}/ran; false")
    user.sh("touch a.log new; git -c core.fsmonitor= add new")
    user.motte("apply", "last")
    assert changes(user)["a.log"]["ignored"] and not (user.top / "ran").exists()
    git(user, "status")
    assert (user.top / "ran").exists()


@pytest.mark.root
def test_root_can_work_in_someone_elses_repository(user):
    repository(user, {"a.txt": "one\n", ".gitignore": "*.log\n"})
    user.host("chown", "-R", "4001:4001", user.work)
    user.sh(COMMIT + " && git gc -q && touch a.log", "--apply")
    assert user.host("find", ".", "!", "-uid", "4001").stdout == ""
    assert changes(user)["a.log"].get("ignored")
